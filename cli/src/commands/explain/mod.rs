//! `muster explain`: shows why a host gets no work or why a batch is waiting.

mod batch;
mod host;

use super::request_file;
use crate::context::Context;
use anyhow::Result;
use muster_protocol::{BatchId, HostId};
use muster_server::operations::{explain_host, explain_request, queue_label};
use std::path::PathBuf;

/// Say why a host gets no work, or why a batch waits
///
/// For a host it shows what would be sent, and the verdict on every version. It changes nothing.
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
            (_, Some(path), _) => host::show(context, &explain_request(project, request_file::read(&path)?).await?),
            (.., id) => batch::show(context, project, id.unwrap_or(BatchId(0))).await,
        }
    }
}
