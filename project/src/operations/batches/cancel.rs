//! Cancels unfinished jobs. Jobs that already have a canonical instance keep it.

use super::long_operations::{JobEffect, change_jobs, finish_operation};
use crate::Project;
use crate::error::Result;
use crate::transactions::{JOBS_PER_COMMIT, retry_on_conflict};
use muster_config::Config;
use muster_db::{Batch, BatchOperation, OperationId};
use muster_protocol::{BatchId, JobId, Time};
use muster_validator::Job;

/// Cancels the batch and returns how many jobs that ended.
pub async fn cancel(project: &Project, batch: &Batch) -> Result<u64> {
    let operation = begin_cancel(project, batch.id).await?;
    Ok(finish_operation(project, operation).await?.changed)
}

/// Marks the batch as cancelled, so that none of its jobs is sent after this returns. If the caller does not finish the
/// returned operation, a server will.
pub async fn begin_cancel(project: &Project, batch: BatchId) -> Result<OperationId> {
    let cancels = true;
    begin_operation(project, batch, &BatchOperation::Cancel, cancels).await
}

/// Records an operation that ends jobs. With `cancels`, the batch is marked as cancelled in the same transaction.
pub(super) async fn begin_operation(
    project: &Project,
    batch: BatchId,
    operation: &BatchOperation,
    cancels: bool,
) -> Result<OperationId> {
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        let id = session.begin_operation(batch, operation, crate::now()).await?;
        if cancels {
            session.mark_cancelled(batch).await?;
        }
        session.commit().await.map(|()| id)
    })
    .await
}

/// Cancels individual jobs. Their batches keep running.
pub async fn cancel_jobs(project: &Project, ids: &[JobId]) -> Result<()> {
    for ids in ids.chunks(JOBS_PER_COMMIT) {
        retry_on_conflict(|| async {
            let config = project.config();
            let mut session = project.database.write().await?;
            let jobs = session.lock_jobs(ids).await?;
            change_jobs(project, &mut session, jobs, |job| job.cancel(&config, crate::now())).await?;
            session.commit().await
        })
        .await?;
    }
    Ok(())
}

pub(super) fn cancel_job(job: &mut Job, config: &Config, now: Time) -> JobEffect {
    if job.progress.is_decided() {
        return JobEffect::None;
    }
    job.cancel(config, now);
    JobEffect::Changed
}
