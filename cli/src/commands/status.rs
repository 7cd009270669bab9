//! `muster status`.

use super::troubles;
use crate::context::Context;
use crate::output::credit;
use anyhow::Result;
use muster_validator::InstanceState;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::fmt;

/// Count the project's tasks, instances, users, hosts and credit, and say what is held up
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
        crate::output::warn(project.findings.iter().map(ToString::to_string).chain(project.mismatches().await?));
        crate::output::warn(
            project
                .full_disks()
                .iter()
                .map(|disk| format!("the disk of {} is full, so work waits; make room", disk.display())),
        );
        let app = super::app::id_of(context, self.app.as_deref()).await?;
        let mut session = project.database.snapshot().await?;
        let muster_db::Status { jobs, validated, failed, assimilated, purged, users, hosts, credit: total } =
            session.status(app).await?;
        let instances = InstanceCounts::of(session.count_instances(app, None).await?);
        let resources = session.catalog().await?.resources(&project.rules().classes);
        let served = resources.iter().map(|(resource, has)| format!("{resource} {}", if *has { "yes" } else { "no" }));
        let served = served.collect::<Vec<_>>().join(", ");
        let troubles = session.troubles_by_cause(app, None, troubles::KINDS).await?;
        let object = json!({
            "workunits": {"total": jobs, "validated": validated, "assimilated": assimilated, "failed": failed},
            "results": instances.to_json(),
            "purged": purged,
            "troubles": troubles.iter().map(troubles::to_json).collect::<Value>(),
            "users": users,
            "hosts": hosts,
            "credit": total,
            "resources": resources.iter().map(|(resource, has)| (resource.name(), *has)).collect::<Value>(),
        });
        let held_up: String =
            troubles.iter().map(|(it, count)| format!("\nHeld up    {}", troubles::line(it, *count))).collect();
        let text = format!(
            "Tasks      {jobs} in all, {validated} validated, {failed} failed, {assimilated} assimilated, {purged} purged\n\
             Instances  {instances}\nUsers      {users}\nHosts      {hosts}\nCredit     {}\nVersions   {served}{held_up}",
            credit(total)
        );
        context.output.result(object, text)
    }
}

#[derive(Default)]
pub(super) struct InstanceCounts {
    pub(super) unsent: u64,
    pub(super) in_progress: u64,
    pub(super) pending: u64,
    valid: u64,
    invalid: u64,
    error: u64,
    no_reply: u64,
}

impl InstanceCounts {
    pub(super) fn of(by_state: HashMap<InstanceState, u64>) -> InstanceCounts {
        let mut counts = InstanceCounts::default();
        for (state, count) in by_state {
            *match state {
                InstanceState::Unsent => &mut counts.unsent,
                InstanceState::InProgress => &mut counts.in_progress,
                InstanceState::Unchecked | InstanceState::Inconclusive => &mut counts.pending,
                InstanceState::Valid => &mut counts.valid,
                InstanceState::Invalid | InstanceState::Rejected => &mut counts.invalid,
                InstanceState::Failed => &mut counts.error,
                InstanceState::NoReply | InstanceState::Abandoned => &mut counts.no_reply,
                InstanceState::NotNeeded | InstanceState::NeverChecked | InstanceState::TooLate => continue,
            } += count;
        }
        counts
    }

    fn named(&self) -> [(&'static str, u64); 7] {
        [
            ("unsent", self.unsent),
            ("in_progress", self.in_progress),
            ("pending", self.pending),
            ("valid", self.valid),
            ("invalid", self.invalid),
            ("error", self.error),
            ("no_reply", self.no_reply),
        ]
    }

    pub(super) fn to_json(&self) -> Value {
        self.named().into_iter().collect()
    }
}

impl fmt::Display for InstanceCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.named().map(|(name, count)| format!("{count} {}", name.replace('_', " "))).join(", "))
    }
}
