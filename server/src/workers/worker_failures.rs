//! Stores the failure of a whole worker for `status` to show, until the worker next succeeds.

use super::context::WorkerContext;
use super::failures::{self, Subject};
use muster_db::Result;
use muster_project::error::{Outage, ProjectError};
use muster_project::scripts::worker_error::WorkerError;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The subject id for a failure of the whole worker. No job, app or message has this id.
const WHOLE_WORKER_ID: i64 = 0;
const CLEAR_INTERVAL: Duration = Duration::from_secs(2);

/// The earliest time at which a successful step may clear the worker's stored failure.
pub(super) struct NextClearTime(Mutex<Instant>);

impl NextClearTime {
    pub(super) fn now() -> NextClearTime {
        NextClearTime(Instant::now().into())
    }

    fn time(&self) -> MutexGuard<'_, Instant> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn postpone(&self, by: Duration) {
        let mut time = self.time();
        *time = (*time).max(Instant::now() + by + CLEAR_INTERVAL);
    }
}

/// Logs and stores the failure of a worker in `serve`. The failed work is retried within `retry_within`. Successes before
/// then do not clear the failure, because they do not show that it is fixed.
pub(super) async fn log_failure(worker: &WorkerContext, error: &ProjectError, retry_within: Duration) {
    tracing::error!(worker = %worker.kind, error = %format_args!("{error:#}"), "a worker failed and will try again");
    worker.next_clear_time.postpone(retry_within);
    record_failure(worker, error).await;
}

pub(super) async fn record_failure(worker: &WorkerContext, error: &ProjectError) {
    // If the database is unavailable, storing the failure would wait just as long and also fail.
    if error.outage() != Some(Outage::Database) {
        record(worker, Some(WorkerError::transient(error, error.root_cause()))).await;
    }
}

/// Clears the worker's stored failure. This seldom queries the database, so it can be called after every step.
pub(super) async fn record_success(worker: &WorkerContext) {
    let is_time = Instant::now() >= *worker.next_clear_time.time();
    if is_time {
        worker.next_clear_time.postpone(Duration::ZERO);
        record(worker, None).await;
    }
}

async fn record(worker: &WorkerContext, error: Option<WorkerError>) {
    // A run with custom export options says nothing about the project's regular export.
    if worker.options.dump == Default::default()
        && !worker.stop.is_cancelled()
        && let Err(error) = store(worker, error).await
    {
        tracing::debug!(worker = %worker.kind, %error, "cannot store a worker's status");
    }
}

async fn store(worker: &WorkerContext, error: Option<WorkerError>) -> Result<()> {
    let database = &worker.project.database;
    if error.is_none() && database.poll().await?.failures_of(worker.kind, &[WHOLE_WORKER_ID]).await?.is_empty() {
        return Ok(());
    }
    let mut session = database.write().await?;
    let subject = Subject { id: WHOLE_WORKER_ID, name: String::new(), app: None };
    failures::record(&mut session, worker.kind, vec![(subject, error)], muster_project::now()).await?;
    worker.commit(session).await
}
