//! `muster explain`: shows why a host gets no work or why a batch is waiting.

mod batch;
mod host;

use super::request_file;
use crate::batch_ref::BatchRef;
use crate::context::Context;
use anyhow::Result;
use muster_project::operations::{explain_host, explain_request, queue_label};
use muster_protocol::HostId;
use std::path::PathBuf;

/// Explain why a host gets no work, or why a batch is waiting
///
/// For a host, the command shows what would be sent and whether each version can be used. It changes nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster explain --host 12\n  muster explain --batch 3")]
#[group(required = true, multiple = false)]
pub(crate) struct Explain {
    /// Explain a known host, as if all its devices were idle
    #[arg(long, value_name = "ID")]
    host: Option<HostId>,
    /// Explain a scheduler request, which a client keeps as sched_request_*.xml in its data folder
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// Test a batch against every host that has contacted the project in the last week; give its id or name
    #[arg(long)]
    batch: Option<BatchRef>,
}

impl Explain {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        if let Some(batch) = &self.batch {
            return batch::show(context, batch).await;
        }
        let project = context.project().await?;
        let explanation = match self.request {
            Some(path) => explain_request(project, request_file::read(&path)?).await?,
            None => explain_host(project, self.host.unwrap_or(HostId(0))).await?,
        };
        host::show(context, &explanation)
    }
}
