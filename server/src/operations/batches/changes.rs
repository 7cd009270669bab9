//! Changes to a whole batch. Cancelled, its tasks that have their answer keep it; retired, they do not.

use super::{NoSuchBatch, cancel};
use crate::Project;
use crate::operations::{JOBS_PER_COMMIT, retrying};
use anyhow::{Result, bail, ensure};
use muster_db::{Batch, Session, Submitter, Worker};
use muster_protocol::BatchId;
use muster_scheduler::resources::{HIGHEST_URGENCY, USUAL_URGENCY};
use muster_validator::Job;

/// Gives whether it changed the job.
pub(super) type Change<'a> = dyn Fn(&mut Job) -> bool + Sync + 'a;

pub async fn set_urgency(project: &Project, who: &Submitter, batch: &Batch, urgency: u8) -> Result<()> {
    ensure!(urgency <= HIGHEST_URGENCY, "--urgency must be from 0 to {HIGHEST_URGENCY}");
    check_urgency(who, urgency)?;
    let mut session = project.database.write().await?;
    session.set_urgency(batch.id, urgency).await?;
    Ok(session.commit().await?)
}

pub(in crate::operations) fn check_urgency(who: &Submitter, urgency: u8) -> Result<()> {
    ensure!(
        who.operator || urgency <= USUAL_URGENCY,
        "--urgency {urgency} is for operators; choose from 0 to {USUAL_URGENCY}"
    );
    Ok(())
}

/// Cancels what is unfinished, and gives up the outputs that nobody has collected.
pub async fn retire(project: &Project, batch: &Batch) -> Result<()> {
    let release = |job: &mut Job| {
        job.release_outputs(crate::now());
        true
    };
    let mut batch = batch.clone();
    // The mark comes last, so that an interrupted retirement is seen to be unfinished. Until then tasks can be added,
    // but only once: the second turn cancels the batch.
    for is_second_turn in [false, true] {
        if is_second_turn || batch.assimilated < batch.tasks || batch.broadcasts {
            cancel(project, &batch).await?;
            batch = project.database.read().await?.batch(batch.id).await?.ok_or(NoSuchBatch(batch.id))?;
        }
        change_tasks(project, batch.id, &release).await?;
        let mut session = project.database.write().await?;
        if session.mark_retired(&batch).await? {
            return Ok(session.commit().await?);
        }
    }
    bail!("batch {} keeps changing; retire it again", batch.id)
}

/// Returns for how many jobs `change` gave true.
pub(super) async fn change_tasks(project: &Project, batch: BatchId, change: &Change<'_>) -> Result<u64> {
    let (next_task, mut changed) = (project.database.read().await?.batch(batch).await?.map_or(0, |it| it.next_task), 0);
    for first in (0..next_task).step_by(JOBS_PER_COMMIT) {
        changed += retrying(|| async {
            let mut session = project.database.write().await?;
            let jobs = session.lock_tasks(batch, first..first + JOBS_PER_COMMIT as u64).await?;
            commit_change(project, session, jobs, change).await
        })
        .await?;
    }
    Ok(changed)
}

pub(super) async fn commit_change(
    project: &Project,
    mut session: Session,
    mut jobs: Vec<Job>,
    change: &Change<'_>,
) -> muster_db::Result<u64> {
    let mut unjudged = Vec::new();
    jobs.retain_mut(|job| {
        let (was_due, is_changed) = (job.progress.validate_at.is_some(), change(job));
        unjudged.extend((was_due && job.progress.validate_at.is_none()).then_some(job.id.0));
        is_changed
    });
    session.replace_troubles(Worker::Validate, &unjudged, &[]).await?;
    session.store_jobs(&jobs, &project.config(), crate::now()).await?;
    session.commit().await.map(|()| jobs.len() as u64)
}
