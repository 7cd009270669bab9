//! `muster explain`.

mod batch;
mod host;

use super::read_request;
use crate::context::Context;
use crate::output::counted;
use anyhow::Result;
use muster_protocol::{AppId, BatchId, HostId};
use muster_scheduler::{App, Queue};
use muster_server::operations::{explain_host, explain_request};
use muster_validator::Target;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Show what a host would be sent and why not more, or why a batch waits; changes nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster explain --host 12\n  muster explain --batch 3")]
#[group(required = true, multiple = false)]
pub(crate) struct Explain {
    /// A known host, as if all its devices were idle
    #[arg(long, value_name = "ID")]
    host: Option<HostId>,
    /// A scheduler request, which a client keeps as sched_request_*.xml in its data folder
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// A batch, held up to every host that has called in the last week
    #[arg(long, value_name = "ID")]
    batch: Option<BatchId>,
}

impl Explain {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        match (self.host, self.request, self.batch) {
            (Some(id), ..) => host::show(context, &explain_host(project, id).await?),
            (_, Some(path), _) => host::show(context, &explain_request(project, read_request(&path)?).await?),
            (.., id) => batch::show(context, project, id.unwrap_or(BatchId(0))).await,
        }
    }
}

/// What sets a queue apart from its batch's others.
fn queue_label(apps: &BTreeMap<AppId, App>, queue: &Queue) -> String {
    let committed =
        apps.get(&queue.app).and_then(|app| app.versions.iter().find(|it| Some(it.id) == queue.lane.version));
    let (traits, lane) = (&queue.traits, queue.lane);
    let target = traits.target.map(|target| match target {
        Target::Everyone => "for every host".into(),
        Target::Host(id) => format!("for host {id}"),
        Target::User(id) => format!("for user {id}"),
        Target::Team(id) => format!("for team {id}"),
    });
    let parts = [
        Some(if lane.again { "further instances" } else { "new tasks" }.to_owned()),
        target,
        (queue.priority() != 0).then(|| format!("priority {}", queue.priority())),
        traits.pinned_version.map(|number| format!("pinned to {number}")),
        committed.map(|it| format!("bound to {} {}", it.number, it.plan_class).trim_end().into()),
        lane.class.map(|class| format!("bound to redundancy class {class}")),
        traits.size_class.map(|class| format!("size class {class}")),
        (!traits.keywords.is_empty()).then(|| counted(traits.keywords.len() as u64, "keyword")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
