//! Records the jobs of stages that must be compared with their parents again. A *review* is a range of such jobs.
//! Reviews are added and removed under the lock of their stage.

use super::records::{Gate, Stage};
use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::{BatchId, JobId, SubmissionId};
use std::collections::HashMap;
use std::ops::Range;

impl Session {
    /// Returns the stage's first reviews that come after `after`, in order of their start and then their end.
    pub async fn stage_reviews(
        &mut self,
        stage: SubmissionId,
        after: &Range<i64>,
        limit: usize,
    ) -> Result<Vec<Range<i64>>> {
        let find = "SELECT first_job_id, end_job_id FROM stage_reviews
            WHERE stage_id = $1 AND (first_job_id, end_job_id) > ($2, $3) ORDER BY first_job_id, end_job_id LIMIT $4";
        let read = |row: &Row| Ok(row.get("first_job_id")?..row.get("end_job_id")?);
        self.query(find, params![stage, after.start, after.end, limit]).await?.iter().map(read).collect()
    }

    /// Adds reviews, and makes the stage active.
    pub async fn add_reviews(&mut self, stage: SubmissionId, reviews: &[Range<i64>]) -> Result<()> {
        if !reviews.is_empty() {
            self.execute("UPDATE stages SET active = TRUE WHERE id = $1", params![stage]).await?;
        }
        self.upsert("stage_reviews", review_set(stage, reviews), "ON CONFLICT DO NOTHING").await
    }

    pub async fn remove_reviews(&mut self, stage: SubmissionId, reviews: &[Range<i64>]) -> Result<()> {
        let remove = "DELETE FROM stage_reviews
            WHERE (stage_id, first_job_id, end_job_id) IN (SELECT stage_id, first_job_id, end_job_id FROM given)";
        self.execute_set(remove, review_set(stage, reviews)).await
    }

    /// Changes the gate of a locked stage, and has all its jobs reviewed.
    pub async fn set_gate(&mut self, stage: &Stage, gate: Gate) -> Result<()> {
        self.execute("UPDATE stages SET gate = $2 WHERE id = $1", params![stage.id, gate.name()]).await?;
        self.add_reviews(stage.id, std::slice::from_ref(&stage.jobs)).await
    }

    pub async fn set_feed_position(&mut self, stage: SubmissionId, position: u64) -> Result<()> {
        let update = "UPDATE stages SET feed_position = $2 WHERE id = $1 AND feed_position < $2";
        self.execute(update, params![stage, position]).await
    }

    pub async fn set_stage_problem(&mut self, stage: SubmissionId, problem: Option<&str>) -> Result<()> {
        self.execute("UPDATE stages SET problem = $2 WHERE id = $1", params![stage, problem]).await
    }

    /// Has the children of a batch's jobs reviewed, after the changes that the feed does not show: the jobs were
    /// reopened, held or freed. `lost_answer` says whether any of them had an answer.
    pub async fn review_children(&mut self, batch: BatchId, jobs: &[JobId], lost_answer: bool) -> Result<()> {
        let stages = self.stages_after(batch).await?;
        let tasks = if stages.is_empty() { HashMap::new() } else { self.task_numbers(jobs).await? };
        for stage in stages {
            let Some(stage) = self.lock_stage(stage.id).await? else { continue };
            let is_each_parent = stage.plan.each.as_ref().is_some_and(|each| each.batch == batch);
            if is_each_parent {
                let children = Vec::from_iter(tasks.values().filter_map(|&task| stage.children_of(task)));
                self.add_reviews(stage.id, &children).await?;
            }
            if lost_answer && stage.problem.is_some() && (is_each_parent || stage.plan.gathers(batch)) {
                // Only the last problem is stored, so all jobs are reviewed to find any other.
                self.set_stage_problem(stage.id, None).await?;
                self.add_reviews(stage.id, std::slice::from_ref(&stage.jobs)).await?;
            }
            if lost_answer && stage.plan.gathers(batch) {
                self.execute("UPDATE stages SET revision = revision + 1 WHERE id = $1", params![stage.id]).await?;
                if matches!(stage.gate, Gate::Open | Gate::Unusable) {
                    self.set_gate(&stage, Gate::Waiting).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn task_numbers(&mut self, jobs: &[JobId]) -> Result<HashMap<JobId, u64>> {
        let find = "SELECT jobs.id, task FROM given CROSS JOIN jobs WHERE jobs.id = given.id";
        let rows = self.query_set(find, RowSet::of_ids(jobs)).await?;
        rows.iter().map(|row| Ok((row.get("id")?, row.get("task")?))).collect()
    }
}

fn review_set(stage: SubmissionId, reviews: &[Range<i64>]) -> RowSet<'_, Range<i64>> {
    RowSet::of(reviews)
        .column("stage_id", |_| stage)
        .column("first_job_id", |jobs| jobs.start)
        .column("end_job_id", |jobs| jobs.end)
}
