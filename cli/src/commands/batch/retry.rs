//! `muster batch retry`: runs a batch's failed or selected jobs again.

use crate::context::Context;
use crate::desk::Desk;
use crate::output::{self, counted};
use anyhow::{Result, ensure};
use muster_protocol::{BatchId, HostId, UserId, VersionNumber};
use muster_server::operations::RetrySelection;
use serde_json::json;

#[derive(clap::Args)]
pub(crate) struct Retry {
    /// The batch's id, which `submit` printed
    id: BatchId,
    /// Run this task again instead, even if it is validated; repeats, or takes a list such as 3,8
    #[arg(long, value_name = "N", value_delimiter = ',', group = "selection")]
    task: Vec<u64>,
    /// Or all tasks that rest on this host's results; for operators
    #[arg(long, value_name = "ID", group = "selection")]
    host: Option<HostId>,
    /// Or all tasks that rest on this user's results; for operators
    #[arg(long, value_name = "ID", group = "selection")]
    user: Option<UserId>,
    /// Or all tasks that rest on this version's results
    #[arg(long, value_name = "VERSION", group = "selection")]
    version: Option<VersionNumber>,
}

impl Retry {
    pub(super) async fn run(self, context: &Context, desk: &Desk) -> Result<()> {
        let Retry { id, task, host, user, version } = self;
        let by_origin = host.is_some() || user.is_some() || version.is_some();
        let is_chosen = by_origin || !task.is_empty();
        let selection = RetrySelection {
            tasks: Some(task).filter(|tasks| !tasks.is_empty()),
            host,
            user,
            version: version.map(|number| number.to_string()),
        };
        let rerun = desk.retry(id, &selection).await?;
        let kind = if is_chosen { "task" } else { "failed task" };
        let state = if is_chosen { "cancelled" } else { "not yet assimilated" };
        let left = format!(
            "{} cannot run again, having lost its inputs, or being purged or {state}; submit it anew",
            counted(rerun.left, kind)
        );
        ensure!(rerun.retried + rerun.reopened > 0 || rerun.resumed || rerun.left == 0, left);
        output::warn((rerun.left > 0).then_some(left));

        let mut text = format!("{} of batch {id} will run again.", counted(rerun.retried, kind));
        if rerun.reopened > 0 {
            text += &format!(" {} may go again to hosts that have had it.", counted(rerun.reopened, "unfinished task"));
        }
        if rerun.resumed {
            text += " It is no longer paused.";
        }
        let mut object = json!(rerun);
        object["batch"] = json!(id);
        context.output.result(object, text)?;
        if by_origin && rerun.retried > 0 {
            context.output.advise("They can go to any host and version in use, so ban or deprecate what is at fault.");
        }
        Ok(())
    }
}
