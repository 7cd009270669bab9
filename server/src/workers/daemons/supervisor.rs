//! Keeps one daemon running, or runs one periodic task whenever it is due.

use super::{POLL_INTERVAL, process};
use crate::workers::context::LogObserver;
use crate::workers::failures::{self, Subject};
use muster_config::Daemon;
use muster_db::WorkerKind;
use muster_project::error::Result;
use muster_project::observer::WorkerObserver;
use muster_project::scripts::worker_error::WorkerError;
use muster_project::{Project, Trigger};
use muster_protocol::Time;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const WORKER: WorkerKind = WorkerKind::RunDaemons;
/// A daemon's stored failure is cleared once it has run for this long.
const STABLE_RUN_TIME: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// The supervisor of one daemon or periodic task.
pub(super) struct DaemonSupervisor {
    pub(super) project: Arc<Project>,
    pub(super) id: i64,
    pub(super) daemon: Daemon,
    pub(super) stop: CancellationToken,
}

impl DaemonSupervisor {
    /// Supervises the daemon. Returns once `stop` is cancelled and the program has ended.
    pub(super) async fn run(self) {
        while !self.stop.is_cancelled() {
            let outcome = match self.daemon.period {
                Some(period) => self.run_once_due(period).await,
                None => self.run_until_it_ends().await,
            };
            if let Err(error) = outcome {
                tracing::error!(worker = %WORKER, daemon = %self.name(), error = %format_args!("{error:#}"), "a worker failed and will try again");
                self.stop.run_until_cancelled(sleep(PAUSE_AFTER_FAILURE)).await;
            }
        }
    }

    async fn run_until_it_ends(&self) -> Result<()> {
        if self.stop.run_until_cancelled(self.project.wait_until_resumed(Trigger::Daemons)).await.is_none() {
            return Ok(());
        }
        let project = self.project.clone();
        let daemon = self.daemon.clone();
        let stop = self.stop.clone();
        // The daemon runs in its own Tokio task, so that waiting for the database cannot delay stopping it.
        let mut running = tokio::spawn(async move {
            let triggered = project.wait_until_stopped(Trigger::Daemons);
            process::run(&project, &daemon, async { _ = stop.run_until_cancelled(triggered).await }).await
        });
        let exit = match timeout(STABLE_RUN_TIME, &mut running).await {
            Ok(exit) => exit,
            Err(_) => {
                // The daemon keeps running even if its stored failure cannot be cleared.
                let _ = self.record_outcome(None, None).await;
                running.await
            }
        };
        // BOINC's daemons exit by themselves when they see the trigger file, which is not a failure.
        let Some(exit) = exit?.filter(|_| !self.project.is_stopped(Trigger::Daemons)) else { return Ok(()) };
        let retry_at = self.record_outcome(Some(exit.error), None).await?;
        let has_failure = true;
        self.wait(retry_at.unwrap_or_default(), has_failure).await.map(drop)
    }

    async fn run_once_due(&self, period: Duration) -> Result<()> {
        let mut session = self.project.database.read().await?;
        let last = session.last_periodic_run(self.id).await?;
        let stored_failures = session.failures_of(WORKER, &[self.id]).await?;
        drop(session);
        if !self.wait(last.map_or(Time(0), |last| last + period), !stored_failures.is_empty()).await? {
            return Ok(());
        }
        let mut session = self.project.database.write().await?;
        let started = muster_project::now();
        session.record_periodic_run(self.id, started).await?;
        session.commit().await?;
        let Some(exit) = process::run(&self.project, &self.daemon, self.stop.cancelled()).await else {
            return Ok(());
        };
        self.record_outcome((!exit.is_success).then_some(exit.error), Some(started + period)).await.map(drop)
    }

    /// Waits until `due`, or until `muster retry` clears the daemon's stored failure. Returns false if stopped first.
    async fn wait(&self, due: Time, has_failure: bool) -> Result<bool> {
        while !self.stop.is_cancelled() {
            let is_due = muster_project::now() >= due
                || (has_failure
                    && self.project.database.poll().await?.failures_of(WORKER, &[self.id]).await?.is_empty());
            if is_due && (self.daemon.always_run || !self.project.is_stopped(Trigger::Daemons)) {
                return Ok(!self.stop.is_cancelled());
            }
            self.stop.run_until_cancelled(sleep(POLL_INTERVAL)).await;
        }
        Ok(false)
    }

    /// Stores the daemon's failure, or clears it if `error` is `None`. After a failure, returns the retry time:
    /// `next` if given, otherwise the end of a growing pause.
    async fn record_outcome(&self, error: Option<WorkerError>, next: Option<Time>) -> Result<Option<Time>> {
        let subject = Subject { id: self.id, name: self.name().into(), app: None };
        let mut session = self.project.database.write().await?;
        let mut stored_failures =
            failures::record(&mut session, WORKER, vec![(subject, error)], muster_project::now()).await?;
        if let Some((failure, next)) = stored_failures.first_mut().zip(next) {
            failure.retry_at = next;
            session.replace_failures(WORKER, &[self.id], &stored_failures).await?;
        }
        session.commit().await?;
        LogObserver.report_failures(&stored_failures);
        Ok(stored_failures.first().map(|failure| failure.retry_at))
    }

    fn name(&self) -> &str {
        self.daemon.invocation().name
    }
}
