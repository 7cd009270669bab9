//! Batches as their submitters see them.

use crate::seam::{Row, params};
use crate::space::{Space, read_space};
use crate::{Result, Session};
use muster_protocol::{BatchId, QueueId, SubmitterId, Time};
use muster_scheduler::BatchTerms;

#[derive(Clone, Debug)]
pub struct Batch {
    pub id: BatchId,
    pub app: String,
    pub terms: BatchTerms,
    pub submitter_id: SubmitterId,
    pub submitter: String,
    pub bank: String,
    /// Above every task number in use.
    pub next_task: u64,
    pub tasks: u64,
    pub validated: u64,
    pub failed: u64,
    /// With the batch, or one by one. They do not count as failed.
    pub cancelled_tasks: u64,
    pub assimilated: u64,
    /// Instances, as with `in_progress`.
    pub unsent: u64,
    pub in_progress: u64,
    pub purged: u64,
    /// Nobody waits for its outputs any more.
    pub retired: bool,
    /// It gains a task whenever a host of its broadcast calls for the first time.
    pub broadcasts: bool,
    pub cancelled: bool,
    pub created_at: Time,
    pub name: Option<String>,
    /// Given by remote submission.
    pub expires_at: Option<Time>,
    /// It was made empty, for jobs that come later.
    pub awaits_jobs: bool,
    /// An input that several batches use counts for one of them.
    pub space: Space,
}

impl Batch {
    /// The tasks that have their answer, or never will.
    pub fn ended(&self) -> u64 {
        self.validated + self.failed + self.cancelled_tasks
    }
}

/// [`Batch::ended`], for a statement on `batches`.
pub(crate) const ENDED: &str = "(validated + failed + cancelled_tasks)";

pub(crate) const BATCHES: &str =
    "SELECT batches.id, apps.name, association_id, urgency, submitter_id, submitters.name AS submitter,
        banks.name AS bank, next_task, tasks, validated, failed, assimilated, purged, retired, broadcasts, cancelled,
        cancelled_tasks, unsent, in_progress, batches.created_at, batches.name AS batch_name, expires_at, awaits_jobs,
        input_bytes, output_bytes
    FROM batches JOIN apps ON apps.id = app_id JOIN associations ON associations.id = association_id
    JOIN submitters ON submitters.id = submitter_id JOIN banks ON banks.id = bank_id
    LEFT JOIN space_used ON owner_kind = 'batch' AND owner_id = batches.id WHERE published";

impl Session {
    pub async fn batches(&mut self, of: Option<SubmitterId>, after: BatchId, limit: usize) -> Result<Vec<Batch>> {
        let find =
            format!("{BATCHES} AND batches.id > $1 AND ($3 IS NULL OR submitter_id = $3) ORDER BY batches.id LIMIT $2");
        self.query(&find, params![after, limit, of]).await?.iter().map(read_batch).collect()
    }

    /// Newest first.
    pub async fn batches_before(&mut self, before: BatchId, limit: usize) -> Result<Vec<Batch>> {
        let find = format!("{BATCHES} AND batches.id < $1 ORDER BY batches.id DESC LIMIT $2");
        self.query(&find, params![before, limit]).await?.iter().map(read_batch).collect()
    }

    pub async fn batch(&mut self, id: BatchId) -> Result<Option<Batch>> {
        let find = format!("{BATCHES} AND batches.id = $1");
        self.query_one(&find, params![id]).await?.as_ref().map(read_batch).transpose()
    }

    /// From its commit on, nothing of the batch is sent. Its jobs are still to be cancelled.
    pub async fn mark_cancelled(&mut self, batch: BatchId) -> Result<()> {
        let cancel = "UPDATE batches SET cancelled = TRUE WHERE id = $1 AND NOT cancelled RETURNING id";
        if self.query_one(cancel, params![batch]).await?.is_some() {
            let find = "SELECT id FROM submissions WHERE batch_id = $1 AND state = 'published' AND jobs = 0";
            let broadcasts = self.query(find, params![batch]).await?;
            let holds = broadcasts.iter().map(|row| Ok((row.get("id")?, 1))).collect::<Result<Vec<_>>>()?;
            self.release_shared_inputs(&holds).await?;
        }
        self.announce_queues().await
    }

    pub async fn set_urgency(&mut self, batch: BatchId, urgency: u8) -> Result<()> {
        self.execute("UPDATE batches SET urgency = $2 WHERE id = $1", params![batch, urgency]).await?;
        self.announce_queues().await
    }

    /// False if it has gained tasks since it was read, or a failed one runs again.
    pub async fn mark_retired(&mut self, batch: &Batch) -> Result<bool> {
        let retire = format!(
            "UPDATE batches SET retired = TRUE WHERE id = $1 AND tasks = $2 AND broadcasts = $3
            AND {ENDED} = tasks RETURNING id"
        );
        Ok(self.query_one(&retire, params![batch.id, batch.tasks, batch.broadcasts]).await?.is_some())
    }

    /// Removes up to `limit` entries from a cancelled batch's queues. Returns whether any may be left.
    pub async fn clear_queues(&mut self, batch: BatchId, limit: usize) -> Result<bool> {
        let open = "SELECT id FROM queues WHERE batch_id = $1 AND open LIMIT 1 FOR UPDATE";
        let Some(row) = self.query_one(open, params![batch]).await? else { return Ok(false) };
        let queue: QueueId = row.get("id")?;
        self.drop_entries(queue, limit).await?;
        self.close_empty_queues(&[queue]).await?;
        Ok(true)
    }
}

pub(crate) fn read_batch(row: &Row) -> Result<Batch> {
    Ok(Batch {
        id: row.get("id")?,
        app: row.get("name")?,
        terms: BatchTerms {
            association: row.get("association_id")?,
            urgency: row.get("urgency")?,
            submitted_at: row.get("created_at")?,
        },
        submitter_id: row.get("submitter_id")?,
        submitter: row.get("submitter")?,
        bank: row.get("bank")?,
        next_task: row.get("next_task")?,
        tasks: row.get("tasks")?,
        validated: row.get("validated")?,
        failed: row.get("failed")?,
        cancelled_tasks: row.get("cancelled_tasks")?,
        assimilated: row.get("assimilated")?,
        unsent: row.get("unsent")?,
        in_progress: row.get("in_progress")?,
        purged: row.get("purged")?,
        retired: row.get("retired")?,
        broadcasts: row.get("broadcasts")?,
        cancelled: row.get("cancelled")?,
        created_at: row.get("created_at")?,
        name: row.maybe("batch_name")?,
        expires_at: row.maybe("expires_at")?,
        awaits_jobs: row.get("awaits_jobs")?,
        space: read_space(row)?,
    })
}
