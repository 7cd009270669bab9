//! Says what a batch's waiting jobs wait for, and why its held jobs are held.

use crate::distinct;
use crate::error::Result;
use muster_db::{Batch, Session};
use muster_protocol::BatchId;
use muster_protocol::text::counted;
use std::collections::BTreeSet;

/// Returns the parents of the batch's active stages.
async fn parents_of(session: &mut Session, batch: BatchId) -> Result<Vec<Batch>> {
    let stages = session.stages_of(batch).await?;
    let active = stages.iter().filter(|stage| stage.is_active && stage.is_published);
    let mut parents = Vec::new();
    for id in distinct(active.flat_map(|stage| stage.plan.parents())) {
        parents.extend(session.batch(id).await?);
    }
    Ok(parents)
}

/// Returns the unfinished batches that the batch's jobs wait for.
pub(in crate::operations::batches) async fn awaited_batches(
    session: &mut Session,
    batch: &Batch,
) -> Result<Vec<BatchId>> {
    if batch.waiting + batch.held == 0 {
        return Ok(Vec::new());
    }
    let parents = parents_of(session, batch.id).await?;
    Ok(parents.iter().filter(|parent| parent.validated < parent.jobs).map(|parent| parent.id).collect())
}

/// Returns the batches of the same submitter that the batch waits for, directly or through others, and that have jobs
/// of their own to run.
pub(in crate::operations::batches) async fn working_ancestors(
    session: &mut Session,
    batch: &Batch,
) -> Result<Vec<Batch>> {
    let mut working = Vec::new();
    let mut seen = BTreeSet::new();
    let mut pending = Vec::from_iter((batch.waiting > 0).then_some(batch.id));
    while let Some(child) = pending.pop() {
        for parent in parents_of(session, child).await?.into_iter().filter(|parent| seen.insert(parent.id)) {
            pending.extend((parent.waiting > 0).then_some(parent.id));
            if parent.submitter_id == batch.submitter_id && parent.ended() + parent.waiting + parent.held < parent.jobs
            {
                working.push(parent);
            }
        }
    }
    Ok(working)
}

/// Returns a message for each reason why jobs of the batch are held, however many stages back that reason lies.
pub(in crate::operations::batches) async fn describe_holds(
    session: &mut Session,
    batch: &Batch,
) -> Result<Vec<String>> {
    let mut messages = problems_of(session, batch.id).await?;
    let held = format!("{} {} held", counted(batch.held, "task"), if batch.held == 1 { "is" } else { "are" });
    let mut seen = BTreeSet::from([batch.id]);
    let mut pending = Vec::from_iter((batch.held > 0).then_some(batch.id));
    while let Some(child) = pending.pop() {
        for parent in parents_of(session, child).await?.into_iter().filter(|parent| seen.insert(parent.id)) {
            let id = parent.id;
            let through = if child == batch.id { String::new() } else { format!(", which batch {child} waits for,") };
            let can_retry = !parent.cancelled && !parent.retired;
            let lost = parent.cancelled_jobs + if can_retry { 0 } else { parent.failed };
            if can_retry && parent.failed > 0 {
                messages.push(format!(
                    "{held}: batch {id}{through} has {}. `muster batch show {id}` says why, and `muster batch retry \
                     {id}` frees what is held.",
                    counted(parent.failed, "failed task")
                ));
            }
            if lost > 0 {
                messages.push(format!(
                    "{held}: batch {id}{through} was cancelled with {} unanswered. End what is held with `muster \
                     batch cancel {}`, and submit those stages again.",
                    counted(lost, "task"),
                    batch.id
                ));
            }
            if parent.held > 0 {
                messages.extend(problems_of(session, id).await?);
                pending.push(id);
            }
        }
    }
    Ok(messages)
}

async fn problems_of(session: &mut Session, batch: BatchId) -> Result<Vec<String>> {
    Ok(session.stages_of(batch).await?.into_iter().filter_map(|stage| stage.problem).collect())
}
