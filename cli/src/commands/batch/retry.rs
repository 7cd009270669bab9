//! `muster batch retry`: runs a batch's failed or selected jobs again, perhaps with new limits.

use super::change::Batches;
use super::limits::LimitFlags;
use crate::context::Context;
use crate::output::{self, counted};
use crate::project_client::ProjectClient;
use anyhow::{Result, ensure};
use muster_project::operations::{RetryOutcome, RetrySelection};
use muster_protocol::{BatchId, HostId, UserId, VersionNumber};
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct Retry {
    #[command(flatten)]
    batches: Batches,
    /// Run this task again instead of the failed ones, even if it is validated; can be repeated, or be a list such as
    /// 3,8
    #[arg(long, value_name = "N", value_delimiter = ',', group = "selection")]
    task: Vec<u64>,
    /// Run again all tasks that rely on this host's results; only for operators
    #[arg(long, value_name = "ID", group = "selection")]
    host: Option<HostId>,
    /// Run again all tasks that rely on this user's results; only for operators
    #[arg(long, value_name = "ID", group = "selection")]
    user: Option<UserId>,
    /// Run again all tasks that rely on this version's results
    #[arg(long, value_name = "VERSION", group = "selection")]
    version: Option<VersionNumber>,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(Serialize)]
struct RetryReport<'a> {
    #[serde(flatten)]
    outcome: &'a RetryOutcome,
    batch: BatchId,
}

impl Retry {
    pub(super) async fn run(self, context: &Context, client: &ProjectClient) -> Result<()> {
        let Retry { batches, task, host, user, version, limits } = self;
        let selection = RetrySelection {
            tasks: Some(task).filter(|tasks| !tasks.is_empty()),
            host,
            user,
            version: version.map(|number| number.to_string()),
            allow_infeasible: limits.allow_infeasible,
            limits: limits.into(),
        };
        for id in batches.resolve(client).await? {
            retry(context, client, id, &selection).await?;
        }
        Ok(())
    }
}

async fn retry(context: &Context, client: &ProjectClient, id: BatchId, selection: &RetrySelection) -> Result<()> {
    let by_origin = selection.host.is_some() || selection.user.is_some() || selection.version.is_some();
    let is_chosen = by_origin || selection.tasks.is_some();
    let rerun = client.retry(id, selection).await?;
    output::warn(&rerun.warnings);
    let kind = if is_chosen { "task" } else { "failed task" };
    let state = if is_chosen { "cancelled" } else { "not yet assimilated" };
    let skipped_message = format!(
        "{} cannot run again (inputs deleted, or task purged or {state}); submit the work again",
        counted(rerun.left, kind)
    );
    ensure!(
        rerun.retried + rerun.reopened > 0 || rerun.resumed || rerun.limits_changed || rerun.left == 0,
        skipped_message
    );
    output::warn((rerun.left > 0).then_some(skipped_message));

    let mut text = format!("{} of batch {id} will run again.", counted(rerun.retried, kind));
    if rerun.reopened > 0 {
        let tasks = counted(rerun.reopened, "unfinished task");
        text += &format!(" {tasks} may be sent again to hosts that already tried.");
    }
    if rerun.limits_changed {
        text += " Every task that is sent from now on has the new limits.";
    }
    if client.batch(id).await?.paused {
        text += &format!(" The batch stays paused until `muster batch resume {id}`.");
    } else if rerun.resumed {
        text += " The batch is no longer paused.";
    }
    context.output.result(RetryReport { outcome: &rerun, batch: id }, text)?;
    if by_origin && rerun.retried > 0 {
        context.output.advise(
            "The tasks can go to any host and version in use, so ban the faulty host or deprecate the faulty version.",
        );
    }
    Ok(())
}
