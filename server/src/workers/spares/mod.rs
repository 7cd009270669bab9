//! Adds a spare (an extra instance) to each job that delays the end of its batch.

mod stalled_hosts;
mod stragglers;

use super::context::WorkerContext;
use super::worker_failures;
use muster_project::error::Result;
use muster_protocol::{BatchId, Time};
use muster_scheduler::spare_delay;
use std::time::Duration;
use stragglers::{Stragglers, store_spares};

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
    let mut stragglers = Stragglers::new(batch, sent_before);
    while let Some(ids) = stragglers.next_page(worker).await? {
        store_spares(worker, &ids, |job| job.add_spare(sent_before, muster_project::now())).await?;
    }
    Ok(())
}
