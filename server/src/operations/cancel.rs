//! Ends a batch. Cancelled, its tasks that have their answer keep it; retired, they do not.

use super::{JOBS_PER_COMMIT, retrying};
use crate::Project;
use anyhow::Result;
use muster_db::{Batch, Session, Worker};
use muster_protocol::BatchId;
use muster_validator::Job;

/// Returns how many tasks it ended. If it is interrupted, running it again finishes the work.
pub async fn cancel(project: &Project, batch: &Batch) -> Result<u64> {
    let mut session = project.database.write().await?;
    session.mark_cancelled(batch.id).await?;
    session.commit().await?;
    let end = async |session: &mut Session, jobs: &mut Vec<Job>| {
        jobs.retain(|job| !job.progress.is_decided());
        let awaiting: Vec<_> =
            jobs.iter().filter(|job| job.progress.validate_at.is_some()).map(|job| job.id.0).collect();
        session.replace_troubles(Worker::Validate, &awaiting, &[]).await?;
        jobs.iter_mut().for_each(|job| job.cancel(&project.config(), crate::now()));
        Ok(())
    };
    let ended = change_tasks(project, batch.id, end).await?;
    let clear_some = async || {
        let mut session = project.database.write().await?;
        let more = session.clear_queues(batch.id, 8 * JOBS_PER_COMMIT).await?;
        session.commit().await.map(|()| more)
    };
    while retrying(clear_some).await? {}
    Ok(ended)
}

/// Cancels what is unfinished, and gives up the outputs that nobody has collected.
pub async fn retire(project: &Project, batch: &Batch) -> Result<()> {
    if batch.assimilated < batch.tasks || batch.broadcasts {
        cancel(project, batch).await?;
    }
    change_tasks(project, batch.id, async |_, jobs| {
        jobs.iter_mut().for_each(|job| job.release_outputs(crate::now()));
        Ok(())
    })
    .await?;
    let mut session = project.database.write().await?;
    session.mark_retired(batch.id).await?;
    Ok(session.commit().await?)
}

/// Returns how many jobs `change` kept in its list.
async fn change_tasks(
    project: &Project,
    batch: BatchId,
    change: impl AsyncFn(&mut Session, &mut Vec<Job>) -> muster_db::Result<()>,
) -> Result<u64> {
    let (next_task, mut changed) = (project.database.read().await?.batch(batch).await?.map_or(0, |it| it.next_task), 0);
    for first in (0..next_task).step_by(JOBS_PER_COMMIT) {
        changed += retrying(async || {
            let mut session = project.database.write().await?;
            let mut jobs = session.lock_tasks(batch, first..first + JOBS_PER_COMMIT as u64).await?;
            change(&mut session, &mut jobs).await?;
            session.store_jobs(&jobs).await?;
            session.commit().await.map(|()| jobs.len() as u64)
        })
        .await?;
    }
    Ok(changed)
}
