//! The background workers. Each one loads, decides and stores, either continuously in `serve` or as a single pass.

mod archive;
mod assimilate;
mod backups;
mod bells;
mod boinc_form;
mod breakdowns;
pub(crate) mod daemons;
mod delete;
mod dump;
mod errands;
mod examiner;
mod generate;
mod halves;
mod host_records;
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
pub(crate) use bells::Bells;
pub use daemons::doubts_about_daemons;
pub use delete::DeleteOrders;
pub use like_pattern::LikePattern;
pub use purge::PurgeOrders;
pub use shift::{Observer, Orders, Tally};
pub use stats::StatsOrders;
pub use troubles::retry;

use crate::Project;
use crate::operations::held;
use crate::project::Trigger;
use anyhow::Result;
use errands::run;
use job_crew::JobCrew;
use muster_db::Worker;
use shift::{Log, Shift};
use std::sync::Arc;
use std::time::Duration;
use timetable::{PAUSE_AFTER_FAILURE, Plan};
use tokio_util::sync::CancellationToken;

/// Runs a single pass of a worker. It handles everything that is due, and tries each waiting retry once.
pub async fn pass(
    project: &Arc<Project>,
    worker: Worker,
    orders: Orders,
    observer: Arc<dyn Observer>,
    stop: CancellationToken,
) -> Result<Tally> {
    if !orders.dry_run {
        troubles::hurry(project, worker, &orders).await?;
    }
    let shift = Shift::new(project.clone(), worker, orders, observer, Arc::default(), stop);
    let shift = Arc::new(shift.for_one_pass());
    if matches!(worker, Worker::Validate | Worker::Assimilate | Worker::DeleteFiles | Worker::Purge | Worker::Generate)
    {
        let apps = shift.apps().await?;
        apps.iter().filter_map(|app| held::line(app)).for_each(|line| shift.observer.warn(format_args!("{line}")));
    }
    let outcome = work(&shift).await;
    match &outcome {
        Ok(()) => breakdowns::note_success(&shift).await,
        Err(why) => breakdowns::note_failure(&shift, why).await,
    }
    outcome.map(|()| shift.tally())
}

/// Runs a worker for `serve`, pausing it while the trigger file exists. Returns once `stop` is cancelled.
pub(crate) async fn keep_running(project: Arc<Project>, worker: Worker, bells: Arc<Bells>, stop: CancellationToken) {
    if worker == Worker::RunDaemons {
        // This worker checks the trigger file itself, because some periodic tasks keep running.
        return run_shifts(&project, worker, &bells, &stop).await;
    }
    while stop.run_until_cancelled(project.once_resumed(Trigger::Daemons)).await.is_some() {
        let pause = stop.child_token();
        let watched = project.clone();
        let watching = tokio::spawn({
            let pause = pause.clone();
            async move { (watched.once_stopped(Trigger::Daemons).await, pause.cancel()) }
        });
        run_shifts(&project, worker, &bells, &pause).await;
        watching.abort();
    }
}

async fn run_shifts(project: &Arc<Project>, worker: Worker, bells: &Arc<Bells>, stop: &CancellationToken) {
    let shift = |orders| Shift::new(project.clone(), worker, orders, Arc::new(Log), bells.clone(), stop.clone());
    while !stop.is_cancelled() {
        let pause = match timetable::plan(project, worker).await {
            Plan::Wait(pause) => pause,
            Plan::Pass(orders, pause) => run_shift(shift(*orders).for_one_pass(), pause).await,
            Plan::Always => run_shift(shift(Orders::default()), Duration::ZERO).await,
        };
        stop.run_until_cancelled(tokio::time::sleep(pause)).await;
    }
}

/// Runs the worker once, and returns how long to wait before the next run.
async fn run_shift(shift: Shift, usual_pause: Duration) -> Duration {
    let shift = Arc::new(shift);
    match work(&shift).await {
        Ok(()) => breakdowns::note_success(&shift).await,
        Err(_) if shift.stop.is_cancelled() => {}
        Err(why) => {
            breakdowns::log_failure(&shift, &why, PAUSE_AFTER_FAILURE).await;
            return PAUSE_AFTER_FAILURE;
        }
    }
    usual_pause
}

async fn work(shift: &Arc<Shift>) -> Result<()> {
    match shift.worker {
        Worker::Transition => {
            let jobs = run(shift, JobCrew::new(transition::Transition));
            if shift.is_one_pass() {
                jobs.await?;
                return spares::add(shift).await;
            }
            tokio::join!(jobs, spares::keep_adding(shift)).0
        }
        Worker::Validate => run(shift, JobCrew::new(validate::Validate)).await,
        Worker::Assimilate => run(shift, JobCrew::new(assimilate::Assimilate)).await,
        Worker::DeleteFiles => {
            let jobs = run(shift, JobCrew::new(delete::Delete));
            if shift.is_one_pass() {
                jobs.await?;
                return loose_files::clear(shift).await;
            }
            tokio::join!(jobs, loose_files::keep_clearing(shift)).0
        }
        Worker::Purge => purge::purge(shift).await,
        Worker::UpdateStats => stats::update(shift).await,
        Worker::Dump => dump::dump(shift).await,
        Worker::HandleTrickles => run(shift, trickles::Trickles::default()).await,
        Worker::Generate => run(shift, generate::Generate::default()).await,
        Worker::RunDaemons => daemons::run(shift).await,
    }
}
