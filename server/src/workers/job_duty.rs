//! The trait that each job-processing worker implements, and the transaction that it runs in.

use super::shift::Shift;
use anyhow::Result;
use muster_db::{OutputKey, Session, StoredOutput, Worker};
use muster_model::App;
use muster_project::scripts::setback::Setback;
use muster_protocol::{JobId, Time};
use muster_validator::Job;
use std::collections::{HashMap, HashSet};

/// A cutoff that selects every pending job except those set aside at `Time::NEVER`.
pub(super) const EVER: Time = Time(Time::NEVER.0 - 1000);

/// The action for a due job: skip it, settle it in this transaction, or start a leased run.
pub(super) enum Course<Finding> {
    Skip,
    Settle(Finding),
    Errand,
}

/// The handler that a worker applies to its due jobs.
pub(super) trait JobDuty: Send + Sync + 'static {
    type Finding: Send + Sync;

    /// Returns the cutoff: jobs that are due by this time are handled.
    fn horizon(&self, worker: &Shift) -> Time {
        // A dry run does not make waiting retries due first, so its cutoff must include them.
        if worker.orders.dry_run { EVER } else { worker.due_until() }
    }

    /// Whether each job needs a leased run of its own.
    fn is_slow(&self, _app: &App) -> bool {
        false
    }

    /// Returns one action for each job. The jobs are locked.
    fn plan(
        &self,
        transaction: &mut Step<'_>,
        jobs: &mut [Job],
    ) -> impl Future<Output = Result<Vec<Course<Self::Finding>>>> + Send;

    /// Does the work of a leased run, outside any transaction. Returns one finding for each job, with the error that
    /// left it incomplete, if any.
    fn look(
        &self,
        _worker: &Shift,
        _app: &App,
        _jobs: &[Job],
    ) -> impl Future<Output = Result<Vec<(Self::Finding, Option<Setback>)>>> + Send {
        async { Ok(Vec::new()) }
    }

    /// Applies the findings to the jobs. The jobs are locked, and the caller stores them afterwards.
    fn settle(
        &self,
        transaction: &mut Step<'_>,
        jobs: &mut [Job],
        findings: &[&Self::Finding],
    ) -> impl Future<Output = Result<()>> + Send;
}

/// One transaction on the jobs of one app.
pub(super) struct Step<'a> {
    pub(super) shift: &'a Shift,
    pub(super) app: &'a App,
    pub(super) session: Session,
    pub(super) now: Time,
    /// Counts that are added to the worker's totals only after the commit.
    pub(super) counts: Vec<(&'static str, usize)>,
}

impl<'a> Step<'a> {
    pub(super) async fn begin(worker: &'a Shift, app: &'a App) -> Result<Step<'a>> {
        let session = worker.project.database.write().await?;
        Ok(Step { shift: worker, app, session, now: muster_project::now(), counts: Vec::new() })
    }

    pub(super) async fn commit(mut self, jobs: &[Job]) -> Result<()> {
        self.session.store_jobs(jobs, &self.shift.project.config(), muster_project::now()).await?;
        self.shift.commit(self.session).await?;
        self.counts.iter().for_each(|&(kind, count)| self.shift.count(kind, count));
        self.shift.bells.ring_for(jobs.iter());
        Ok(())
    }
}

/// Returns the job's due-time field for `worker`, or `None` if that worker never leases jobs.
pub(super) fn due_time(worker: Worker, job: &mut Job) -> Option<&mut Option<Time>> {
    match worker {
        Worker::Validate => Some(&mut job.progress.validate_at),
        Worker::Assimilate => Some(&mut job.progress.assimilate_at),
        Worker::DeleteFiles => Some(&mut job.keeping.delete_at),
        _ => None,
    }
}

pub(super) fn postpone(worker: Worker, job: &mut Job, until: Time) {
    if let Some(due) = due_time(worker, job) {
        *due = Some(until);
    }
}

/// Returns the jobs that have an output in the file store, which only a leased run may access.
pub(super) fn jobs_in_store(outputs: &HashMap<OutputKey, StoredOutput>) -> HashSet<JobId> {
    outputs.iter().filter(|(_, output)| !output.is_inline()).map(|((instance, _), _)| instance.job).collect()
}
