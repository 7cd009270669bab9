//! Finds the jobs that are due for a worker, finishes what it can at once, and starts leased runs for the rest.

use super::backups::await_backups;
use super::errands::{Duty, Errands, Found, LEASE};
use super::job_duty::{Course, JobDuty, Step, due_time, postpone};
use super::job_errand::{JobErrand, Tried};
use super::shift::Shift;
use crate::rounds::halves::Halves;
use anyhow::Result;
use muster_db::{Stretch, Worker};
use muster_model::App;
use muster_project::distinct;
use muster_protocol::{AppId, JobId, Time};
use muster_validator::Job;
use std::collections::HashMap;
use std::sync::Arc;

const JOBS_PER_STEP: usize = 256;
/// The limit, for each app, on concurrent leased runs that only read or remove files.
const LIGHT_ERRANDS: usize = 2;

/// Polls for due jobs and passes them to the handler `D`.
pub(super) struct JobCrew<D> {
    duty: Arc<D>,
    cursors: HashMap<AppId, (Time, i64)>,
    taken: u64,
    tried: Arc<Tried>,
    /// The error of a job that failed alone. A single pass returns it once all the other jobs are done.
    fault: Option<anyhow::Error>,
}

impl<D: JobDuty> Duty for JobCrew<D> {
    async fn step(&mut self, worker: &Arc<Shift>, runs: &mut Errands) -> Result<Found> {
        let mut outcome = anyhow::Ok(Found::Nothing);
        for app in worker.apps().await? {
            if app.handling.held.is_some() && worker.worker != Worker::Transition {
                continue;
            }
            // One app's failure does not cost the others their turn.
            let found = self.step_for(worker, &app, runs).await;
            outcome = outcome.and_then(|earlier| Ok(earlier.max(found?)));
        }
        let found = outcome?;
        let is_last = runs.are_over();
        self.fault.take_if(|_| !worker.is_one_pass() || (found == Found::Nothing && is_last)).map_or(Ok(found), Err)
    }
}

impl<D: JobDuty> JobCrew<D> {
    pub(super) fn new(handler: D) -> JobCrew<D> {
        JobCrew { duty: handler.into(), cursors: HashMap::new(), taken: 0, tried: Arc::default(), fault: None }
    }

    async fn step_for(&mut self, worker: &Arc<Shift>, app: &Arc<App>, runs: &mut Errands) -> Result<Found> {
        let is_slow = self.duty.is_slow(app);
        let running = runs.running_for(&app.name);
        let free_slots = match is_slow {
            true => runs.room_for(&app.name, app.handling.script_jobs as usize),
            false => JOBS_PER_STEP * usize::from(running < LIGHT_ERRANDS),
        };
        let limit = worker
            .orders
            .most
            .map_or(free_slots, |max_jobs| free_slots.min(max_jobs.saturating_sub(self.taken) as usize));
        if limit == 0 {
            return Ok(Found::Nothing);
        }
        let until = self.duty.horizon(worker);
        let filter = &worker.orders.filter;
        let mut session = worker.project.database.poll().await?;
        if worker.is_one_pass() && !self.cursors.contains_key(&app.id) {
            worker.observer.expect(session.count_due_jobs(worker.worker, app.id, filter, until).await?);
        }
        let after = *self.cursors.entry(app.id).or_insert(Stretch::START);
        let due = session.due_jobs(worker.worker, app.id, filter, Stretch { after, until, limit }).await?;
        drop(session);
        let Some(&(last_time, last)) = due.last() else {
            let starts_over = !worker.is_one_pass() && self.cursors.remove(&app.id) != Some(Stretch::START);
            return Ok(if starts_over { Found::Some } else { Found::Nothing });
        };
        // Purge waits for backups, which would otherwise contain the jobs twice and perhaps half an archive record.
        if worker.worker == Worker::Purge && !await_backups(worker).await? {
            return Ok(Found::Nothing);
        }
        let ids = self.tried.others_among(distinct(due.iter().map(|&(_, id)| id)));
        let mut bisect = Halves::of(&ids);
        let mut leased_count = 0;
        while let Some(part) = bisect.next_part() {
            match self.take_up(worker, app, part, until).await {
                Ok((leased, lease)) => {
                    leased_count += leased.len();
                    self.start_errands(worker, app, runs, &leased, lease);
                }
                Err(error) => bisect.failed(part, error)?,
            }
        }
        self.fault = self.fault.take().or(bisect.fault());
        worker.observer.advance((due.len() - leased_count) as u64);
        let continues = worker.is_one_pass() || due.len() == limit;
        self.cursors.insert(app.id, if continues { (last_time, last.0) } else { Stretch::START });
        Ok(if due.len() == limit { Found::Plenty } else { Found::Some })
    }

    fn start_errands(&self, worker: &Arc<Shift>, app: &Arc<App>, runs: &mut Errands, leased: &[Job], lease: Time) {
        for jobs in leased.chunks(if self.duty.is_slow(app) { 1 } else { JOBS_PER_STEP }) {
            let leased_run = JobErrand {
                duty: self.duty.clone(),
                shift: worker.clone(),
                app: app.clone(),
                tried: self.tried.clone(),
            };
            runs.start(&app.name, leased_run.run(jobs.to_vec(), lease));
        }
    }

    /// Handles the jobs in one transaction. Returns the jobs that need a leased run, and when their lease ends.
    async fn take_up(&mut self, worker: &Shift, app: &App, ids: &[JobId], until: Time) -> Result<(Vec<Job>, Time)> {
        let mut transaction = Step::begin(worker, app).await?;
        let mut jobs = transaction.session.lock_free_jobs(ids).await?;
        // Another worker may have handled some of the jobs since they were found.
        jobs.retain_mut(|job| due_time(worker.worker, job).is_none_or(|due| due.is_some_and(|due| due <= until)));
        let actions = self.duty.plan(&mut transaction, &mut jobs).await?;
        let lease = transaction.now + LEASE;
        let mut applied = Vec::new();
        let mut findings = Vec::new();
        let mut leased = Vec::new();
        let mut skipped = Vec::new();
        for (mut job, action) in jobs.into_iter().zip(&actions) {
            match action {
                Course::Skip => skipped.push(job),
                Course::Settle(finding) => {
                    applied.push(job);
                    findings.push(finding);
                }
                Course::Errand => {
                    postpone(worker.worker, &mut job, lease);
                    leased.push(job);
                }
            }
        }
        if !applied.is_empty() {
            self.duty.settle(&mut transaction, &mut applied, &findings).await?;
            // A job that is settled here may still have a stored failure from an earlier leased run.
            let subjects: Vec<_> = applied.iter().map(|job| job.id.0).collect();
            transaction.session.replace_troubles(worker.worker, &subjects, &[]).await?;
        }
        let taken = applied.len() + leased.len();
        applied.extend(leased.iter().cloned().chain(skipped));
        transaction.commit(&applied).await?;
        self.taken += taken as u64;
        Ok((leased, lease))
    }
}
