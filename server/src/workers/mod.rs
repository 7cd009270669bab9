//! The background workers. Each one loads, decides and stores, either continuously in `serve` or as a single pass.

mod archive;
mod archive_records;
mod assimilate;
mod backups;
mod census;
mod context;
mod daemons;
mod delete;
mod dump;
mod failures;
mod generate;
mod host_records;
pub(crate) mod housekeeping;
mod job_handler;
mod job_poller;
mod leased_run;
mod like_pattern;
mod main_loop;
mod purge;
mod retention_changes;
mod schedule;
mod spares;
mod stages;
mod stats;
mod transition;
mod trickles;
mod unused_files;
mod validate;
mod worker_failures;

pub use archive::ArchiveOptions;
pub use context::WorkerOptions;
pub use delete::DeleteOptions;
pub use failures::retry;
pub use like_pattern::LikePattern;
pub use purge::PurgeOptions;
pub use stats::StatsOptions;

use crate::rounds::wakeups::Wakeups;
use context::{LogObserver, WorkerContext};
use job_poller::JobPoller;
use main_loop::run;
use muster_db::WorkerKind;
use muster_project::error::Result;
use muster_project::observer::{WorkerCounts, WorkerObserver};
use muster_project::operations::held;
use muster_project::{Project, Trigger};
use schedule::{NextRun, PAUSE_AFTER_FAILURE};
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

/// Runs a single pass of a worker. It handles everything that is due, and tries each waiting retry once.
pub async fn run_pass(
    project: &Arc<Project>,
    kind: WorkerKind,
    options: WorkerOptions,
    observer: Arc<dyn WorkerObserver>,
    stop: CancellationToken,
) -> Result<WorkerCounts> {
    if !options.dry_run {
        failures::make_retries_due(project, kind, &options).await?;
    }
    let worker = WorkerContext::new(project.clone(), kind, options, observer, Arc::default(), stop);
    let worker = Arc::new(worker.for_one_pass());
    use WorkerKind::{Assimilate, DeleteFiles, Generate, Purge, Validate};
    if matches!(kind, Validate | Assimilate | DeleteFiles | Purge | Generate) {
        for line in worker.apps().await?.iter().filter_map(|app| held::describe(app)) {
            worker.observer.warn(format_args!("{line}"));
        }
    }
    let outcome = run_worker(&worker).instrument(worker.span()).await;
    match &outcome {
        Ok(()) => worker_failures::record_success(&worker).await,
        Err(error) => worker_failures::record_failure(&worker, error).await,
    }
    outcome.map(|()| worker.counts())
}

/// Runs a worker for `serve`, pausing it while the trigger file exists. Returns once `stop` is cancelled.
pub(crate) async fn keep_running(
    project: Arc<Project>,
    kind: WorkerKind,
    served_with: Vec<WorkerKind>,
    wakeups: Arc<Wakeups>,
    stop: CancellationToken,
) {
    if kind == WorkerKind::RunDaemons {
        // This worker checks the trigger file itself, because some periodic tasks keep running.
        return run_on_schedule(&project, kind, &served_with, &wakeups, &stop).await;
    }
    while stop.run_until_cancelled(project.wait_until_resumed(Trigger::Daemons)).await.is_some() {
        let pause = stop.child_token();
        let watched = project.clone();
        let pause_handle = pause.clone();
        let watching = tokio::spawn(async move {
            watched.wait_until_stopped(Trigger::Daemons).await;
            pause_handle.cancel();
        });
        run_on_schedule(&project, kind, &served_with, &wakeups, &pause).await;
        watching.abort();
    }
}

async fn run_on_schedule(
    project: &Arc<Project>,
    kind: WorkerKind,
    served_with: &[WorkerKind],
    wakeups: &Arc<Wakeups>,
    stop: &CancellationToken,
) {
    let worker = |options| {
        WorkerContext::new(project.clone(), kind, options, Arc::new(LogObserver), wakeups.clone(), stop.clone())
    };
    while !stop.is_cancelled() {
        let pause = match schedule::next_run(project, kind).await {
            NextRun::Wait(pause) => pause,
            NextRun::Pass(options, pause) => run_once(worker(*options).for_one_pass(), pause).await,
            NextRun::Continuous => {
                let options = WorkerOptions { served_with: served_with.into(), ..WorkerOptions::default() };
                run_once(worker(options), Duration::ZERO).await
            }
        };
        stop.run_until_cancelled(tokio::time::sleep(pause)).await;
    }
}

/// Runs the worker once, and returns how long to wait before the next run.
async fn run_once(worker: WorkerContext, normal_pause: Duration) -> Duration {
    let worker = Arc::new(worker);
    match run_worker(&worker).instrument(worker.span()).await {
        Ok(()) => worker_failures::record_success(&worker).await,
        Err(_) if worker.stop.is_cancelled() => {}
        Err(error) => {
            worker_failures::log_failure(&worker, &error, PAUSE_AFTER_FAILURE).await;
            return PAUSE_AFTER_FAILURE;
        }
    }
    normal_pause
}

async fn run_worker(worker: &Arc<WorkerContext>) -> Result<()> {
    match worker.kind {
        WorkerKind::Transition => {
            let jobs = run(worker, JobPoller::new(transition::Transition));
            if worker.is_one_pass() {
                jobs.await?;
                return spares::add(worker).await;
            }
            tokio::join!(jobs, spares::add_periodically(worker)).0
        }
        WorkerKind::Validate => run(worker, JobPoller::new(validate::Validate)).await,
        WorkerKind::Assimilate => run(worker, JobPoller::new(assimilate::Assimilate)).await,
        WorkerKind::ReleaseTasks => run(worker, stages::ReleaseTasks).await,
        WorkerKind::DeleteFiles => {
            let jobs = run(worker, JobPoller::new(delete::Delete));
            if worker.is_one_pass() {
                jobs.await?;
                return unused_files::clear(worker).await;
            }
            tokio::join!(jobs, unused_files::clear_periodically(worker)).0
        }
        WorkerKind::Purge => purge::purge(worker).await,
        WorkerKind::UpdateStats => stats::update(worker).await,
        WorkerKind::Dump => dump::dump(worker).await,
        WorkerKind::HandleTrickles => run(worker, trickles::Trickles::default()).await,
        WorkerKind::Generate => run(worker, generate::Generate::default()).await,
        WorkerKind::RunDaemons => daemons::run(worker).await,
    }
}
