//! Changes to a whole batch. Cancelled, its tasks that have their answer keep it; retired, they do not.

use super::NoSuchBatch;
use crate::Project;
use crate::operations::{JOBS_PER_COMMIT, Payer, retrying};
use anyhow::{Result, bail, ensure};
use muster_db::{Batch, Session, Submitter, Worker};
use muster_protocol::{BatchId, JobId};
use muster_scheduler::resources::{HIGHEST_URGENCY, USUAL_URGENCY};
use muster_validator::Job;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Gives whether it changed the job.
type Change<'a> = dyn Fn(&mut Job) -> bool + Sync + 'a;

pub async fn set_urgency(project: &Project, who: &Submitter, batch: &Batch, urgency: u8) -> Result<()> {
    ensure!(urgency <= HIGHEST_URGENCY, "--urgency must be from 0 to {HIGHEST_URGENCY}");
    check_urgency(who, urgency)?;
    let mut session = project.database.write().await?;
    session.set_urgency(batch.id, urgency).await?;
    Ok(session.commit().await?)
}

pub(in crate::operations) fn check_urgency(who: &Submitter, urgency: u8) -> Result<()> {
    ensure!(
        who.operator || urgency <= USUAL_URGENCY,
        "--urgency {urgency} is for operators; choose from 0 to {USUAL_URGENCY}"
    );
    Ok(())
}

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

/// Cancels what is unfinished, and gives up the outputs that nobody has collected.
pub async fn retire(project: &Project, batch: &Batch) -> Result<()> {
    let release = |job: &mut Job| {
        job.release_outputs(crate::now());
        true
    };
    let mut batch = batch.clone();
    // The mark comes last, so that an interrupted retirement is seen to be unfinished. Until then tasks can be added,
    // but only once: the second turn cancels the batch.
    for is_second_turn in [false, true] {
        if is_second_turn || batch.assimilated < batch.tasks || batch.broadcasts {
            cancel(project, &batch).await?;
            batch = project.database.read().await?.batch(batch.id).await?.ok_or(NoSuchBatch(batch.id))?;
        }
        change_tasks(project, batch.id, &release).await?;
        let mut session = project.database.write().await?;
        if session.mark_retired(&batch).await? {
            return Ok(session.commit().await?);
        }
    }
    bail!("batch {} keeps changing; retire it again", batch.id)
}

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

/// Returns for how many jobs `change` gave true.
async fn change_tasks(project: &Project, batch: BatchId, change: &Change<'_>) -> Result<u64> {
    let (next_task, mut changed) = (project.database.read().await?.batch(batch).await?.map_or(0, |it| it.next_task), 0);
    for first in (0..next_task).step_by(JOBS_PER_COMMIT) {
        changed += retrying(|| async {
            let mut session = project.database.write().await?;
            let jobs = session.lock_tasks(batch, first..first + JOBS_PER_COMMIT as u64).await?;
            commit_change(project, session, jobs, change).await
        })
        .await?;
    }
    Ok(changed)
}

async fn commit_change(
    project: &Project,
    mut session: Session,
    mut jobs: Vec<Job>,
    change: &Change<'_>,
) -> muster_db::Result<u64> {
    let mut unjudged = Vec::new();
    jobs.retain_mut(|job| {
        let (was_due, is_changed) = (job.progress.validate_at.is_some(), change(job));
        unjudged.extend((was_due && job.progress.validate_at.is_none()).then_some(job.id.0));
        is_changed
    });
    session.replace_troubles(Worker::Validate, &unjudged, &[]).await?;
    session.store_jobs(&jobs, &project.config(), crate::now()).await?;
    session.commit().await.map(|()| jobs.len() as u64)
}
