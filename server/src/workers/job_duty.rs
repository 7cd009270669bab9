//! What a worker on jobs must say for itself, and the transaction in which it says it.

use super::shift::Shift;
use crate::setback::Setback;
use anyhow::Result;
use muster_db::{OutputKey, Session, StoredOutput, Worker};
use muster_protocol::{JobId, Time};
use muster_scheduler::App;
use muster_validator::Job;
use std::collections::{HashMap, HashSet};

/// As a horizon, it takes in all but what is set aside.
pub(super) const EVER: Time = Time(Time::NEVER.0 - 1000);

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
        if shift.orders.dry_run { EVER } else { shift.due_until() }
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
    pub(super) async fn begin(shift: &'a Shift, app: &'a App) -> Result<Step<'a>> {
        let session = shift.project.database.write().await?;
        Ok(Step { shift, app, session, now: crate::now(), counts: Vec::new() })
    }

    pub(super) async fn commit(mut self, jobs: &[Job]) -> Result<()> {
        self.session.store_jobs(jobs, &self.shift.project.config(), crate::now()).await?;
        self.shift.commit(self.session).await?;
        self.counts.iter().for_each(|&(thing, more)| self.shift.count(thing, more));
        self.shift.bells.ring_for(jobs.iter());
        Ok(())
    }
}

/// `None` for a worker that never leases.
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

/// Those with an output that only an errand can reach.
pub(super) fn jobs_in_store(outputs: &HashMap<OutputKey, StoredOutput>) -> HashSet<JobId> {
    outputs.iter().filter(|(_, output)| !output.is_inline()).map(|((instance, _), _)| instance.job).collect()
}
