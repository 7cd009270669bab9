//! `muster status`: shows the project's totals and any stalled work.

use crate::context::Context;
use crate::flag_names::spell_reasons;
use crate::output::{OrderedMap, credit, without_control_chars};
use anyhow::Result;
use muster_db::{ProjectTotals, SpaceUsed, SuspectAccount};
use muster_project::operations::held::AppHold;
use muster_project::operations::stored_failures::FailureGroup;
use muster_project::operations::{InstanceCounts, PausedVersion, Stall, Stalls, held, stored_failures};
use muster_project::storage::storage_warnings;
use muster_protocol::units::size_text;
use muster_protocol::{HostId, Resource, UserId};
use serde::Serialize;

const MAX_SUSPECTS: usize = 10;

/// Count tasks, users, hosts and credit, and show what is held up or stalled, and why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster status --json")]
pub(crate) struct Status {
    /// Count only this app's tasks and instances
    #[arg(long)]
    app: Option<String>,
}

#[derive(Serialize)]
struct StatusReport<'a> {
    workunits: JobCounts,
    results: InstanceCounts,
    purged: u64,
    space: SpaceUsed,
    troubles: Vec<FailureGroup>,
    held_apps: Vec<AppHold<'a>>,
    stalled_batches: &'a [Stall],
    paused_versions: &'a [PausedVersion],
    suspects: Vec<Suspect>,
    users: u64,
    hosts: u64,
    credit: f64,
    /// Whether each resource has a version.
    resources: OrderedMap<Resource, bool>,
}

#[derive(Serialize)]
struct JobCounts {
    total: u64,
    validated: u64,
    assimilated: u64,
    failed: u64,
    cancelled: u64,
}

/// A user with many invalid results.
#[derive(Serialize)]
struct Suspect {
    user: UserId,
    email: String,
    invalid: i64,
    valid: i64,
    worst_host: HostId,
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
        let ProjectTotals { jobs, validated, failed, cancelled, assimilated, purged, users, hosts, credit } =
            session.project_totals(app).await?;
        let instances = InstanceCounts::of(session.count_instances(app, None).await?);
        let resources = session.catalog().await?.resources(&project.project_config().classes);
        let failures = session.failures_by_cause(app, stored_failures::MAX_CAUSES).await?;
        let now = muster_project::now();
        let suspects =
            session.suspect_accounts(now - project.config().resources.active_host_period, now, MAX_SUSPECTS).await?;
        let mut apps = session.apps().await?;
        apps.retain(|id, _| app.is_none_or(|app| app == *id));
        let space = session.space(app).await?;
        drop(session);
        let mut stalls = Stalls::find(project, app).await?;
        for stall in &mut stalls.batches {
            spell_reasons(&mut stall.reasons);
        }
        let report = StatusReport {
            workunits: JobCounts { total: jobs, validated, assimilated, failed, cancelled },
            results: instances,
            purged,
            space,
            troubles: failures.iter().map(|(failure, count)| FailureGroup::new(failure, *count)).collect(),
            held_apps: apps.values().filter_map(AppHold::of).collect(),
            stalled_batches: &stalls.batches,
            paused_versions: &stalls.versions,
            suspects: suspects.into_iter().map(Suspect::new).collect(),
            users,
            hosts,
            credit,
            resources: OrderedMap(resources),
        };
        let failure_lines = failures.iter().map(|(failure, count)| stored_failures::describe(failure, *count));
        let held_up = apps.values().filter_map(held::describe).chain(failure_lines);
        let mut text = report.totals_text();
        text.extend(held_up.map(|line| format!("\nHeld up    {line}")));
        text += &stalls_text(&stalls);
        text.extend(report.suspects.iter().map(Suspect::line));
        context.output.result(report, text)
    }
}

impl StatusReport<'_> {
    fn totals_text(&self) -> String {
        let StatusReport { results, purged, users, hosts, .. } = self;
        let JobCounts { total, validated, assimilated, failed, cancelled } = self.workunits;
        let inputs = size_text(self.space.input_bytes);
        let outputs = size_text(self.space.output_bytes);
        let versions =
            self.resources.0.iter().map(|(resource, has)| format!("{resource} {}", if *has { "yes" } else { "no" }));
        format!(
            "Tasks      {total} in all, {validated} validated, {failed} failed, {cancelled} cancelled, \
             {assimilated} assimilated, {purged} purged\n\
             Instances  {results}\nSpace      {inputs} of inputs, {outputs} of outputs\n\
             Users      {users}\nHosts      {hosts}\nCredit     {}\nVersions   {}",
            credit(self.credit),
            versions.collect::<Vec<_>>().join(", ")
        )
    }
}

/// Describes the paused versions and stalled batches. Each line starts with a line break.
fn stalls_text(stalls: &Stalls) -> String {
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

impl Suspect {
    fn new(SuspectAccount { user, email, record, worst_host }: SuspectAccount) -> Suspect {
        Suspect { user, email, invalid: record.invalid, valid: record.valid, worst_host }
    }

    /// Describes the user in one line, which starts with a line break.
    fn line(&self) -> String {
        let Suspect { user, email, invalid, valid, worst_host } = self;
        format!(
            "\nSuspect    User {user} ({}) has {invalid} invalid results and {valid} valid. Its host with the most \
             errors is {worst_host}; block that host with `muster host set {worst_host} --banned`.",
            without_control_chars(email)
        )
    }
}
