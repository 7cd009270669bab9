//! Applies a change to a whole batch, a few thousand jobs in each transaction. Each transaction also stores the
//! position reached, so every job is changed exactly once, whichever process takes the next step.

use super::{cancel, judge_again, no_batch_error, retire, retry, stages};
use crate::Project;
use crate::error::ProjectError::Conflict;
use crate::error::Result;
use crate::transactions::{JOBS_PER_COMMIT, retry_on_conflict};
use muster_db::{Batch, BatchOperation, OperationCounts, OperationId, OperationProgress, Session, WorkerKind};
use muster_protocol::BatchId;
use muster_validator::Job;
use std::time::Duration;

/// An operation that has not advanced for this long is treated as abandoned by the process that began it.
const ABANDONED_AFTER: Duration = Duration::from_secs(5);

/// What an operation did to one job.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum JobEffect {
    None,
    Changed,
    Reopened,
    Skipped,
}

/// Runs the operation's remaining steps and returns its counts.
pub async fn finish_operation(project: &Project, id: OperationId) -> Result<OperationCounts> {
    loop {
        let progress = retry_on_conflict(|| step(project, id)).await?;
        if progress.finished {
            if !ends_jobs(&progress.operation) && progress.operation != BatchOperation::ReviewFiles {
                stages::update_later_stages(project, progress.batch).await?;
            }
            return Ok(progress.counts);
        }
    }
}

/// Finishes the operations whose process has ended. A failure in one operation does not stop the others.
pub async fn finish_abandoned_operations(project: &Project) -> Result<()> {
    let abandoned = project.database.read().await?.idle_operations(crate::now() - ABANDONED_AFTER).await?;
    let mut outcome = Ok(());
    for id in abandoned {
        outcome = outcome.and(finish_operation(project, id).await.map(drop));
    }
    outcome
}

fn ends_jobs(operation: &BatchOperation) -> bool {
    matches!(operation, BatchOperation::Cancel | BatchOperation::CancelThenRetire | BatchOperation::Retire { .. })
}

pub(super) async fn step(project: &Project, id: OperationId) -> Result<OperationProgress> {
    let mut session = project.database.write().await?;
    let mut progress = session
        .lock_operation(id)
        .await?
        .ok_or_else(|| Conflict("the batch operation is no longer recorded, because it ended long ago".into()))?;
    if progress.finished {
        return Ok(progress);
    }
    let jobs = lock_next_jobs(&mut session, &mut progress).await?;
    // A cancellation marks its batch before it locks jobs. So either the mark is seen here, or the cancellation reaches
    // these jobs later.
    let batch = read_batch(&mut session, progress.batch).await?;
    let ends_jobs = ends_jobs(&progress.operation);
    match jobs {
        Some(jobs) if progress.operation == BatchOperation::ReviewFiles => {
            change_jobs(project, &mut session, jobs, |job| job.review_files(crate::now())).await?
        }
        _ if !ends_jobs && (batch.cancelled || batch.retired) => progress.finished = true,
        Some(jobs) => apply(project, &mut session, &mut progress, jobs).await?,
        // A cancelled batch's queues are emptied in further steps, before the operation ends.
        None if ends_jobs && batch.cancelled && session.clear_queues(batch.id, 8 * JOBS_PER_COMMIT).await? => {}
        None => progress.finished = retire::finish_pass(&mut session, &batch, &mut progress).await?,
    }
    session.store_operation(id, &progress, crate::now()).await?;
    session.commit().await?;
    Ok(progress)
}

pub(super) async fn read_batch(session: &mut Session, id: BatchId) -> Result<Batch> {
    session.batch(id).await?.ok_or_else(|| no_batch_error(id))
}

/// Locks the operation's next jobs and advances its position past them. Returns `None` when no jobs are left.
pub(super) async fn lock_next_jobs(
    session: &mut Session,
    progress: &mut OperationProgress,
) -> Result<Option<Vec<Job>>> {
    let start = progress.position;
    let total = match &progress.operation {
        BatchOperation::RerunTasks(tasks) => tasks.len() as u64,
        _ => read_batch(session, progress.batch).await?.next_task,
    };
    if start >= total {
        return Ok(None);
    }
    let end = total.min(start + JOBS_PER_COMMIT as u64);
    progress.position = end;
    Ok(Some(match &progress.operation {
        BatchOperation::RerunTasks(tasks) => {
            let ids = session.jobs_of_tasks(progress.batch, &tasks[start as usize..end as usize]).await?;
            // Task numbers that have no job belong to purged jobs.
            progress.counts.skipped += end - start - ids.len() as u64;
            session.lock_jobs(&ids).await?
        }
        BatchOperation::Retry { .. } | BatchOperation::RetryDownloads | BatchOperation::JudgeAgain => {
            let troubled = session.troubled_jobs(progress.batch, start, JOBS_PER_COMMIT).await?;
            progress.position = troubled.get(JOBS_PER_COMMIT - 1).map_or(total, |&(task, _)| task + 1);
            session.lock_jobs(&Vec::from_iter(troubled.into_iter().map(|(_, id)| id))).await?
        }
        _ => session.lock_jobs_by_task(progress.batch, start..end).await?,
    }))
}

async fn apply(
    project: &Project,
    session: &mut Session,
    progress: &mut OperationProgress,
    jobs: Vec<Job>,
) -> Result<()> {
    let config = project.config();
    let now = crate::now();
    let deleted = match progress.operation {
        BatchOperation::JudgeAgain => judge_again::instances_with_deleted_outputs(session, &jobs).await?,
        _ => Default::default(),
    };
    let change = |job: &mut Job| {
        let effect = match &progress.operation {
            BatchOperation::Cancel | BatchOperation::CancelThenRetire => cancel::cancel_job(job, &config, now),
            BatchOperation::Retire { .. } => retire::release(job, &config, now),
            BatchOperation::JudgeAgain => judge_again::reopen(job, &deleted, &config, now),
            operation => retry::rerun(job, operation, &config, now),
        };
        progress.counts.changed += u64::from(effect == JobEffect::Changed);
        progress.counts.reopened += u64::from(effect == JobEffect::Reopened);
        progress.counts.skipped += u64::from(effect == JobEffect::Skipped);
    };
    Ok(change_jobs(project, session, jobs, change).await?)
}

/// Changes and stores locked jobs. If a job is no longer due for a worker, that worker's stored failure for the job is
/// removed.
pub(super) async fn change_jobs(
    project: &Project,
    session: &mut Session,
    mut jobs: Vec<Job>,
    mut change: impl FnMut(&mut Job),
) -> muster_db::Result<()> {
    let due_times = |job: &Job| [job.progress.validate_at, job.progress.assimilate_at, job.retention.delete_at];
    let mut no_longer_due =
        [WorkerKind::Validate, WorkerKind::Assimilate, WorkerKind::DeleteFiles].map(|worker| (worker, Vec::new()));
    let mut unannounced = stages::UnannouncedChanges::default();
    for job in &mut jobs {
        let before = due_times(job);
        let progress = job.progress;
        change(job);
        unannounced.note(progress, job);
        for ((_, ids), (before, after)) in no_longer_due.iter_mut().zip(before.into_iter().zip(due_times(job))) {
            if before.is_some() && after.is_none() {
                ids.push(job.id.0);
            }
        }
    }
    for (worker, ids) in no_longer_due {
        session.replace_failures(worker, &ids, &[]).await?;
    }
    unannounced.review_children(session).await?;
    session.store_jobs(&jobs, &project.config(), crate::now()).await
}
