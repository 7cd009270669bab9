//! A worker's main loop and its leased runs: work with scripts or files, which happens outside any transaction.
//! A lease moves a subject's due time ahead, so that no other worker takes it meanwhile.

use super::context::WorkerContext;
use super::worker_failures;
use futures::FutureExt;
use muster_db::DueChange;
use muster_project::error::Result;
use muster_protocol::Time;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug_span};

/// The poll interval for work that causes no wakeup, such as a deadline or another process's commit.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// After finding work, a worker pauses this long so that it does not add a commit to every scheduler round.
pub(super) const PAUSE_AFTER_WORK: Duration = Duration::from_millis(150);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// The length of a lease. After it, another worker takes over the work of one that was killed.
pub(super) const LEASE_DURATION: Duration = Duration::from_secs(20);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
/// Work stops this long before its lease would end.
const LEASE_MARGIN: Duration = Duration::from_secs(2);
const SLOW_RUN_THRESHOLD: Duration = Duration::from_secs(2);
const MAX_SLOW_RUNS: usize = 8;
/// How long a leased run may continue after the worker is stopped.
const STOP_GRACE_PERIOD: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WorkFound {
    Nothing,
    Some,
    /// The step reached its limit, so there is probably more work.
    LimitReached,
}

/// One step of a worker, which the worker's main loop calls repeatedly.
pub(super) trait WorkerStep: Send {
    fn step(
        &mut self,
        worker: &Arc<WorkerContext>,
        runs: &mut LeasedRuns,
    ) -> impl Future<Output = Result<WorkFound>> + Send;
}

/// A worker's leased runs in progress. Each app or message variety has its own share, so that one slow script does not
/// hold up the others.
#[derive(Default)]
pub(super) struct LeasedRuns {
    running: JoinSet<Result<()>>,
    /// The app or variety that owns each run, and when the run began.
    started: HashMap<task::Id, (String, Instant)>,
}

impl LeasedRuns {
    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(super) fn running_for(&self, owner: &str) -> usize {
        self.started.values().filter(|(run_owner, _)| run_owner == owner).count()
    }

    /// Returns how many more runs `owner` may start if `concurrency` should be running. Up to `MAX_SLOW_RUNS` slow runs
    /// are not counted, because they may hang.
    pub(super) fn free_slots(&self, owner: &str, concurrency: usize) -> usize {
        let owned = self.started.values().filter(|(run_owner, _)| run_owner == owner);
        let fresh = owned.filter(|(_, began)| began.elapsed() < SLOW_RUN_THRESHOLD).count();
        concurrency.saturating_sub(fresh).min((concurrency + MAX_SLOW_RUNS).saturating_sub(self.running_for(owner)))
    }

    pub(super) fn start(&mut self, owner: &str, run: impl Future<Output = Result<()>> + Send + 'static) {
        self.started.insert(self.running.spawn(run.in_current_span()).id(), (owner.into(), Instant::now()));
    }

    /// Waits for the next run to finish. Returns `None` if none is running.
    async fn next(&mut self) -> Option<Result<()>> {
        let finished = self.running.join_next_with_id().await?;
        let (id, outcome) = finished.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
        self.started.remove(&id);
        Some(outcome)
    }
}

/// Runs the worker's steps until it is stopped or, in a single pass, until no work is left.
pub(super) async fn run(worker: &Arc<WorkerContext>, mut step: impl WorkerStep) -> Result<()> {
    let mut runs = LeasedRuns::default();
    let mut outcome = Ok(());
    while !worker.stop.is_cancelled() {
        let iteration = async {
            while let Some(finished) = runs.next().now_or_never().flatten() {
                finished?;
            }
            let found = step.step(worker, &mut runs).instrument(debug_span!("step")).await?;
            wait_for_work(worker, &mut runs, found).await
        };
        match iteration.await {
            Ok(true) if worker.is_one_pass() => {}
            Ok(true) => worker_failures::record_success(worker).await,
            Ok(false) => break,
            Err(error) if error.is_lost_race() => {}
            Err(error) if worker.is_one_pass() => {
                outcome = Err(error);
                break;
            }
            Err(error) => {
                // The work of a failed leased run is due again only when its lease ends.
                worker_failures::log_failure(worker, &error, LEASE_DURATION).await;
                worker.stop.run_until_cancelled(sleep(PAUSE_AFTER_FAILURE)).await;
            }
        }
    }
    while let Some(finished) = runs.next().await {
        outcome = outcome.and(finished);
    }
    outcome
}

/// Waits until there may be more work. Returns false when a single pass is finished.
async fn wait_for_work(worker: &WorkerContext, runs: &mut LeasedRuns, found: WorkFound) -> Result<bool> {
    match found {
        WorkFound::LimitReached => return Ok(true),
        WorkFound::Some if worker.is_one_pass() => return Ok(true),
        WorkFound::Nothing if worker.is_one_pass() && runs.is_empty() => return Ok(false),
        WorkFound::Some => sleep(PAUSE_AFTER_WORK).await,
        WorkFound::Nothing => {}
    }
    tokio::select! {
        Some(finished) = runs.next() => finished?,
        () = worker.wakeups.wait(worker.kind) => {}
        () = sleep(POLL_INTERVAL) => {}
        () = worker.stop.cancelled() => {}
    }
    Ok(true)
}

/// Leases a subject that was due at `due`. Returns the lease's end, or `None` if another worker took it first.
pub(super) async fn take_lease(worker: &WorkerContext, subject: i64, due: Time) -> Result<Option<Time>> {
    let mut session = worker.project.database.write().await?;
    let until = muster_project::now() + LEASE_DURATION;
    let moved = session.reschedule(worker.kind, &[DueChange { subject, from: due, to: until }]).await?;
    session.commit().await?;
    Ok((moved == 1).then_some(until))
}

/// Renews the lease on `subjects` while `work` runs, and releases it if the worker is stopped first. If the lease
/// cannot be renewed in time, `work` is dropped, which kills its scripts before another worker starts them. Returns the
/// output of `work` and the lease's end, or `None` if `work` was dropped.
pub(super) async fn hold_lease<T>(
    worker: &WorkerContext,
    subjects: &[i64],
    mut until: Time,
    work: impl Future<Output = T>,
) -> Result<Option<(T, Time)>> {
    let move_to = async |from, to| {
        let mut session = worker.project.database.write().await?;
        let changes = subjects.iter().map(|&id| DueChange { subject: id, from, to });
        session.reschedule(worker.kind, &Vec::from_iter(changes)).await?;
        worker.commit(session).await
    };
    let grace_ended = worker.stop.cancelled().then(|()| sleep(STOP_GRACE_PERIOD));
    let ended = CancellationToken::new();
    let lease_end = AtomicI64::new(until.0);
    let expiring = async {
        while Time(lease_end.load(Ordering::Relaxed)) > muster_project::now() + LEASE_MARGIN {
            sleep(POLL_INTERVAL).await;
        }
        tracing::warn!(worker = %worker.kind, "stopping work whose lease could not be renewed");
    };
    let working = async {
        let _end = ended.drop_guard_ref();
        tokio::select! { biased; done = work => Some(done), () = grace_ended => None, () = expiring => None }
    };
    let renewing = async {
        while ended.run_until_cancelled(sleep(RENEWAL_INTERVAL)).await.is_some() {
            let later = muster_project::now() + LEASE_DURATION;
            if move_to(until, later).await.is_ok() {
                until = later;
            }
            lease_end.store(until.0, Ordering::Relaxed);
        }
    };
    let (done, ()) = tokio::join!(working, renewing);
    if done.is_none() {
        move_to(until, muster_project::now()).await?;
    }
    Ok(done.map(|done| (done, until)))
}
