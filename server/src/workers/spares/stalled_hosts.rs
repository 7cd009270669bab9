//! Adds spare instances to jobs held by stalled hosts, once their batch has nothing else to send.

use super::stragglers::{Stragglers, store_spares};
use crate::workers::context::WorkerContext;
use muster_project::error::Result;
use muster_protocol::{BatchId, HostId};
use muster_scheduler::spare_delay;
use muster_validator::{InstanceState, Job};
use std::collections::HashSet;

/// While a batch's turnaround is unknown, only this many of its jobs get a spare, in order to measure it.
const MAX_PROBES: usize = 4;

pub(super) async fn add_spares(worker: &WorkerContext) -> Result<()> {
    let batches = worker.project.database.read().await?.fully_sent_batches(worker.options.app).await?;
    for batch in batches.into_iter().filter(|&batch| worker.options.filter.batch.is_none_or(|only| only == batch)) {
        add_to_batch(worker, batch).await?;
    }
    Ok(())
}

async fn add_to_batch(worker: &WorkerContext, batch: BatchId) -> Result<()> {
    let database = &worker.project.database;
    let config = worker.project.config();
    let now = muster_project::now();
    let turnaround = database.read().await?.batch_speed(batch).await?.turnaround;
    let holders = database.read().await?.holders_of(batch, now).await?;
    let stalled: HashSet<_> =
        holders.iter().filter(|holder| holder.is_stalled(turnaround, &config, now)).map(|holder| holder.host).collect();
    let sent_before = now - spare_delay(turnaround, &config);

    let mut stragglers = Stragglers::new(batch, sent_before);
    let mut jobs_left = if turnaround.is_some() { usize::MAX } else { MAX_PROBES };
    while !stalled.is_empty()
        && jobs_left > 0
        && let Some(ids) = stragglers.next_page(worker).await?
    {
        // Most passes change nothing, so check on a snapshot first, which takes no lock.
        let mut jobs = database.snapshot().await?.lock_jobs(&ids).await?;
        jobs.retain(|job| is_held_only_by(job, &stalled));
        jobs.truncate(jobs_left);
        jobs_left -= jobs.len();
        jobs.retain_mut(|job| job.add_spare_for_stalled(sent_before));
        if !jobs.is_empty() {
            let ids = Vec::from_iter(jobs.iter().map(|job| job.id));
            store_spares(worker, &ids, |job| is_held_only_by(job, &stalled) && job.add_spare_for_stalled(sent_before))
                .await?;
        }
    }
    Ok(())
}

fn is_held_only_by(job: &Job, hosts: &HashSet<HostId>) -> bool {
    let running = job.instances.iter().filter(|instance| instance.state == InstanceState::InProgress);
    running.filter_map(|instance| instance.assignment.as_ref()).all(|assignment| hosts.contains(&assignment.host))
}
