//! Cancels a batch. Tasks that have their answer keep it.

use super::JOBS_PER_COMMIT;
use crate::Project;
use anyhow::Result;
use muster_db::Batch;

/// Returns how many tasks it ended. If it is interrupted, running it again finishes the work.
pub async fn cancel(project: &Project, batch: &Batch) -> Result<u64> {
    let mut session = project.database.write().await?;
    session.mark_cancelled(batch.id).await?;
    let next_task = session.batch(batch.id).await?.map_or(batch.next_task, |batch| batch.next_task);
    session.commit().await?;
    let mut ended = 0;
    for first in (0..next_task).step_by(JOBS_PER_COMMIT) {
        ended += retrying(async || {
            let mut session = project.database.write().await?;
            let mut jobs = session.lock_tasks(batch.id, first..first + JOBS_PER_COMMIT as u64).await?;
            jobs.retain(|job| !job.progress.is_decided());
            jobs.iter_mut().for_each(|job| job.cancel(&project.config(), crate::now()));
            session.store_jobs(&jobs).await?;
            session.commit().await?;
            Ok(jobs.len() as u64)
        })
        .await?;
    }
    let clear_some = async || {
        let mut session = project.database.write().await?;
        let more = session.clear_queues(batch.id, 8 * JOBS_PER_COMMIT).await?;
        session.commit().await.map(|()| more)
    };
    while retrying(clear_some).await? {}
    Ok(ended)
}

/// A running server locks the same jobs, and PostgreSQL may pick this transaction to break a deadlock.
async fn retrying<T>(transaction: impl AsyncFn() -> muster_db::Result<T>) -> muster_db::Result<T> {
    loop {
        match transaction().await {
            Err(muster_db::Error::Conflict(_)) => {}
            outcome => return outcome,
        }
    }
}
