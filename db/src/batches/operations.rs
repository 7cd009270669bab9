//! Records changes to a whole batch, which take many transactions. Each operation is recorded before it starts and
//! stores its position as it goes, so that a server can finish it.

use crate::driver::{Json, params};
use crate::{Result, Session};
use muster_protocol::{BatchId, JobId, Time};
use muster_validator::InstanceOrigin;
use serde::{Deserialize, Serialize};

/// The condition of the index `jobs_troubled`. A job whose instance fails is requeued for the replacement, and a job
/// whose instances disagree has more replicas than its quorum.
const IS_TROUBLED: &str =
    "(failures BETWEEN 1 AND 15 OR (failures = 0 AND canonical IS NULL AND (lane_again OR replicas > quorum)))";

/// A change to a whole batch. This type is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchOperation {
    Cancel,
    /// Cancels the batch and then retires it, unless it then has outputs that were not fetched.
    CancelThenRetire,
    /// Retires the batch. `tasks` and `broadcasts` are the batch's values at the start. If the batch has gained jobs by
    /// the end, it is cancelled and a second pass follows.
    Retire {
        tasks: u64,
        broadcasts: bool,
        is_second_pass: bool,
    },
    /// Runs the failed jobs again, and lets unfinished jobs go to the hosts that failed at them.
    Retry {
        restart_disagreeing: bool,
    },
    /// Runs the jobs with these task numbers again, even validated ones.
    RerunTasks(Vec<u64>),
    RerunWithout(InstanceOrigin),
    /// Like `Retry`, but only for the jobs for which a host failed to download a file.
    RetryDownloads,
    /// Runs the app's new validator on the results that differ.
    JudgeAgain,
    /// Has the deleter look again at the outputs that were kept for a later stage.
    ReviewFiles,
}

#[derive(Clone, Copy, Debug)]
pub struct OperationId(i64);

#[derive(Clone, Copy, Debug, Default)]
pub struct OperationCounts {
    pub changed: u64,
    /// Unfinished jobs that may now go to hosts that have had them.
    pub reopened: u64,
    /// Jobs that the operation selected but could not change.
    pub skipped: u64,
}

#[derive(Debug)]
pub struct OperationProgress {
    pub batch: BatchId,
    pub operation: BatchOperation,
    /// The next task number, or the next index into the operation's own list of tasks.
    pub position: u64,
    pub counts: OperationCounts,
    pub finished: bool,
}

impl Session {
    /// Records a new operation. Call this before the session locks the batch.
    pub async fn begin_operation(
        &mut self,
        batch: BatchId,
        operation: &BatchOperation,
        now: Time,
    ) -> Result<OperationId> {
        let id = self.reserve("batch_operations", 1).await?;
        let insert = "INSERT INTO batch_operations (id, batch_id, operation, touched_at) VALUES ($1, $2, $3, $4)";
        self.execute(insert, params![id, batch, Json(operation), now]).await?;
        Ok(OperationId(id))
    }

    /// Locks an operation and returns its progress. This lock must be taken before all others.
    pub async fn lock_operation(&mut self, id: OperationId) -> Result<Option<OperationProgress>> {
        let lock = self.dialect().lock("SELECT * FROM batch_operations WHERE id = $1", "batch_operations");
        let Some(row) = self.query_one(&lock, params![id.0]).await? else { return Ok(None) };
        Ok(Some(OperationProgress {
            batch: row.get("batch_id")?,
            operation: row.json("operation")?,
            position: row.get("position")?,
            counts: OperationCounts {
                changed: row.get("changed")?,
                reopened: row.get("reopened")?,
                skipped: row.get("skipped")?,
            },
            finished: row.get("finished")?,
        }))
    }

    pub async fn store_operation(&mut self, id: OperationId, progress: &OperationProgress, now: Time) -> Result<()> {
        let update = "UPDATE batch_operations SET operation = $2, position = $3, changed = $4, reopened = $5,
            skipped = $6, finished = $7, touched_at = $8 WHERE id = $1";
        let OperationProgress { operation, position, counts, finished, .. } = progress;
        let values =
            params![id.0, Json(operation), *position, counts.changed, counts.reopened, counts.skipped, *finished, now];
        self.execute(update, values).await
    }

    /// Returns the task numbers and ids of the batch's next jobs, from task `first` on, that have failed, or are
    /// undecided and may have had an error or a disagreement.
    pub async fn troubled_jobs(&mut self, batch: BatchId, first: u64, limit: usize) -> Result<Vec<(u64, JobId)>> {
        let find = format!(
            "SELECT task, id FROM jobs WHERE batch_id = $1 AND task >= $2 AND {IS_TROUBLED}
            AND (SELECT state FROM submissions WHERE submissions.id = submission_id) = 'published'
            ORDER BY task LIMIT $3"
        );
        let rows = self.query(&find, params![batch, first, limit]).await?;
        rows.iter().map(|row| Ok((row.get("task")?, row.get("id")?))).collect()
    }

    /// Makes an operation count as idle, so that a server takes it over without delay.
    pub async fn hand_over_operation(&mut self, id: OperationId) -> Result<()> {
        self.execute("UPDATE batch_operations SET touched_at = 0 WHERE id = $1", params![id.0]).await
    }

    /// Unfinished operations that nobody has advanced since `since`, oldest first.
    pub async fn idle_operations(&mut self, since: Time) -> Result<Vec<OperationId>> {
        let find = "SELECT id FROM batch_operations WHERE NOT finished AND touched_at < $1 ORDER BY id";
        self.query(find, params![since]).await?.iter().map(|row| row.get("id").map(OperationId)).collect()
    }

    /// Deletes the operations that finished before `before`. A finished operation is kept for a while, since its caller
    /// may still read its counts.
    pub async fn delete_finished_operations(&mut self, before: Time) -> Result<()> {
        let remove = "DELETE FROM batch_operations WHERE id > 0 AND finished AND touched_at < $1";
        self.execute(remove, params![before]).await
    }
}
