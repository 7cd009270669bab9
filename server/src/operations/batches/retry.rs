//! Runs a batch's tasks again.

use super::changes::change_tasks;
use crate::Project;
use crate::operations::Payer;
use anyhow::{Result, ensure};
use muster_db::Batch;
use muster_validator::Job;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Rerun {
    pub retried: u64,
    /// Unfinished tasks that may now go to the hosts on which they have failed.
    pub reopened: u64,
    /// Failed tasks that are not assimilated yet, or whose inputs are deleted, or that are purged.
    pub left: u64,
}

pub async fn run_failed_again(project: &Project, batch: &Batch) -> Result<Rerun> {
    ensure!(
        !batch.cancelled && !batch.retired && !batch.broadcasts,
        "batch {} is cancelled, retired or a broadcast; submit its tasks anew",
        batch.id
    );
    let mut session = project.database.snapshot().await?;
    let limit = Payer::of_batch(&mut session, batch).await?.association.limits.queued_jobs;
    let queued = session.lock_queued_jobs(batch.terms.association).await?;
    drop(session);
    if let Some(limit) = limit {
        ensure!(
            queued + batch.failed <= limit,
            "with {queued} unfinished tasks, {} more would pass the limit max_queued_jobs = {limit}; wait",
            batch.failed
        );
    }
    let config = project.config();
    let again = |job: &mut Job| job.progress.has_failed() && job.run_again(&config, crate::now()).is_ok();
    let reopened = change_tasks(project, batch.id, &Job::forget_errors).await?;
    let retried = change_tasks(project, batch.id, &again).await?;
    Ok(Rerun { retried, reopened, left: batch.failed.saturating_sub(retried) })
}
