//! A leased run on jobs: it works outside any transaction, and then stores its findings in a new one.

use super::context::WorkerContext;
use super::failures::{self, Subject};
use super::job_handler::{JobHandler, JobTransaction, due_time, isolate_failure, postpone};
use super::main_loop::hold_lease;
use crate::rounds::bisect::Bisect;
use muster_model::App;
use muster_project::error::Result;
use muster_project::scripts::worker_error::WorkerError;
use muster_project::transactions::retry_on_conflict;
use muster_protocol::{JobId, Time};
use muster_validator::Job;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The jobs that a single pass is working on or could not finish. The pass skips them if it meets them again.
#[derive(Default)]
pub(super) struct TriedJobs(Mutex<HashSet<JobId>>);

impl TriedJobs {
    pub(super) fn untried(&self, mut ids: Vec<JobId>) -> Vec<JobId> {
        let tried = self.ids();
        ids.retain(|id| !tried.contains(id));
        ids
    }

    fn ids(&self) -> MutexGuard<'_, HashSet<JobId>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One leased run of the handler `D` on jobs of one app.
pub(super) struct LeasedRun<D> {
    pub(super) handler: Arc<D>,
    pub(super) worker: Arc<WorkerContext>,
    pub(super) app: Arc<App>,
    pub(super) tried: Arc<TriedJobs>,
}

impl<D: JobHandler> LeasedRun<D> {
    pub(super) async fn run(self, jobs: Vec<Job>, lease: Time) -> Result<()> {
        let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
        let subjects: Vec<_> = ids.iter().map(|id| id.0).collect();
        if self.worker.is_one_pass() {
            self.tried.ids().extend(&ids);
        }
        let work = self.handler.run_leased(&self.worker, &self.app, &jobs);
        let Some((found, _)) = hold_lease(&self.worker, &subjects, lease, work).await? else { return Ok(()) };
        let found: HashMap<_, _> = ids.iter().copied().zip(found?).collect();
        let mut bisect = Bisect::new(ids.len());
        let mut job_error = None;
        while let Some(part) = bisect.next_part() {
            if let Err(error) = retry_on_conflict(|| self.store_findings(&ids[part.clone()], &found)).await {
                job_error = job_error.or(isolate_failure(&mut bisect, &ids, part, error)?);
            }
        }
        job_error.map_or(Ok(()), Err)?;
        for id in ids.iter().filter(|id| found[id].1.is_none()) {
            self.tried.ids().remove(id);
        }
        self.worker.observer.advance(ids.len() as u64);
        Ok(())
    }

    async fn store_findings(
        &self,
        ids: &[JobId],
        found: &HashMap<JobId, (D::Finding, Option<WorkerError>)>,
    ) -> Result<()> {
        let worker = &*self.worker;
        let mut transaction = JobTransaction::begin(&self.worker, &self.app).await?;
        let mut jobs = transaction.session.lock_jobs(ids).await?;
        let findings: Vec<_> = jobs.iter().map(|job| &found[&job.id].0).collect();
        self.handler.apply(&mut transaction, &mut jobs, &findings).await?;
        let outcome = |job: &mut Job| {
            let still_due = due_time(worker.kind, job).is_some_and(|due| due.is_some());
            let subject = Subject { id: job.id.0, name: job.name.clone(), app: Some(job.app) };
            (subject, found[&job.id].1.clone().filter(|_| still_due))
        };
        let outcomes: Vec<_> = jobs.iter_mut().map(outcome).collect();
        let stored_failures =
            failures::record(&mut transaction.session, worker.kind, outcomes, transaction.now).await?;
        for job in &mut jobs {
            if let Some(failure) = stored_failures.iter().find(|failure| failure.subject_id == job.id.0) {
                postpone(worker.kind, job, failure.retry_at);
            }
        }
        self.handler.follow_up(&mut transaction, &mut jobs).await?;
        transaction.counts.push(("waiting", stored_failures.len()));
        transaction.commit(&jobs).await?;
        worker.observer.report_failures(&stored_failures);
        Ok(())
    }
}
