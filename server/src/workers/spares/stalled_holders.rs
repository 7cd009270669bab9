//! Adds spare instances to jobs held by stalled hosts, once their batch has nothing else to send.

use crate::workers::shift::Shift;
use anyhow::Result;
use muster_protocol::{BatchId, HostId, JobId};
use muster_scheduler::spare_delay;
use muster_validator::{InstanceState, Job};
use std::collections::HashSet;

const JOBS_PER_STEP: usize = 256;
/// While a batch's turnaround is unknown, only this many of its jobs get a spare, in order to measure it.
const MAX_PROBES: usize = 4;

pub(super) async fn add_spares(shift: &Shift) -> Result<()> {
    let batches = shift.project.database.read().await?.fully_sent_batches(shift.orders.app).await?;
    for batch in batches.into_iter().filter(|&batch| shift.orders.filter.batch.is_none_or(|only| only == batch)) {
        add_to_batch(shift, batch).await?;
    }
    Ok(())
}

async fn add_to_batch(shift: &Shift, batch: BatchId) -> Result<()> {
    let database = &shift.project.database;
    let config = shift.project.config();
    let now = crate::now();
    let usual = database.read().await?.pace(batch).await?.turnaround;
    let holders = database.read().await?.holders_of(batch, now).await?;
    let stalled: HashSet<_> =
        holders.iter().filter(|it| it.is_stalled(usual, &config, now)).map(|it| it.host).collect();
    let sent_before = now - spare_delay(usual, &config);

    let mut next_task = 0;
    let mut jobs_left = if usual.is_some() { usize::MAX } else { MAX_PROBES };
    while !stalled.is_empty() && jobs_left > 0 && !shift.stop.is_cancelled() {
        let slow = database.read().await?.stragglers(batch, sent_before, next_task, JOBS_PER_STEP).await?;
        let Some(&(last_task, _)) = slow.last() else { break };
        next_task = last_task + 1;
        let ids: Vec<JobId> = slow.iter().map(|&(_, id)| id).filter(|id| shift.orders.filter.admits(id.0)).collect();

        // Most passes change nothing, so check on a snapshot first, which takes no lock.
        let mut jobs = database.snapshot().await?.lock_jobs(&ids).await?;
        jobs.retain(|job| is_held_only_by(job, &stalled));
        jobs.truncate(jobs_left);
        jobs_left -= jobs.len();
        jobs.retain_mut(|job| job.add_spare_for_stalled(sent_before));
        if jobs.is_empty() {
            continue;
        }

        let mut session = database.write().await?;
        let mut jobs = session.lock_free_jobs(&Vec::from_iter(jobs.iter().map(|job| job.id))).await?;
        jobs.retain_mut(|job| is_held_only_by(job, &stalled) && job.add_spare_for_stalled(sent_before));
        jobs.iter().for_each(|job| shift.foresee(format_args!("{}: add a spare instance", job.name)));
        session.store_jobs(&jobs, &config, now).await?;
        shift.commit(session).await?;
        shift.count("workunits", jobs.len());
    }
    Ok(())
}

fn is_held_only_by(job: &Job, hosts: &HashSet<HostId>) -> bool {
    let running = job.instances.iter().filter(|instance| instance.state == InstanceState::InProgress);
    running.filter_map(|instance| instance.assignment.as_ref()).all(|sent| hosts.contains(&sent.host))
}
