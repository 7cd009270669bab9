//! Finds the jobs that are due for a worker, finishes what it can at once, and starts leased runs for the rest.

use super::backups::await_backups;
use super::context::WorkerContext;
use super::job_handler::{JobHandler, JobTransaction, PlannedJobs, is_due, isolate_failure, postpone};
use super::leased_run::{LeasedRun, TriedJobs};
use super::main_loop::{LEASE_DURATION, LeasedRuns, WorkFound, WorkerStep};
use crate::rounds::bisect::Bisect;
use muster_db::{DueRange, WorkerKind};
use muster_model::App;
use muster_project::distinct;
use muster_project::error::{ProjectError, Result};
use muster_protocol::{AppId, JobId, Time};
use muster_validator::Job;
use std::collections::HashMap;
use std::sync::Arc;

const JOBS_PER_STEP: usize = 256;
/// The limit, for each app, on concurrent leased runs that only read or remove files.
const MAX_FILE_RUNS_PER_APP: usize = 2;

/// Polls for due jobs and passes them to the handler `D`.
pub(super) struct JobPoller<D> {
    handler: Arc<D>,
    /// For each app, the due time and id of the last job that was read.
    cursors: HashMap<AppId, (Time, i64)>,
    jobs_taken: u64,
    tried: Arc<TriedJobs>,
    /// The error of a job that failed alone. A single pass returns it once all the other jobs are done.
    job_error: Option<ProjectError>,
}

impl<D: JobHandler> WorkerStep for JobPoller<D> {
    async fn step(&mut self, worker: &Arc<WorkerContext>, runs: &mut LeasedRuns) -> Result<WorkFound> {
        let mut outcome = Ok::<_, ProjectError>(WorkFound::Nothing);
        for app in worker.apps().await? {
            if app.processing.held.is_some() && worker.kind != WorkerKind::Transition {
                continue;
            }
            // One app's failure does not cost the others their turn.
            let found = self.step_for(worker, &app, runs).await;
            outcome = outcome.and_then(|earlier| Ok(earlier.max(found?)));
        }
        let found = outcome?;
        let is_finished = found == WorkFound::Nothing && runs.is_empty();
        if worker.is_one_pass() && !is_finished {
            return Ok(found);
        }
        self.job_error.take().map_or(Ok(found), Err)
    }
}

impl<D: JobHandler> JobPoller<D> {
    pub(super) fn new(handler: D) -> JobPoller<D> {
        let handler = Arc::new(handler);
        JobPoller { handler, cursors: HashMap::new(), jobs_taken: 0, tried: Arc::default(), job_error: None }
    }

    async fn step_for(
        &mut self,
        worker: &Arc<WorkerContext>,
        app: &Arc<App>,
        runs: &mut LeasedRuns,
    ) -> Result<WorkFound> {
        let is_slow = self.handler.is_slow(app);
        let running = runs.running_for(&app.name);
        let free_slots = match is_slow {
            true => runs.free_slots(&app.name, app.processing.script_jobs as usize),
            false if running < MAX_FILE_RUNS_PER_APP => JOBS_PER_STEP,
            false => 0,
        };
        let jobs_left = worker.options.max_jobs.unwrap_or(u64::MAX).saturating_sub(self.jobs_taken);
        let limit = jobs_left.min(free_slots as u64) as usize;
        if limit == 0 {
            return Ok(WorkFound::Nothing);
        }
        let until = self.handler.cutoff(worker);
        let filter = &worker.options.filter;
        let mut session = worker.project.database.poll().await?;
        if worker.is_one_pass() && !self.cursors.contains_key(&app.id) {
            worker.observer.add_expected(session.count_due_jobs(worker.kind, app.id, filter, until).await?);
        }
        let after = *self.cursors.entry(app.id).or_insert(DueRange::START);
        let due = session.due_jobs(worker.kind, app.id, filter, DueRange { after, until, limit }).await?;
        drop(session);
        let Some(&(last_time, last)) = due.last() else {
            let starts_over = !worker.is_one_pass() && self.cursors.remove(&app.id) != Some(DueRange::START);
            return Ok(if starts_over { WorkFound::Some } else { WorkFound::Nothing });
        };
        // Purge waits for backups, which would otherwise contain the jobs twice and perhaps half an archive record.
        if worker.kind == WorkerKind::Purge && !await_backups(worker).await? {
            return Ok(WorkFound::Nothing);
        }
        let ids = self.tried.untried(distinct(due.iter().map(|&(_, id)| id)));
        let mut bisect = Bisect::new(ids.len());
        let mut job_error = None;
        let mut leased_count = 0;
        while let Some(part) = bisect.next_part() {
            match self.handle_or_lease(worker, app, &ids[part.clone()], until).await {
                Ok((leased, lease)) => {
                    leased_count += leased.len();
                    self.start_runs(worker, app, runs, &leased, lease);
                }
                Err(error) => job_error = job_error.or(isolate_failure(&mut bisect, &ids, part, error)?),
            }
        }
        self.job_error = self.job_error.take().or(job_error);
        worker.observer.advance((due.len() - leased_count) as u64);
        let continues = worker.is_one_pass() || due.len() == limit;
        self.cursors.insert(app.id, if continues { (last_time, last.0) } else { DueRange::START });
        Ok(if due.len() == limit { WorkFound::LimitReached } else { WorkFound::Some })
    }

    fn start_runs(
        &self,
        worker: &Arc<WorkerContext>,
        app: &Arc<App>,
        runs: &mut LeasedRuns,
        leased: &[Job],
        lease: Time,
    ) {
        for jobs in leased.chunks(if self.handler.is_slow(app) { 1 } else { JOBS_PER_STEP }) {
            let handler = self.handler.clone();
            let leased_run = LeasedRun { handler, worker: worker.clone(), app: app.clone(), tried: self.tried.clone() };
            runs.start(&app.name, leased_run.run(jobs.to_vec(), lease));
        }
    }

    /// Handles the jobs in one transaction. Returns the jobs that need a leased run, and when their lease ends.
    async fn handle_or_lease(
        &mut self,
        worker: &WorkerContext,
        app: &App,
        ids: &[JobId],
        until: Time,
    ) -> Result<(Vec<Job>, Time)> {
        let mut transaction = JobTransaction::begin(worker, app).await?;
        // A single pass never comes back to a job, so it waits for other transactions, its own failed ones included.
        let mut jobs = match worker.is_one_pass() {
            true => transaction.session.lock_jobs(ids).await?,
            false => transaction.session.lock_or_skip_jobs(ids).await?,
        };
        // Another worker may have handled some of the jobs since they were found.
        jobs.retain_mut(|job| is_due(worker.kind, job, until));
        let PlannedJobs { mut applied, to_lease: mut leased, skipped } =
            transaction.settle(&*self.handler, worker.kind, jobs).await?;
        self.handler.follow_up(&mut transaction, &mut applied).await?;
        let lease = transaction.now + LEASE_DURATION;
        leased.iter_mut().for_each(|job| postpone(worker.kind, job, lease));
        let taken = applied.len() + leased.len();
        applied.extend(leased.iter().cloned().chain(skipped));
        transaction.commit(&applied).await?;
        self.jobs_taken += taken as u64;
        Ok((leased, lease))
    }
}
