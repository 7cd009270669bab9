//! Ends unfinished tasks. Those that have their answer keep it.

use super::changes::{change_tasks, commit_change};
use crate::Project;
use crate::operations::{JOBS_PER_COMMIT, retrying};
use anyhow::Result;
use muster_db::Batch;
use muster_protocol::JobId;
use muster_validator::Job;

/// Returns how many tasks it ended. If it is interrupted, running it again finishes the work.
pub async fn cancel(project: &Project, batch: &Batch) -> Result<u64> {
    let mut session = project.database.write().await?;
    session.mark_cancelled(batch.id).await?;
    session.commit().await?;
    let ended = change_tasks(project, batch.id, &|job| end(project, job)).await?;
    let clear_some = || async {
        let mut session = project.database.write().await?;
        let more = session.clear_queues(batch.id, 8 * JOBS_PER_COMMIT).await?;
        session.commit().await.map(|()| more)
    };
    while retrying(clear_some).await? {}
    Ok(ended)
}

/// Their batches go on.
pub(crate) async fn cancel_jobs(project: &Project, ids: &[JobId]) -> Result<()> {
    for ids in ids.chunks(JOBS_PER_COMMIT) {
        retrying(|| async {
            let mut session = project.database.write().await?;
            let jobs = session.lock_jobs(ids).await?;
            commit_change(project, session, jobs, &|job| end(project, job)).await
        })
        .await?;
    }
    Ok(())
}

fn end(project: &Project, job: &mut Job) -> bool {
    let is_unfinished = !job.progress.is_decided();
    job.cancel(&project.config(), crate::now());
    is_unfinished
}
