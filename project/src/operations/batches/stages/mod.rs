//! Releases the jobs of stages as their parents get their answers.
//!
//! Whatever happens to a parent is recorded as a review of its children: a decision through the parent's feed, and
//! anything else by the transaction that makes the change. `review` then brings each child in line with its parent.

mod gate;
mod parents;
mod passing;
mod review;
mod waits;

pub(super) use waits::{awaited_batches, describe_holds, working_ancestors};

use crate::Project;
use crate::error::Result;
use crate::transactions::{JOBS_PER_COMMIT, retry_on_conflict};
use muster_db::{Batch, Gate, Session, Stage};
use muster_protocol::{BatchId, JobId, SubmissionId};
use muster_validator::{Job, JobProgress, Wait};
use std::collections::{BTreeMap, BTreeSet};

/// The jobs of each batch that changed in a way that the feed does not show, and whether one of them lost its answer.
#[derive(Default)]
pub(super) struct UnannouncedChanges(BTreeMap<BatchId, (Vec<JobId>, bool)>);

impl UnannouncedChanges {
    pub(super) fn note(&mut self, before: JobProgress, job: &Job) {
        let after = job.progress;
        let is_held = |progress: JobProgress| progress.wait == Some(Wait::Held);
        if !after.is_decided() && (before.is_decided() || is_held(before) != is_held(after)) {
            let (jobs, lost_answer) = self.0.entry(job.batch).or_default();
            jobs.push(job.id);
            *lost_answer |= before.canonical.is_some();
        }
    }

    pub(super) async fn review_children(self, session: &mut Session) -> muster_db::Result<()> {
        for (batch, (jobs, lost_answer)) in self.0 {
            session.review_children(batch, &jobs, lost_answer).await?;
        }
        Ok(())
    }
}

/// Does all that is due for a stage, and returns how many jobs that released. Several processes may call it at once.
pub async fn advance_stage(project: &Project, id: SubmissionId) -> Result<u64> {
    let mut released = 0;
    loop {
        let mut session = project.database.snapshot().await?;
        let Some(stage) = session.stage(id).await? else { return Ok(released) };
        let reviews = session.stage_reviews(id, &review::BEFORE_ALL, review::JOBS_PER_REVIEW).await?;
        let is_done = session.is_stage_done(id).await?;
        drop(session);
        // A gate opens only once no review is left, so every job that had the earlier folders waits again by then.
        if !reviews.is_empty() {
            released += review::finish(project, &stage, &reviews).await?;
        } else if is_done {
            retry_on_conflict(|| end(project, id)).await?;
            return Ok(released);
        } else if gate::can_open(&stage) {
            gate::open(project, &stage).await?;
        } else if !gate::follow_parents(project, &stage).await? && !read_feed(project, &stage).await? {
            return Ok(released);
        }
    }
}

async fn end(project: &Project, id: SubmissionId) -> Result<()> {
    let mut session = project.database.write().await?;
    if let Some(stage) = session.lock_stage(id).await?.filter(|stage| stage.is_active)
        && session.is_stage_done(id).await?
    {
        session.end_stage(&stage).await?;
    }
    Ok(session.commit().await?)
}

/// Turns a page of the parent's feed into reviews. Returns false if the feed has nothing new.
async fn read_feed(project: &Project, stage: &Stage) -> Result<bool> {
    let Some(each) = &stage.plan.each else { return Ok(false) };
    let mut session = project.database.snapshot().await?;
    let end = session.batch(each.batch).await?.map_or(0, |parent| parent.last_finished);
    let finished = session.finished_after(each.batch, stage.feed_position, JOBS_PER_COMMIT).await?;
    drop(session);
    // The feed's last numbers may belong to jobs that were reopened or purged since.
    let position = finished.last().and_then(|record| record.finish_number).unwrap_or(end);
    if position <= stage.feed_position {
        return Ok(false);
    }
    let children = Vec::from_iter(finished.iter().filter_map(|record| stage.children_of(record.task)));
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        session.set_feed_position(stage.id, position).await?;
        session.add_reviews(stage.id, &children).await?;
        session.commit().await.map(|()| true)
    })
    .await
}

/// Gives a batch's held jobs another chance, in case a lost output has been restored.
pub(super) async fn review_held_jobs(project: &Project, batch: &Batch) -> Result<()> {
    if batch.held == 0 {
        return Ok(());
    }
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        for stage in session.stages_of(batch.id).await?.into_iter().filter(|stage| stage.problem.is_some()) {
            let Some(stage) = session.lock_stage(stage.id).await? else { continue };
            session.set_stage_problem(stage.id, None).await?;
            session.set_gate(&stage, if stage.gate == Gate::Unusable { Gate::Waiting } else { stage.gate }).await?;
        }
        session.commit().await
    })
    .await
}

/// Brings the counts of a batch and of all that follow it up to date after jobs were reopened, so that a `wait` which starts now
/// sees neither an old hold nor an old answer. No file is copied, so the reviews are left for the worker too.
pub(super) async fn update_later_stages(project: &Project, batch: BatchId) -> Result<()> {
    let mut session = project.database.snapshot().await?;
    let mut stages = session.stages_of(batch).await?;
    stages.extend(session.stages_after(batch).await?);
    drop(session);
    // Parents are older than their children, so in this order a stage is seldom visited twice.
    let mut pending = BTreeSet::from_iter(stages.iter().map(|stage| stage.id));
    while let Some(id) = pending.pop_first() {
        let stage = project.database.read().await?.stage(id).await?;
        let Some(stage) = stage.filter(|stage| stage.is_active && stage.is_published) else { continue };
        gate::follow_parents(project, &stage).await?;
        review::anticipate(project, &stage).await?;
        let later = project.database.read().await?.stages_after(stage.batch).await?;
        pending.extend(later.iter().map(|later| later.id));
    }
    Ok(())
}
