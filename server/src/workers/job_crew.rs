//! Finds the jobs that are due for a worker, finishes what it can at once, and starts leased runs for the rest.

use super::backups::await_backups;
use super::errands::{Duty, Errands, Found, LEASE};
use super::halves::Halves;
use super::job_duty::{Course, JobDuty, Step, due_time, postpone};
use super::job_errand::{JobErrand, Tried};
use super::shift::Shift;
use crate::distinct;
use anyhow::Result;
use muster_db::{Stretch, Worker};
use muster_protocol::{AppId, JobId, Time};
use muster_scheduler::App;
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
    async fn step(&mut self, shift: &Arc<Shift>, errands: &mut Errands) -> Result<Found> {
        let mut outcome = anyhow::Ok(Found::Nothing);
        for app in shift.apps().await? {
            if app.handling.held.is_some() && shift.worker != Worker::Transition {
                continue;
            }
            // One app's failure does not cost the others their turn.
            let found = self.step_for(shift, &app, errands).await;
            outcome = outcome.and_then(|earlier| Ok(earlier.max(found?)));
        }
        let found = outcome?;
        let is_last = errands.are_over();
        self.fault.take_if(|_| !shift.is_one_pass() || (found == Found::Nothing && is_last)).map_or(Ok(found), Err)
    }
}

impl<D: JobDuty> JobCrew<D> {
    pub(super) fn new(duty: D) -> JobCrew<D> {
        JobCrew { duty: duty.into(), cursors: HashMap::new(), taken: 0, tried: Arc::default(), fault: None }
    }

    async fn step_for(&mut self, shift: &Arc<Shift>, app: &Arc<App>, errands: &mut Errands) -> Result<Found> {
        let is_slow = self.duty.is_slow(app);
        let running = errands.running_for(&app.name);
        let room = match is_slow {
            true => errands.room_for(&app.name, app.handling.script_jobs as usize),
            false => JOBS_PER_STEP * usize::from(running < LIGHT_ERRANDS),
        };
        let limit = shift.orders.most.map_or(room, |most| room.min(most.saturating_sub(self.taken) as usize));
        if limit == 0 {
            return Ok(Found::Nothing);
        }
        let until = self.duty.horizon(shift);
        let filter = &shift.orders.filter;
        let mut session = shift.project.database.poll().await?;
        if shift.is_one_pass() && !self.cursors.contains_key(&app.id) {
            shift.observer.expect(session.count_due_jobs(shift.worker, app.id, filter, until).await?);
        }
        let after = *self.cursors.entry(app.id).or_insert(Stretch::START);
        let due = session.due_jobs(shift.worker, app.id, filter, Stretch { after, until, limit }).await?;
        drop(session);
        let Some(&(last_time, last)) = due.last() else {
            let starts_over = !shift.is_one_pass() && self.cursors.remove(&app.id) != Some(Stretch::START);
            return Ok(if starts_over { Found::Some } else { Found::Nothing });
        };
        // Purge waits for backups, which would otherwise contain the jobs twice and perhaps half an archive record.
        if shift.worker == Worker::Purge && !await_backups(shift).await? {
            return Ok(Found::Nothing);
        }
        let ids = self.tried.others_among(distinct(due.iter().map(|it| it.1)));
        let mut halves = Halves::of(&ids);
        let mut in_errands = 0;
        while let Some(part) = halves.next_part() {
            match self.take_up(shift, app, part, until).await {
                Ok((leased, lease)) => {
                    in_errands += leased.len();
                    self.start_errands(shift, app, errands, &leased, lease);
                }
                Err(why) => halves.failed(part, why)?,
            }
        }
        self.fault = self.fault.take().or(halves.fault());
        shift.observer.advance((due.len() - in_errands) as u64);
        let goes_on = shift.is_one_pass() || due.len() == limit;
        self.cursors.insert(app.id, if goes_on { (last_time, last.0) } else { Stretch::START });
        Ok(if due.len() == limit { Found::Plenty } else { Found::Some })
    }

    fn start_errands(&self, shift: &Arc<Shift>, app: &Arc<App>, errands: &mut Errands, leased: &[Job], lease: Time) {
        for jobs in leased.chunks(if self.duty.is_slow(app) { 1 } else { JOBS_PER_STEP }) {
            let errand = JobErrand {
                duty: self.duty.clone(),
                shift: shift.clone(),
                app: app.clone(),
                tried: self.tried.clone(),
            };
            errands.start(&app.name, errand.run(jobs.to_vec(), lease));
        }
    }

    /// Handles the jobs in one transaction. Returns the jobs that need a leased run, and when their lease ends.
    async fn take_up(&mut self, shift: &Shift, app: &App, ids: &[JobId], until: Time) -> Result<(Vec<Job>, Time)> {
        let mut step = Step::begin(shift, app).await?;
        let mut jobs = step.session.lock_free_jobs(ids).await?;
        // Another worker may have handled some of the jobs since they were found.
        jobs.retain_mut(|job| due_time(shift.worker, job).is_none_or(|due| due.is_some_and(|due| due <= until)));
        let courses = self.duty.plan(&mut step, &mut jobs).await?;
        let lease = step.now + LEASE;
        let mut settled = Vec::new();
        let mut findings = Vec::new();
        let mut leased = Vec::new();
        let mut skipped = Vec::new();
        for (mut job, course) in jobs.into_iter().zip(&courses) {
            match course {
                Course::Skip => skipped.push(job),
                Course::Settle(finding) => {
                    settled.push(job);
                    findings.push(finding);
                }
                Course::Errand => {
                    postpone(shift.worker, &mut job, lease);
                    leased.push(job);
                }
            }
        }
        if !settled.is_empty() {
            self.duty.settle(&mut step, &mut settled, &findings).await?;
            // A job that is settled here may still have a stored failure from an earlier leased run.
            let subjects: Vec<_> = settled.iter().map(|job| job.id.0).collect();
            step.session.replace_troubles(shift.worker, &subjects, &[]).await?;
        }
        let taken = settled.len() + leased.len();
        settled.extend(leased.iter().cloned().chain(skipped));
        step.commit(&settled).await?;
        self.taken += taken as u64;
        Ok((leased, lease))
    }
}
