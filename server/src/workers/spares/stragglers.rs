//! Pages through the jobs that a batch has waited for too long, and stores the spares that they are given.

use crate::workers::context::WorkerContext;
use muster_project::error::Result;
use muster_protocol::{BatchId, JobId, Time};
use muster_validator::Job;

const JOBS_PER_PAGE: usize = 256;

/// A cursor over the jobs of a batch that are still running although they were sent before `sent_before`.
pub(super) struct Stragglers {
    batch: BatchId,
    sent_before: Time,
    next_task: u64,
}

impl Stragglers {
    pub(super) fn new(batch: BatchId, sent_before: Time) -> Stragglers {
        Stragglers { batch, sent_before, next_task: 0 }
    }

    /// Returns the next jobs that pass the worker's filter, or `None` at the end or once the worker is stopped.
    pub(super) async fn next_page(&mut self, worker: &WorkerContext) -> Result<Option<Vec<JobId>>> {
        if worker.stop.is_cancelled() {
            return Ok(None);
        }
        let mut session = worker.project.database.read().await?;
        let page = session.stragglers(self.batch, self.sent_before, self.next_task, JOBS_PER_PAGE).await?;
        let Some(&(last_task, _)) = page.last() else { return Ok(None) };
        self.next_task = last_task + 1;
        Ok(Some(page.into_iter().map(|(_, id)| id).filter(|id| worker.options.filter.matches(id.0)).collect()))
    }
}

/// Locks the jobs, and stores those to which `add_spare` says that it added a spare.
pub(super) async fn store_spares(
    worker: &WorkerContext,
    ids: &[JobId],
    add_spare: impl FnMut(&mut Job) -> bool,
) -> Result<()> {
    let mut session = worker.project.database.write().await?;
    let mut jobs = session.lock_or_skip_jobs(ids).await?;
    jobs.retain_mut(add_spare);
    jobs.iter().for_each(|job| worker.report_dry_run(format_args!("{}: add a spare instance", job.name)));
    session.store_jobs(&jobs, &worker.project.config(), muster_project::now()).await?;
    worker.commit(session).await?;
    worker.count("workunits", jobs.len());
    Ok(())
}
