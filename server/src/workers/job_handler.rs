//! The trait that each job-processing worker implements, and the transaction that it runs in.

use super::context::WorkerContext;
use crate::rounds::bisect::Bisect;
use muster_db::{OutputKey, Session, StoredOutput, WorkerKind};
use muster_model::App;
use muster_project::error::{Outage, ProjectError, Result};
use muster_project::scripts::worker_error::WorkerError;
use muster_protocol::{JobId, Time};
use muster_validator::Job;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

/// A cutoff that selects every pending job except those set aside at `Time::NEVER`.
pub(super) const MAX_DUE_TIME: Time = Time(Time::NEVER.0 - 1000);

/// The action for a due job: skip it, settle it in this transaction, or start a leased run, which reserves the job
/// and works on it outside any transaction.
pub(super) enum JobAction<Finding> {
    Skip,
    Apply(Finding),
    Lease,
}

/// The handler that a worker applies to its due jobs.
pub(super) trait JobHandler: Send + Sync + 'static {
    /// What `plan` or `run_leased` found out about one job, for `apply` to store.
    type Finding: Send + Sync;

    /// Returns the cutoff: jobs that are due by this time are handled.
    fn cutoff(&self, worker: &WorkerContext) -> Time {
        // A dry run does not make waiting retries due first, so its cutoff must include them.
        if worker.options.dry_run { MAX_DUE_TIME } else { worker.due_until() }
    }

    /// Whether each job needs a leased run of its own.
    fn is_slow(&self, _app: &App) -> bool {
        false
    }

    /// Returns one action for each job. The jobs are locked.
    fn plan(
        &self,
        transaction: &mut JobTransaction<'_>,
        jobs: &mut [Job],
    ) -> impl Future<Output = Result<Vec<JobAction<Self::Finding>>>> + Send;

    /// Does the work of a leased run, outside any transaction. Returns one finding for each job, with the error that
    /// left it incomplete, if any.
    fn run_leased(
        &self,
        _worker: &WorkerContext,
        _app: &App,
        _jobs: &[Job],
    ) -> impl Future<Output = Result<Vec<(Self::Finding, Option<WorkerError>)>>> + Send {
        async { Ok(Vec::new()) }
    }

    /// Applies the findings to the jobs. The jobs are locked, and the caller stores them afterwards.
    fn apply(
        &self,
        transaction: &mut JobTransaction<'_>,
        jobs: &mut [Job],
        findings: &[&Self::Finding],
    ) -> impl Future<Output = Result<()>> + Send;

    /// Does, in the same transaction, what other workers could do at once with the jobs that `apply` has changed.
    fn follow_up(
        &self,
        _transaction: &mut JobTransaction<'_>,
        _jobs: &mut Vec<Job>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// The outputs of a transaction's jobs.
pub(super) struct JobOutputs {
    pub(super) stored: HashMap<OutputKey, StoredOutput>,
    /// The jobs whose answers a stage has yet to take.
    pub(super) awaited: HashSet<JobId>,
}

/// One transaction on the jobs of one app.
pub(super) struct JobTransaction<'a> {
    pub(super) worker: &'a WorkerContext,
    pub(super) app: &'a App,
    pub(super) session: Session,
    pub(super) now: Time,
    /// Counts that are added to the worker's totals only after the commit.
    pub(super) counts: Vec<(&'static str, usize)>,
    /// The workers and jobs that were settled at once. Each may still have a failure from an earlier leased run.
    settled: Vec<(WorkerKind, i64)>,
    outputs: Option<Arc<JobOutputs>>,
}

impl<'a> JobTransaction<'a> {
    pub(super) async fn begin(worker: &'a WorkerContext, app: &'a App) -> Result<JobTransaction<'a>> {
        let session = worker.project.database.write().await?;
        Ok(JobTransaction {
            worker,
            app,
            session,
            now: muster_project::now(),
            counts: Vec::new(),
            settled: Vec::new(),
            outputs: None,
        })
    }

    /// Returns the outputs as they were when the jobs were locked. The first call must name all jobs that later ones do.
    pub(super) async fn outputs(&mut self, jobs: &[Job]) -> Result<Arc<JobOutputs>> {
        if let Some(known) = &self.outputs {
            return Ok(known.clone());
        }
        let (stored, awaited) = self.session.outputs_for_deleter(jobs).await?;
        Ok(self.outputs.insert(Arc::new(JobOutputs { stored, awaited })).clone())
    }

    /// Plans the jobs as the worker `kind`, and applies what needs no leased run.
    pub(super) async fn settle<H: JobHandler>(
        &mut self,
        handler: &H,
        kind: WorkerKind,
        mut jobs: Vec<Job>,
    ) -> Result<PlannedJobs> {
        let actions = handler.plan(self, &mut jobs).await?;
        let mut planned = PlannedJobs::default();
        let mut findings = Vec::new();
        for (job, action) in jobs.into_iter().zip(&actions) {
            match action {
                JobAction::Skip => planned.skipped.push(job),
                JobAction::Lease => planned.to_lease.push(job),
                JobAction::Apply(finding) => {
                    self.settled.push((kind, job.id.0));
                    planned.applied.push(job);
                    findings.push(finding);
                }
            }
        }
        if !findings.is_empty() {
            handler.apply(self, &mut planned.applied, &findings).await?;
        }
        Ok(planned)
    }

    /// Stands in for the worker `kind` if this server runs it, on the jobs that are due for it. Those that need a leased
    /// run stay due.
    pub(super) async fn stand_in<H: JobHandler>(
        &mut self,
        handler: &H,
        kind: WorkerKind,
        jobs: &mut Vec<Job>,
    ) -> Result<()> {
        if !self.worker.options.served_with.contains(&kind) {
            return Ok(());
        }
        let now = self.now;
        let due = Vec::from_iter(jobs.extract_if(.., |job| is_due(kind, job, now)));
        if !due.is_empty() {
            let PlannedJobs { applied, mut to_lease, skipped } = self.settle(handler, kind, due).await?;
            to_lease.iter_mut().for_each(|job| postpone(kind, job, now));
            jobs.extend(applied.into_iter().chain(to_lease).chain(skipped));
        }
        Ok(())
    }

    pub(super) async fn commit(mut self, jobs: &[Job]) -> Result<()> {
        self.session.clear_failures(&self.settled).await?;
        self.session.store_jobs(jobs, &self.worker.project.config(), muster_project::now()).await?;
        self.worker.commit(self.session).await?;
        self.counts.iter().for_each(|&(kind, count)| self.worker.count(kind, count));
        self.worker.wakeups.notify_for(jobs.iter());
        Ok(())
    }
}

/// Jobs by the action that was planned for them.
#[derive(Default)]
pub(super) struct PlannedJobs {
    pub(super) applied: Vec<Job>,
    pub(super) to_lease: Vec<Job>,
    pub(super) skipped: Vec<Job>,
}

pub(super) fn is_due(worker: WorkerKind, job: &mut Job, until: Time) -> bool {
    due_time(worker, job).is_none_or(|due| due.is_some_and(|due| due <= until))
}

/// Returns the job's due-time field for `worker`, or `None` if that worker never leases jobs.
pub(super) fn due_time(worker: WorkerKind, job: &mut Job) -> Option<&mut Option<Time>> {
    match worker {
        WorkerKind::Validate => Some(&mut job.progress.validate_at),
        WorkerKind::Assimilate => Some(&mut job.progress.assimilate_at),
        WorkerKind::DeleteFiles => Some(&mut job.retention.delete_at),
        _ => None,
    }
}

pub(super) fn postpone(worker: WorkerKind, job: &mut Job, until: Time) {
    if let Some(due) = due_time(worker, job) {
        *due = Some(until);
    }
}

/// Splits a failed `part` of `ids`, or returns the error of a job that failed alone. Fails if the error is of a kind
/// that a single job cannot cause.
pub(super) fn isolate_failure(
    bisect: &mut Bisect,
    ids: &[JobId],
    part: Range<usize>,
    error: ProjectError,
) -> Result<Option<ProjectError>> {
    match (error.outage(), &ids[part.clone()]) {
        (Some(Outage::Statement), [id]) => Ok(Some(error.context(format!("at workunit {id}")))),
        (Some(Outage::Statement), [_, _, ..]) => {
            bisect.split(part);
            Ok(None)
        }
        _ => Err(error),
    }
}
