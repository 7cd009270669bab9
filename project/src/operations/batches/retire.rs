//! Retires a batch: cancels what is unfinished, and lets the project delete its files.

use super::cancel;
use super::long_operations::{JobEffect, read_batch, step};
use crate::Project;
use crate::error::{ProjectError, Result, ensure};
use crate::transactions::{JOBS_PER_COMMIT, retry_on_conflict};
use muster_config::Config;
use muster_db::{Batch, BatchOperation, OperationId, OperationProgress, Session};
use muster_protocol::Time;
use muster_protocol::text::counted;
use muster_validator::Job;

const MAX_UNFETCHED_COUNTED: u64 = 1000;
/// The caller does not wait for the files of more jobs than this to be released, since only a worker deletes them.
const MAX_JOBS_AWAITED: u64 = JOBS_PER_COMMIT as u64;

/// Retires the batch and releases its outputs, whether or not they were fetched.
pub async fn retire(project: &Project, batch: &Batch) -> Result<()> {
    let is_unfinished = batch.assimilated < batch.jobs || batch.broadcasts;
    let operation = cancel::begin_operation(project, batch.id, &first_pass(batch), is_unfinished).await?;
    run_until_retired(project, operation).await?;
    check_retired(project, batch).await
}

/// Retires the batch. Without `force`, fails if the batch has validated outputs that its submitter has not fetched.
pub async fn retire_if_fetched(project: &Project, batch: &Batch, force: bool) -> Result<()> {
    if force || batch.retired {
        return retire(project, batch).await;
    }
    check_fetched(project, batch).await?;
    if batch.ended() == batch.jobs && !batch.broadcasts {
        return retire(project, batch).await;
    }
    let cancels = true;
    let operation = cancel::begin_operation(project, batch.id, &BatchOperation::CancelThenRetire, cancels).await?;
    run_until_retired(project, operation).await?;
    // A job may have been validated just before the cancellation reached it.
    check_fetched(project, batch).await?;
    check_retired(project, batch).await
}

/// Runs the operation to its end, or until all that is left is to release the files of many ended jobs.
async fn run_until_retired(project: &Project, id: OperationId) -> Result<()> {
    loop {
        let progress = retry_on_conflict(|| step(project, id)).await?;
        if progress.finished || hand_over(project, id, &progress).await? {
            return Ok(());
        }
    }
}

/// Marks the batch retired and leaves the operation to a server. Returns false if it is too early for that, or if
/// little is left to do.
async fn hand_over(project: &Project, id: OperationId, progress: &OperationProgress) -> Result<bool> {
    let BatchOperation::Retire { tasks, broadcasts, .. } = progress.operation else { return Ok(false) };
    let batch = read_batch(&mut project.database.read().await?, progress.batch).await?;
    if batch.ended() < batch.jobs || batch.next_task.saturating_sub(progress.position) <= MAX_JOBS_AWAITED {
        return Ok(false);
    }
    let as_begun = Batch { jobs: tasks, broadcasts, ..batch };
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        session.hand_over_operation(id).await?;
        let is_retired = session.mark_retired(&as_begun).await?;
        if is_retired {
            session.commit().await?;
        }
        Ok::<_, ProjectError>(is_retired)
    })
    .await
}

async fn check_fetched(project: &Project, batch: &Batch) -> Result<()> {
    let unfetched = project.database.read().await?.count_unfetched(batch.id, MAX_UNFETCHED_COUNTED).await?;
    let at_least = if unfetched == MAX_UNFETCHED_COUNTED { "at least " } else { "" };
    ensure!(
        unfetched == 0,
        Conflict,
        "batch {} has {at_least}{} whose outputs its submitter, {}, has not fetched, and retiring it would delete them; fetch them \
         first, or retire it with `force`",
        batch.id,
        counted(unfetched, "validated task"),
        batch.submitter
    );
    Ok(())
}

async fn check_retired(project: &Project, batch: &Batch) -> Result<()> {
    let batch = read_batch(&mut project.database.read().await?, batch.id).await?;
    ensure!(batch.retired, Conflict, "batch {} keeps changing; retire it again", batch.id);
    Ok(())
}

fn first_pass(batch: &Batch) -> BatchOperation {
    BatchOperation::Retire { tasks: batch.jobs, broadcasts: batch.broadcasts, is_second_pass: false }
}

pub(super) fn release(job: &mut Job, config: &Config, now: Time) -> JobEffect {
    job.cancel(config, now);
    job.release_outputs(now);
    JobEffect::Changed
}

/// Ends an operation's pass over all jobs. Returns false if the operation needs another pass, which is then set up in
/// `progress`.
pub(super) async fn finish_pass(
    session: &mut Session,
    batch: &Batch,
    progress: &mut OperationProgress,
) -> Result<bool> {
    progress.operation = match progress.operation {
        BatchOperation::CancelThenRetire if session.count_unfetched(batch.id, 1).await? == 0 => first_pass(batch),
        BatchOperation::Retire { tasks, broadcasts, is_second_pass } => {
            if session.mark_retired(&Batch { jobs: tasks, broadcasts, ..batch.clone() }).await? || is_second_pass {
                return Ok(true);
            }
            // Jobs were added or retried meanwhile. That cannot happen again once the batch is cancelled.
            session.mark_cancelled(batch.id).await?;
            let batch = read_batch(session, batch.id).await?;
            BatchOperation::Retire { tasks: batch.jobs, broadcasts: batch.broadcasts, is_second_pass: true }
        }
        _ => return Ok(true),
    };
    progress.position = 0;
    Ok(false)
}
