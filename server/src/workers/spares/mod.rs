//! Adds a spare instance to each job that delays the end of its batch.

mod stalled_hosts;

use super::context::WorkerContext;
use super::worker_failures;
use muster_project::error::Result;
use muster_protocol::{BatchId, Time};
use muster_scheduler::spare_delay;
use std::time::Duration;

const JOBS_PER_STEP: usize = 256;
const MAX_PAUSE: Duration = Duration::from_secs(60);

pub(super) async fn add_periodically(worker: &WorkerContext) {
    let pause = || (worker.project.config().resources.spare_after / 2).min(MAX_PAUSE);
    while worker.stop.run_until_cancelled(tokio::time::sleep(pause())).await.is_some() {
        if let Err(error) = add(worker).await {
            worker_failures::log_failure(worker, &error.context("cannot add spare instances"), pause()).await;
        }
    }
}

pub(super) async fn add(worker: &WorkerContext) -> Result<()> {
    let project = &worker.project;
    let options = &worker.options;
    let batches = project.database.read().await?.batches_at_tail(options.app).await?;
    for batch in batches.into_iter().filter(|&batch| options.filter.batch.is_none_or(|only| only == batch)) {
        let pace = project.database.read().await?.batch_speed(batch).await?;
        if pace.turnaround.is_some() {
            add_to(worker, batch, muster_project::now() - spare_delay(pace.turnaround, &project.config())).await?;
        }
    }
    stalled_hosts::add_spares(worker).await
}

async fn add_to(worker: &WorkerContext, batch: BatchId, sent_before: Time) -> Result<()> {
    let database = &worker.project.database;
    let mut from = 0;
    while !worker.stop.is_cancelled() {
        let stragglers = database.read().await?.stragglers(batch, sent_before, from, JOBS_PER_STEP).await?;
        let Some(&(last, _)) = stragglers.last() else { break };
        from = last + 1;
        let ids: Vec<_> =
            stragglers.iter().map(|&(_, id)| id).filter(|id| worker.options.filter.matches(id.0)).collect();
        let mut session = database.write().await?;
        let mut jobs = session.lock_free_jobs(&ids).await?;
        jobs.retain_mut(|job| job.add_spare(sent_before, muster_project::now()));
        jobs.iter().for_each(|job| worker.report_dry_run(format_args!("{}: add a spare instance", job.name)));
        session.store_jobs(&jobs, &worker.project.config(), muster_project::now()).await?;
        worker.commit(session).await?;
        worker.count("workunits", jobs.len());
    }
    Ok(())
}
