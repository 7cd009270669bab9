//! Adds, finds and ends stages. A stage is *active* while it has a job that waits, or a job to review.

use super::plan::StagePlan;
use crate::driver::{Json, Row, RowSet, from_column, params};
use crate::{BatchOperation, Draft, Result, Session};
use muster_protocol::{BatchId, JobId, SubmissionId, Time};
use muster_validator::Wait;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Whether the parents that a stage needs as a whole let its jobs start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Waiting,
    /// A task of one of those parents has failed, was cancelled or is held.
    Held,
    /// Their outputs cannot be made into the stage's folders.
    Unusable,
    Open,
}

impl Gate {
    pub(super) fn name(self) -> &'static str {
        match self {
            Gate::Waiting => "waiting",
            Gate::Held => "held",
            Gate::Unusable => "unusable",
            Gate::Open => "open",
        }
    }
}

from_column!(Gate => &str, |name| [Gate::Waiting, Gate::Held, Gate::Unusable, Gate::Open].into_iter().find(|gate| gate.name() == name));
from_column!(Wait => &str, Wait::from_name);

#[derive(Clone, Debug)]
pub struct Stage {
    pub id: SubmissionId,
    pub batch: BatchId,
    /// The ids of the stage's jobs.
    pub jobs: Range<i64>,
    pub plan: StagePlan,
    pub is_published: bool,
    pub is_active: bool,
    pub gate: Gate,
    /// What the gate should be, by the parents' present counts.
    pub due_gate: Gate,
    /// Grows whenever a task whose output is in one of the stage's folders loses its answer.
    pub revision: u64,
    /// How far the stage has read the feed of [`StagePlan::each`].
    pub feed_position: u64,
    /// The last reason why a job could not get its parent's output.
    pub problem: Option<String>,
}

impl Stage {
    /// Returns the ids of the jobs that take the outputs of this task of [`StagePlan::each`].
    pub fn children_of(&self, task: u64) -> Option<Range<i64>> {
        let Range { start, end } = self.plan.each.as_ref()?.children_of(task)?;
        Some(self.jobs.start + start.cast_signed()..self.jobs.start + end.cast_signed())
    }

    pub fn parent_of(&self, job: JobId) -> Option<u64> {
        self.plan.each.as_ref()?.parent_of((job.0 - self.jobs.start).cast_unsigned())
    }
}

const DUE_GATE: &str = "(SELECT CASE
        WHEN coalesce(max(failed + cancelled_tasks + held_tasks), 0) > 0 THEN 'held'
        WHEN coalesce(max(tasks - validated), 0) > 0 THEN 'waiting' ELSE 'open' END
    FROM stage_parents AS whole CROSS JOIN batches
    WHERE whole.stage_id = stages.id AND whole.is_whole AND batches.id = whole.parent_id)";
const HAS_REVIEWS: &str = "EXISTS (SELECT 1 FROM stage_reviews WHERE stage_reviews.stage_id = stages.id)";
const HAS_WAITING: &str = "EXISTS (SELECT 1 FROM jobs
    WHERE jobs.waits IS NOT NULL AND jobs.id >= stages.first_job_id AND jobs.id < stages.end_job_id)";
const IS_PUBLISHED: &str = "((SELECT state FROM submissions WHERE submissions.id = stages.id) = 'published')";

fn select_stages(rest: &str) -> String {
    format!("SELECT stages.*, {DUE_GATE} AS due_gate, {IS_PUBLISHED} AS is_published FROM {rest}")
}

impl Session {
    /// Makes a draft a stage. From then on its parents' outputs are kept.
    pub async fn add_stage(&mut self, draft: &Draft, plan: &StagePlan) -> Result<()> {
        let Draft { id, batch, .. } = *draft;
        let jobs = draft.job_ids();
        let gate = if plan.whole_parents().next().is_some() { Gate::Waiting } else { Gate::Open };
        let each_parent = plan.each.as_ref().map(|each| each.batch);
        let insert = "INSERT INTO stages (id, batch_id, first_job_id, end_job_id, each_parent_id, plan, gate)
            VALUES ($1, $2, $3, $4, $5, $6, $7)";
        self.execute(insert, params![id, batch, jobs.start, jobs.end, each_parent, Json(plan), gate.name()]).await?;
        let mut parents = BTreeMap::from_iter(plan.parents().map(|parent| (parent, false)));
        parents.extend(plan.whole_parents().map(|parent| (parent, true)));
        let parents = Vec::from_iter(parents);
        let set = RowSet::of(&parents)
            .column("stage_id", |_| id)
            .column("parent_id", |&(parent, _)| parent)
            .column("is_whole", |&(_, is_whole)| is_whole);
        self.insert("stage_parents", set).await
    }

    /// Counts the jobs of a stage that is being published as waiting.
    pub(crate) async fn publish_stage(&mut self, id: SubmissionId) -> Result<()> {
        let Some(stage) = self.lock_stage(id).await? else { return Ok(()) };
        // The feed does not show the parents that are held already.
        if let Some(each) = &stage.plan.each
            && self.batch(each.batch).await?.is_some_and(|parent| parent.held > 0)
        {
            self.add_reviews(id, std::slice::from_ref(&stage.jobs)).await?;
        }
        let count = "UPDATE batches SET waiting_tasks = waiting_tasks + $2 WHERE id = $1";
        self.execute(count, params![stage.batch, stage.jobs.end - stage.jobs.start]).await
    }

    pub async fn stage(&mut self, id: SubmissionId) -> Result<Option<Stage>> {
        let find = select_stages("stages WHERE stages.id = $1");
        self.query_one(&find, params![id]).await?.as_ref().map(read_stage).transpose()
    }

    /// Locks the stage, and then reads it and its parents' counts.
    pub async fn lock_stage(&mut self, id: SubmissionId) -> Result<Option<Stage>> {
        let lock = self.dialect().lock("SELECT id FROM stages WHERE id = $1", "stages");
        self.execute(&lock, params![id]).await?;
        self.stage(id).await
    }

    /// Returns the batch's own stages, including drafts.
    pub async fn stages_of(&mut self, batch: BatchId) -> Result<Vec<Stage>> {
        let find = select_stages("stages WHERE stages.batch_id = $1 ORDER BY stages.id + 0");
        self.query(&find, params![batch]).await?.iter().map(read_stage).collect()
    }

    /// Returns the stages that have the batch as a parent, including drafts.
    pub async fn stages_after(&mut self, parent: BatchId) -> Result<Vec<Stage>> {
        let find = select_stages(
            "stage_parents CROSS JOIN stages WHERE stage_parents.parent_id = $1 AND stages.id = stage_parents.stage_id
            ORDER BY stages.id",
        );
        self.query(&find, params![parent]).await?.iter().map(read_stage).collect()
    }

    /// Returns the stages that the worker has something to do for, each with its batch and its due time.
    pub async fn due_stages(&mut self, now: Time) -> Result<Vec<(SubmissionId, BatchId, Time)>> {
        let find = format!(
            "SELECT id, batch_id, due_at FROM stages WHERE active AND due_at <= $1 AND {IS_PUBLISHED}
            AND ({HAS_REVIEWS} OR NOT {HAS_WAITING} OR (gate IN ('waiting', 'held') AND gate <> {DUE_GATE})
                OR feed_position < (SELECT last_finished FROM batches WHERE batches.id = each_parent_id))
            ORDER BY due_at"
        );
        let read = |row: &Row| Ok((row.get("id")?, row.get("batch_id")?, row.get("due_at")?));
        self.query(&find, params![now]).await?.iter().map(read).collect()
    }

    /// Returns whether the stage has neither a job that waits nor one to review.
    pub async fn is_stage_done(&mut self, id: SubmissionId) -> Result<bool> {
        let find = format!("SELECT NOT ({HAS_REVIEWS} OR {HAS_WAITING}) AS is_done FROM stages WHERE id = $1");
        self.query_row(&find, params![id]).await?.get("is_done")
    }

    /// Makes a locked stage inactive, and has a server look again at the files that it kept.
    pub async fn end_stage(&mut self, stage: &Stage) -> Result<()> {
        for parent in BTreeSet::from_iter(stage.plan.file_parents()) {
            if self.batch(parent).await?.is_some() {
                let long_ago = Time(0);
                self.begin_operation(parent, &BatchOperation::ReviewFiles, long_ago).await?;
            }
        }
        self.execute("UPDATE stages SET active = FALSE WHERE id = $1", params![stage.id]).await
    }

    /// Removes a submission's stage, if it has one.
    pub(crate) async fn remove_stage(&mut self, id: SubmissionId) -> Result<()> {
        if let Some(stage) = self.lock_stage(id).await?.filter(|stage| stage.is_active) {
            self.end_stage(&stage).await?;
        }
        for (table, column) in [("stage_reviews", "stage_id"), ("stage_parents", "stage_id"), ("stages", "id")] {
            self.execute(&format!("DELETE FROM {table} WHERE {column} = $1"), params![id]).await?;
        }
        Ok(())
    }

    /// Keeps other transactions from publishing stages, so that a check for cycles holds until the commit.
    pub async fn lock_stage_graph(&mut self) -> Result<()> {
        self.lock_counter("submissions").await
    }
}

fn read_stage(row: &Row) -> Result<Stage> {
    Ok(Stage {
        id: row.get("id")?,
        batch: row.get("batch_id")?,
        jobs: row.get("first_job_id")?..row.get("end_job_id")?,
        plan: row.json("plan")?,
        is_published: row.optional("is_published")?.unwrap_or(false),
        is_active: row.get("active")?,
        gate: row.get("gate")?,
        due_gate: row.get("due_gate")?,
        revision: row.get("revision")?,
        feed_position: row.get("feed_position")?,
        problem: row.optional("problem")?,
    })
}
