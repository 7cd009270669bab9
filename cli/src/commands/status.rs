//! `muster status`: shows the project's totals and any stalled work.

use crate::context::Context;
use crate::output::{credit, without_control_chars};
use anyhow::Result;
use muster_db::SuspectAccount;
use muster_project::operations::{InstanceCounts, Stalls, held, stored_failures};
use muster_project::storage::storage_warnings;
use muster_protocol::units::size_text;
use serde_json::{Value, json};

const MAX_SUSPECTS: usize = 10;

/// Count tasks, users, hosts and credit, and show what is held up or stalled, and why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster status --json")]
pub(crate) struct Status {
    /// Count only this app's tasks and instances
    #[arg(long)]
    app: Option<String>,
}

impl Status {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        crate::output::warn(project.diagnostics.iter().map(ToString::to_string).chain(project.setup_warnings().await?));
        crate::output::warn(project.full_disks().iter().map(|disk| {
            format!("the disk of {} is full, so hosts cannot upload their outputs; free some space", disk.display())
        }));
        crate::output::warn(storage_warnings(project).await?);
        let app = super::app::id_of(context, self.app.as_deref()).await?;
        let mut session = project.database.snapshot().await?;
        let muster_db::ProjectTotals {
            jobs,
            validated,
            failed,
            cancelled,
            assimilated,
            purged,
            users,
            hosts,
            credit: total,
        } = session.project_totals(app).await?;
        let instances = InstanceCounts::of(session.count_instances(app, None).await?);
        let resources = session.catalog().await?.resources(&project.project_config().classes);
        let versions_text =
            resources.iter().map(|(resource, has)| format!("{resource} {}", if *has { "yes" } else { "no" }));
        let versions_text = versions_text.collect::<Vec<_>>().join(", ");
        let failures = session.failures_by_cause(app, None, stored_failures::MAX_CAUSES).await?;
        let now = muster_project::now();
        let suspects =
            session.suspect_accounts(now - project.config().resources.active_host_period, now, MAX_SUSPECTS).await?;
        let mut apps = session.apps().await?;
        apps.retain(|id, _| app.is_none_or(|app| app == *id));
        let muster_db::SpaceUsed { input_bytes, output_bytes } = session.space(app).await?;
        drop(session);
        let stalls = Stalls::find(project, app).await?;
        let space = format!("{} of inputs, {} of outputs", size_text(input_bytes), size_text(output_bytes));
        let object = json!({
            "workunits": {"total": jobs, "validated": validated, "assimilated": assimilated, "failed": failed, "cancelled": cancelled},
            "results": instances,
            "purged": purged,
            "space": {"input_bytes": input_bytes, "output_bytes": output_bytes},
            "troubles": failures.iter().map(stored_failures::to_json).collect::<Value>(),
            "held_apps": apps.values().filter_map(held::to_json).collect::<Value>(),
            "stalled_batches": stalls.batches,
            "paused_versions": stalls.versions,
            "suspects": suspects.iter().map(suspect_json).collect::<Value>(),
            "users": users,
            "hosts": hosts,
            "credit": total,
            "resources": resources.iter().map(|(resource, has)| (resource.name(), *has)).collect::<Value>(),
        });
        let lines = apps
            .values()
            .filter_map(held::describe)
            .chain(failures.iter().map(|(failure, count)| stored_failures::describe(failure, *count)));
        let held_up: String = lines.map(|line| format!("\nHeld up    {line}")).collect();
        let stalled = describe(&stalls);
        let text = format!(
            "Tasks      {jobs} in all, {validated} validated, {failed} failed, {cancelled} cancelled, \
             {assimilated} assimilated, {purged} purged\n\
             Instances  {instances}\nSpace      {space}\n\
             Users      {users}\nHosts      {hosts}\nCredit     {}\nVersions   {versions_text}{held_up}{stalled}",
            credit(total)
        );
        context.output.result(object, text + &suspects.iter().map(suspect_line).collect::<String>())
    }
}

/// Describes the paused versions and stalled batches. Each line starts with a line break.
fn describe(stalls: &Stalls) -> String {
    let versions = stalls.versions.iter().map(|version| ("Paused", vec![version.reason.clone()], &version.example));
    let batches = stalls.batches.iter().map(|batch| {
        let reasons = batch.reasons.iter().map(|reason| format!("Batch {} of {}: {reason}", batch.batch, batch.app));
        ("Stalled", reasons.collect(), &batch.example)
    });
    let mut text = String::new();
    for (label, reasons, example) in versions.chain(batches) {
        text.extend(reasons.iter().map(|reason| format!("\n{label:11}{}", without_control_chars(reason))));
        let example = example.as_ref().map(ToString::to_string).unwrap_or_default();
        text.extend(example.lines().map(|line| format!("\n{:11}{line}", "")));
    }
    text
}

fn suspect_json(SuspectAccount { user, email, record, worst_host }: &SuspectAccount) -> Value {
    json!({"user": user, "email": email, "invalid": record.invalid, "valid": record.valid, "worst_host": worst_host})
}

/// Describes a suspect user in one line, which starts with a line break.
fn suspect_line(SuspectAccount { user, email, record, worst_host }: &SuspectAccount) -> String {
    format!(
        "\nSuspect    User {user} ({}) has {} invalid results and {} valid. Its host with the most errors is {worst_host}; \
         block that host with `muster host set {worst_host} --banned`.",
        without_control_chars(email),
        record.invalid,
        record.valid
    )
}
