//! The background workers. Each one loads, decides and stores, either continuously in `serve` or as a single pass.

mod archive;
mod assimilate;
mod backups;
mod boinc_form;
mod breakdowns;
mod daemons;
mod delete;
mod dump;
mod errands;
mod examiner;
mod generate;
mod host_records;
pub(crate) mod housekeeping;
mod job_crew;
mod job_duty;
mod job_errand;
mod like_pattern;
mod loose_files;
mod purge;
mod shift;
mod shortened_periods;
mod spares;
mod stats;
mod timetable;
mod transition;
mod trickles;
mod troubles;
mod validate;

pub use archive::ArchiveOrders;
pub use delete::DeleteOrders;
pub use like_pattern::LikePattern;
pub use purge::PurgeOrders;
pub use shift::Orders;
pub use stats::StatsOrders;
pub use troubles::retry;

use crate::rounds::bells::Bells;
use anyhow::Result;
use errands::run;
use job_crew::JobCrew;
use muster_db::Worker;
use muster_project::observer::{Observer, Tally};
use muster_project::operations::held;
use muster_project::{Project, Trigger};
use shift::{Log, Shift};
use std::sync::Arc;
use std::time::Duration;
use timetable::{PAUSE_AFTER_FAILURE, Plan};
use tokio_util::sync::CancellationToken;

/// Runs a single pass of a worker. It handles everything that is due, and tries each waiting retry once.
pub async fn pass(
    project: &Arc<Project>,
    kind: Worker,
    options: Orders,
    observer: Arc<dyn Observer>,
    stop: CancellationToken,
) -> Result<Tally> {
    if !options.dry_run {
        troubles::hurry(project, kind, &options).await?;
    }
    let worker = Shift::new(project.clone(), kind, options, observer, Arc::default(), stop);
    let worker = Arc::new(worker.for_one_pass());
    if matches!(kind, Worker::Validate | Worker::Assimilate | Worker::DeleteFiles | Worker::Purge | Worker::Generate) {
        let apps = worker.apps().await?;
        apps.iter().filter_map(|app| held::line(app)).for_each(|line| worker.observer.warn(format_args!("{line}")));
    }
    let outcome = work(&worker).await;
    match &outcome {
        Ok(()) => breakdowns::note_success(&worker).await,
        Err(error) => breakdowns::note_failure(&worker, error).await,
    }
    outcome.map(|()| worker.tally())
}

/// Runs a worker for `serve`, pausing it while the trigger file exists. Returns once `stop` is cancelled.
pub(crate) async fn keep_running(project: Arc<Project>, kind: Worker, wakeups: Arc<Bells>, stop: CancellationToken) {
    if kind == Worker::RunDaemons {
        // This worker checks the trigger file itself, because some periodic tasks keep running.
        return run_shifts(&project, kind, &wakeups, &stop).await;
    }
    while stop.run_until_cancelled(project.once_resumed(Trigger::Daemons)).await.is_some() {
        let pause = stop.child_token();
        let watched = project.clone();
        let watching = tokio::spawn({
            let pause = pause.clone();
            async move { (watched.once_stopped(Trigger::Daemons).await, pause.cancel()) }
        });
        run_shifts(&project, kind, &wakeups, &pause).await;
        watching.abort();
    }
}

async fn run_shifts(project: &Arc<Project>, kind: Worker, wakeups: &Arc<Bells>, stop: &CancellationToken) {
    let worker = |options| Shift::new(project.clone(), kind, options, Arc::new(Log), wakeups.clone(), stop.clone());
    while !stop.is_cancelled() {
        let pause = match timetable::plan(project, kind).await {
            Plan::Wait(pause) => pause,
            Plan::Pass(options, pause) => run_shift(worker(*options).for_one_pass(), pause).await,
            Plan::Always => run_shift(worker(Orders::default()), Duration::ZERO).await,
        };
        stop.run_until_cancelled(tokio::time::sleep(pause)).await;
    }
}

/// Runs the worker once, and returns how long to wait before the next run.
async fn run_shift(worker: Shift, normal_pause: Duration) -> Duration {
    let worker = Arc::new(worker);
    match work(&worker).await {
        Ok(()) => breakdowns::note_success(&worker).await,
        Err(_) if worker.stop.is_cancelled() => {}
        Err(error) => {
            breakdowns::log_failure(&worker, &error, PAUSE_AFTER_FAILURE).await;
            return PAUSE_AFTER_FAILURE;
        }
    }
    normal_pause
}

async fn work(worker: &Arc<Shift>) -> Result<()> {
    match worker.worker {
        Worker::Transition => {
            let jobs = run(worker, JobCrew::new(transition::Transition));
            if worker.is_one_pass() {
                jobs.await?;
                return spares::add(worker).await;
            }
            tokio::join!(jobs, spares::keep_adding(worker)).0
        }
        Worker::Validate => run(worker, JobCrew::new(validate::Validate)).await,
        Worker::Assimilate => run(worker, JobCrew::new(assimilate::Assimilate)).await,
        Worker::DeleteFiles => {
            let jobs = run(worker, JobCrew::new(delete::Delete));
            if worker.is_one_pass() {
                jobs.await?;
                return loose_files::clear(worker).await;
            }
            tokio::join!(jobs, loose_files::keep_clearing(worker)).0
        }
        Worker::Purge => purge::purge(worker).await,
        Worker::UpdateStats => stats::update(worker).await,
        Worker::Dump => dump::dump(worker).await,
        Worker::HandleTrickles => run(worker, trickles::Trickles::default()).await,
        Worker::Generate => run(worker, generate::Generate::default()).await,
        Worker::RunDaemons => daemons::run(worker).await,
    }
}
