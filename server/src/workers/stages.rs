//! Releases the jobs that wait for other batches. Each stage with something to do gets a leased run.

use super::context::WorkerContext;
use super::failures::{self, Subject};
use super::main_loop::{LeasedRuns, PAUSE_AFTER_WORK, WorkFound, WorkerStep, hold_lease, take_lease};
use muster_db::DueChange;
use muster_project::error::Result;
use muster_project::operations::advance_stage;
use muster_project::scripts::worker_error::WorkerError;
use muster_protocol::{BatchId, SubmissionId, Time};
use std::sync::Arc;

/// All stages share one allowance of leased runs.
const RUN_OWNER: &str = "stages";
const CONCURRENT_RUNS: usize = 2;

pub(super) struct ReleaseTasks;

impl WorkerStep for ReleaseTasks {
    async fn step(&mut self, worker: &Arc<WorkerContext>, runs: &mut LeasedRuns) -> Result<WorkFound> {
        let due = worker.project.database.poll().await?.due_stages(muster_project::now()).await?;
        for (stage, batch, due_at) in due {
            if worker.options.dry_run {
                worker.report_dry_run(format_args!("batch {batch}: compare its tasks with their parents"));
                worker.count("stages", 1);
            } else if runs.free_slots(RUN_OWNER, CONCURRENT_RUNS) > 0
                && let Some(until) = take_lease(worker, stage.0, due_at).await?
            {
                runs.start(RUN_OWNER, advance(worker.clone(), stage, batch, until));
            }
        }
        Ok(WorkFound::Nothing)
    }
}

async fn advance(worker: Arc<WorkerContext>, stage: SubmissionId, batch: BatchId, until: Time) -> Result<()> {
    let project = &worker.project;
    let Some((released, until)) = hold_lease(&worker, &[stage.0], until, advance_stage(project, stage)).await? else {
        return Ok(());
    };
    let mut session = project.database.write().await?;
    let now = muster_project::now();
    let error = released.as_ref().err().map(|error| WorkerError::transient(error, error.root_cause()));
    let subject = Subject { id: stage.0, name: format!("batch {batch}"), app: None };
    let stored_failures = failures::record(&mut session, worker.kind, vec![(subject, error)], now).await?;
    // A server pauses between two runs of a stage, so that parents which finish one by one share their commits.
    let next = if worker.is_one_pass() { now } else { now + PAUSE_AFTER_WORK };
    let due_at = stored_failures.first().map_or(next, |failure| failure.retry_at);
    session.reschedule(worker.kind, &[DueChange { subject: stage.0, from: until, to: due_at }]).await?;
    session.commit().await?;
    worker.observer.report_failures(&stored_failures);
    worker.count("stages", 1);
    worker.count("workunits", released.unwrap_or(0) as usize);
    worker.count("waiting", stored_failures.len());
    Ok(())
}
