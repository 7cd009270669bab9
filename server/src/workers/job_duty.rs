//! What the workers on jobs have in common: find what is due, settle what can be at once, and lease the rest to
//! errands.

use super::backups::await_backups;
use super::errands::{Duty, Errands, Found, LEASE, holding};
use super::shift::Shift;
use super::troubles::{self, Subject};
use crate::scheduling::distinct;
use crate::setback::Setback;
use anyhow::Result;
use muster_db::{Error, NEVER, Session, Stretch, Worker};
use muster_protocol::{AppId, JobId, Time};
use muster_scheduler::App;
use muster_validator::Job;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

const JOBS_PER_STEP: usize = 256;
/// Of errands that only look at or remove files, for each app.
const LIGHT_ERRANDS: usize = 2;

pub(super) enum Course<Finding> {
    Skip,
    Settle(Finding),
    Errand,
}

pub(super) trait JobDuty: Send + Sync + 'static {
    type Finding: Send + Sync;

    /// What is due by this time is taken up.
    fn horizon(&self, shift: &Shift) -> Time {
        // A dry run has not brought forward what waits to be tried again.
        if shift.orders.dry_run { NEVER - Duration::from_secs(1) } else { shift.due_until() }
    }

    /// Whether each job needs an errand of its own.
    fn is_slow(&self, _app: &App) -> bool {
        false
    }

    /// One course for each of the jobs, which are locked.
    fn plan(
        &self,
        step: &mut Step<'_>,
        jobs: &mut [Job],
    ) -> impl Future<Output = Result<Vec<Course<Self::Finding>>>> + Send;

    /// The errand. One finding for each job, with what kept it from being complete.
    fn look(
        &self,
        _shift: &Shift,
        _app: &App,
        _jobs: &[Job],
    ) -> impl Future<Output = Result<Vec<(Self::Finding, Option<Setback>)>>> + Send {
        async { Ok(Vec::new()) }
    }

    /// Changes the jobs, which are locked and are stored afterwards.
    fn settle(
        &self,
        step: &mut Step<'_>,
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
    /// Counts only once it is committed.
    pub(super) counts: Vec<(&'static str, usize)>,
}

impl<'a> Step<'a> {
    async fn begin(shift: &'a Shift, app: &'a App) -> Result<Step<'a>> {
        let session = shift.project.database.write().await?;
        Ok(Step { shift, app, session, now: crate::now(), counts: Vec::new() })
    }

    async fn commit(mut self, jobs: &[Job]) -> Result<()> {
        self.session.store_jobs(jobs, &self.shift.project.config(), crate::now()).await?;
        self.shift.commit(self.session).await?;
        self.counts.iter().for_each(|&(thing, more)| self.shift.count(thing, more));
        self.shift.bells.ring_for(jobs.iter());
        Ok(())
    }
}

pub(super) struct JobCrew<D> {
    duty: Arc<D>,
    cursors: HashMap<AppId, (Time, i64)>,
    taken: u64,
    /// A pass may come upon these again, further on.
    tried: Arc<Mutex<HashSet<JobId>>>,
}

impl<D: JobDuty> Duty for JobCrew<D> {
    async fn step(&mut self, shift: &Arc<Shift>, errands: &mut Errands) -> Result<Found> {
        let mut outcome = Ok(Found::Nothing);
        for app in shift.apps().await? {
            if app.handling.held.is_some() && shift.worker != Worker::Transition {
                continue;
            }
            // One app's failure does not cost the others their turn.
            let found = self.step_for(shift, &app, errands).await;
            outcome = outcome.and_then(|earlier| Ok(earlier.max(found?)));
        }
        outcome
    }
}

impl<D: JobDuty> JobCrew<D> {
    pub(super) fn new(duty: D) -> JobCrew<D> {
        JobCrew { duty: duty.into(), cursors: HashMap::new(), taken: 0, tried: Arc::default() }
    }

    async fn step_for(&mut self, shift: &Arc<Shift>, app: &Arc<App>, errands: &mut Errands) -> Result<Found> {
        let (is_slow, running) = (self.duty.is_slow(app), errands.running_for(&app.name));
        let room = match is_slow {
            true => errands.room_for(&app.name, app.handling.script_jobs as usize),
            false => JOBS_PER_STEP * usize::from(running < LIGHT_ERRANDS),
        };
        let limit = shift.orders.most.map_or(room, |most| room.min(most.saturating_sub(self.taken) as usize));
        if limit == 0 {
            return Ok(Found::Nothing);
        }
        let (until, filter) = (self.duty.horizon(shift), &shift.orders.filter);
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
        // A backup would hold the jobs twice, and perhaps half of an archive's record.
        if shift.worker == Worker::Purge && !await_backups(shift).await? {
            return Ok(Found::Nothing);
        }
        let ids = {
            let tried = self.tried.lock().unwrap_or_else(PoisonError::into_inner);
            distinct(due.iter().map(|it| it.1).filter(|id| !tried.contains(id)))
        };
        let (leased, lease) = self.take_up(shift, app, &ids, until).await?;
        shift.observer.advance((due.len() - leased.len()) as u64);
        for jobs in leased.chunks(if is_slow { 1 } else { JOBS_PER_STEP }) {
            let errand =
                Errand { duty: self.duty.clone(), shift: shift.clone(), app: app.clone(), tried: self.tried.clone() };
            errands.start(&app.name, errand.run(jobs.to_vec(), lease));
        }
        let goes_on = shift.is_one_pass() || due.len() == limit;
        self.cursors.insert(app.id, if goes_on { (last_time, last.0) } else { Stretch::START });
        Ok(if due.len() == limit { Found::Plenty } else { Found::Some })
    }

    /// Returns the jobs that are left to errands, and when their lease ends.
    async fn take_up(&mut self, shift: &Shift, app: &App, ids: &[JobId], until: Time) -> Result<(Vec<Job>, Time)> {
        let mut step = Step::begin(shift, app).await?;
        let mut jobs = step.session.lock_free_jobs(ids).await?;
        // Another worker may have got there since they were found.
        jobs.retain_mut(|job| due_time(shift.worker, job).is_none_or(|due| due.is_some_and(|due| due <= until)));
        let (courses, lease) = (self.duty.plan(&mut step, &mut jobs).await?, step.now + LEASE);
        let (mut settled, mut findings, mut leased, mut skipped) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (mut job, course) in jobs.into_iter().zip(&courses) {
            match course {
                Course::Skip => skipped.push(job),
                Course::Settle(finding) => _ = (settled.push(job), findings.push(finding)),
                Course::Errand => {
                    _ = (due_time(shift.worker, &mut job).map(|due| due.replace(lease)), leased.push(job))
                }
            }
        }
        if !settled.is_empty() {
            self.duty.settle(&mut step, &mut settled, &findings).await?;
        }
        let taken = settled.len() + leased.len();
        settled.extend(leased.iter().cloned().chain(skipped));
        step.commit(&settled).await?;
        self.taken += taken as u64;
        Ok((leased, lease))
    }
}

struct Errand<D> {
    duty: Arc<D>,
    shift: Arc<Shift>,
    app: Arc<App>,
    tried: Arc<Mutex<HashSet<JobId>>>,
}

impl<D: JobDuty> Errand<D> {
    async fn run(self, jobs: Vec<Job>, lease: Time) -> Result<()> {
        let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
        let subjects: Vec<_> = ids.iter().map(|id| id.0).collect();
        self.mark_tried(&ids, true);
        let looking = self.duty.look(&self.shift, &self.app, &jobs);
        let Some((found, _)) = holding(&self.shift, &subjects, lease, looking).await? else { return Ok(()) };
        let found: HashMap<_, _> = ids.iter().copied().zip(found?).collect();
        loop {
            match self.conclude(&ids, &found).await {
                Err(why) if matches!(why.downcast_ref(), Some(Error::Conflict(_))) => {}
                outcome => break outcome?,
            }
        }
        self.mark_tried(&ids.iter().copied().filter(|id| found[id].1.is_none()).collect::<Vec<_>>(), false);
        self.shift.observer.advance(ids.len() as u64);
        Ok(())
    }

    fn mark_tried(&self, ids: &[JobId], is_tried: bool) {
        let mut tried = self.tried.lock().unwrap_or_else(PoisonError::into_inner);
        for id in ids.iter().filter(|_| self.shift.is_one_pass()) {
            _ = if is_tried { tried.insert(*id) } else { tried.remove(id) };
        }
    }

    async fn conclude(&self, ids: &[JobId], found: &HashMap<JobId, (D::Finding, Option<Setback>)>) -> Result<()> {
        let (shift, mut step) = (&*self.shift, Step::begin(&self.shift, &self.app).await?);
        let mut jobs = step.session.lock_jobs(ids).await?;
        let findings: Vec<_> = jobs.iter().map(|job| &found[&job.id].0).collect();
        self.duty.settle(&mut step, &mut jobs, &findings).await?;
        let outcome = |job: &mut Job| {
            let still_due = due_time(shift.worker, job).is_some_and(|due| due.is_some());
            let subject = Subject { id: job.id.0, name: job.name.clone(), app: Some(job.app) };
            (subject, found[&job.id].1.clone().filter(|_| still_due))
        };
        let outcomes: Vec<_> = jobs.iter_mut().map(outcome).collect();
        let troubles = troubles::note(&mut step.session, shift.worker, outcomes, step.now).await?;
        for job in &mut jobs {
            let retry = troubles.iter().find(|it| it.subject_id == job.id.0).map(|it| it.retry_at);
            due_time(shift.worker, job).zip(retry).map(|(due, retry)| due.replace(retry));
        }
        step.counts.push(("waiting", troubles.len()));
        step.commit(&jobs).await?;
        shift.observer.troubled(&troubles);
        Ok(())
    }
}

/// `None` for a worker that never leases.
fn due_time(worker: Worker, job: &mut Job) -> Option<&mut Option<Time>> {
    match worker {
        Worker::Validate => Some(&mut job.progress.validate_at),
        Worker::Assimilate => Some(&mut job.progress.assimilate_at),
        Worker::DeleteFiles => Some(&mut job.keeping.delete_at),
        _ => None,
    }
}
