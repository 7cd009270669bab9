//! Stores the failure of a whole worker for `status` to show, until the worker next succeeds.

use super::shift::Shift;
use super::troubles::{self, Subject};
use muster_db::{Error, Result};
use muster_project::scripts::setback::Setback;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The subject id for a failure of the whole worker. No job, app or message has this id.
const WHOLE_WORKER: i64 = 0;
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

/// The earliest time at which a successful step may clear the worker's stored failure.
pub(super) struct NextLook(Mutex<Instant>);

impl NextLook {
    pub(super) fn now() -> NextLook {
        NextLook(Instant::now().into())
    }

    fn time(&self) -> MutexGuard<'_, Instant> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn put_off(&self, by: Duration) {
        let mut time = self.time();
        *time = (*time).max(Instant::now() + by + BETWEEN_LOOKS);
    }
}

/// Logs and stores the failure of a worker in `serve`. The failed work is retried within `retry_within`. Successes before
/// then do not clear the failure, because they do not show that it is fixed.
pub(super) async fn log_failure(worker: &Shift, error: &anyhow::Error, retry_within: Duration) {
    tracing::error!("{} failed and will be tried again: {error:#}", worker.worker);
    worker.next_look.put_off(retry_within);
    note_failure(worker, error).await;
}

pub(super) async fn note_failure(worker: &Shift, error: &anyhow::Error) {
    // If the database is unavailable, storing the failure would wait just as long and also fail.
    if !matches!(error.downcast_ref(), Some(Error::Unavailable(_))) {
        note(worker, Some(Setback::passing(error, error.root_cause()))).await;
    }
}

/// Clears the worker's stored failure. This seldom queries the database, so it can be called after every step.
pub(super) async fn note_success(worker: &Shift) {
    let is_time = Instant::now() >= *worker.next_look.time();
    if is_time {
        worker.next_look.put_off(Duration::ZERO);
        note(worker, None).await;
    }
}

async fn note(worker: &Shift, error: Option<Setback>) {
    // A run with custom export options says nothing about the project's regular export.
    if worker.orders.dump == Default::default()
        && !worker.stop.is_cancelled()
        && let Err(error) = store(worker, error).await
    {
        tracing::debug!("cannot store the status of {}: {error}", worker.worker);
    }
}

async fn store(worker: &Shift, error: Option<Setback>) -> Result<()> {
    let database = &worker.project.database;
    if error.is_none() && database.poll().await?.troubles_of(worker.worker, &[WHOLE_WORKER]).await?.is_empty() {
        return Ok(());
    }
    let mut session = database.write().await?;
    let subject = Subject { id: WHOLE_WORKER, name: String::new(), app: None };
    troubles::note(&mut session, worker.worker, vec![(subject, error)], muster_project::now()).await?;
    worker.commit(session).await
}
