//! Lists, cancels and retires batches.

use crate::driver::{Row, params};
use crate::files::space::{SpaceUsed, read_space};
use crate::{Result, Session};
use muster_model::AppSettings;
use muster_protocol::{AssociationId, BatchId, QueueId, SubmitterId, Time};
use muster_scheduler::BatchPriorityInputs;

#[derive(Clone, Debug)]
pub struct Batch {
    pub id: BatchId,
    pub app: String,
    pub priority_inputs: BatchPriorityInputs,
    pub submitter_id: SubmitterId,
    pub submitter: String,
    /// The group of submitters whose shares the batch uses.
    pub bank: String,
    /// A number higher than every task number in use.
    pub next_task: u64,
    pub jobs: u64,
    pub validated: u64,
    pub failed: u64,
    /// Jobs cancelled with the batch or individually. They do not count as failed.
    pub cancelled_jobs: u64,
    pub assimilated: u64,
    /// Jobs whose parents have not finished, and jobs whose parents failed or were cancelled.
    pub waiting: u64,
    pub held: u64,
    /// The number of unsent instances. `in_progress` also counts instances.
    pub unsent: u64,
    pub in_progress: u64,
    pub purged: u64,
    /// The last number that was given out in the batch's feed of decided jobs.
    pub last_finished: u64,
    /// Whether the batch is retired, which means that nobody waits for its outputs any more.
    pub retired: bool,
    /// Whether the batch is a broadcast, which gains a job whenever a targeted host calls for the first time.
    pub broadcasts: bool,
    pub cancelled: bool,
    /// Whether its submitter has paused the batch.
    pub suspended: bool,
    /// Whether a version is paused in the batch, because its first results were all bad.
    pub has_paused_version: bool,
    pub app_deprecated: bool,
    /// Whether the batch is retired and left out of every listing.
    pub removed: bool,
    pub created_at: Time,
    pub name: Option<String>,
    /// The expiry time set through remote submission.
    pub expires_at: Option<Time>,
    /// Whether the batch was created empty, for jobs that are added later.
    pub awaits_jobs: bool,
    /// The batch's storage use. An input that several batches use counts for only one of them.
    pub space: SpaceUsed,
}

impl Batch {
    /// Returns the number of jobs that are validated, failed or cancelled.
    pub fn ended(&self) -> u64 {
        self.validated + self.failed + self.cancelled_jobs
    }
}

/// [`Batch::ended`] as an SQL expression on `batches`.
pub(crate) const ENDED: &str = "(validated + failed + cancelled_tasks)";

pub(crate) const SELECT_BATCHES: &str =
    "SELECT batches.id, apps.name, association_id, urgency, submitter_id, submitters.name AS submitter,
        banks.name AS bank, next_task, tasks, validated, failed, assimilated, purged, retired, broadcasts, cancelled,
        cancelled_tasks, unsent, in_progress, batches.created_at, batches.name AS batch_name, expires_at, awaits_jobs,
        suspended, batches.paused, batches.removed, apps.settings AS app_settings,
        waiting_tasks, held_tasks, last_finished, input_bytes, output_bytes
    FROM batches LEFT JOIN apps ON apps.id = app_id LEFT JOIN associations ON associations.id = association_id
    LEFT JOIN submitters ON submitters.id = submitter_id LEFT JOIN banks ON banks.id = bank_id
    LEFT JOIN space_used ON owner_kind = 'batch' AND owner_id = batches.id WHERE published";

impl Session {
    /// Counts the association's unfinished jobs. No other transaction can add to them until this one ends.
    pub async fn lock_queued_jobs(&mut self, association: AssociationId) -> Result<u64> {
        let lock = self.dialect().lock("SELECT id FROM associations WHERE id = $1", "associations");
        self.execute(&lock, params![association]).await?;
        let count = format!(
            "SELECT CAST(coalesce(sum(tasks - {ENDED}), 0) AS BIGINT) AS queued FROM batches WHERE association_id = $1"
        );
        self.query_row(&count, params![association]).await?.get("queued")
    }

    /// Returns batches with ids above `after`, oldest first. Removed ones are included.
    pub async fn batches(
        &mut self,
        submitter: Option<SubmitterId>,
        after: BatchId,
        limit: usize,
    ) -> Result<Vec<Batch>> {
        let find = format!(
            "{SELECT_BATCHES} AND batches.id > $1 AND ($3 IS NULL OR submitter_id = $3) ORDER BY batches.id LIMIT $2"
        );
        self.query(&find, params![after, limit, submitter]).await?.iter().map(read_batch).collect()
    }

    /// Returns the batches with ids below `before` that are not removed, newest first.
    pub async fn batches_before(
        &mut self,
        owner: Option<SubmitterId>,
        before: BatchId,
        limit: usize,
    ) -> Result<Vec<Batch>> {
        let owned = if owner.is_some() { "submitter_id = $3" } else { "CAST($3 AS BIGINT) IS NULL" };
        let find = format!(
            "{SELECT_BATCHES} AND NOT batches.removed AND batches.id < $1 AND {owned} ORDER BY batches.id DESC LIMIT $2"
        );
        self.query(&find, params![before, limit, owner]).await?.iter().map(read_batch).collect()
    }

    pub async fn batch(&mut self, id: BatchId) -> Result<Option<Batch>> {
        let find = format!("{SELECT_BATCHES} AND batches.id = $1");
        self.query_one(&find, params![id]).await?.as_ref().map(read_batch).transpose()
    }

    /// Marks the batch cancelled, so that nothing of it is sent after the commit. The caller must cancel its jobs.
    pub async fn mark_cancelled(&mut self, batch: BatchId) -> Result<()> {
        let cancel = "UPDATE batches SET cancelled = TRUE WHERE id = $1 AND NOT cancelled RETURNING id";
        if self.query_one(cancel, params![batch]).await?.is_some() {
            let find = "SELECT id FROM submissions WHERE batch_id = $1 AND state = 'published' AND jobs = 0";
            let broadcasts = self.query(find, params![batch]).await?;
            // A broadcast has one hold of its own on its shared inputs, for the jobs that it has yet to create.
            let holds = broadcasts.iter().map(|row| Ok((row.get("id")?, 1))).collect::<Result<Vec<_>>>()?;
            self.release_shared_inputs(&holds).await?;
        }
        self.bump_queues_revision().await
    }

    pub async fn set_urgency(&mut self, batch: BatchId, urgency: u8) -> Result<()> {
        self.execute("UPDATE batches SET urgency = $2 WHERE id = $1", params![batch, urgency]).await?;
        self.bump_queues_revision().await
    }

    /// Pauses or resumes the batch, and returns whether that is a change.
    pub async fn set_suspended(&mut self, batch: BatchId, suspended: bool) -> Result<bool> {
        let update = "UPDATE batches SET suspended = $2 WHERE id = $1 AND suspended <> $2 RETURNING id";
        let is_changed = self.query_one(update, params![batch, suspended]).await?.is_some();
        self.bump_queues_revision().await.map(|()| is_changed)
    }

    /// Marks the batch retired. Returns false if it has gained jobs since it was read, or a failed job runs again.
    pub async fn mark_retired(&mut self, batch: &Batch) -> Result<bool> {
        let retire = format!(
            "UPDATE batches SET retired = TRUE WHERE id = $1 AND tasks = $2 AND broadcasts = $3
            AND {ENDED} = tasks RETURNING id"
        );
        Ok(self.query_one(&retire, params![batch.id, batch.jobs, batch.broadcasts]).await?.is_some())
    }

    /// Removes up to `limit` entries from a cancelled batch's queues. Returns whether any may be left.
    pub async fn clear_queues(&mut self, batch: BatchId, limit: usize) -> Result<bool> {
        let open = self.dialect().lock("SELECT id FROM queues WHERE batch_id = $1 AND open LIMIT 1", "queues");
        let Some(row) = self.query_one(&open, params![batch]).await? else { return Ok(false) };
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
        priority_inputs: BatchPriorityInputs {
            association: row.get("association_id")?,
            urgency: row.get("urgency")?,
            submitted_at: row.get("created_at")?,
        },
        submitter_id: row.get("submitter_id")?,
        submitter: row.get("submitter")?,
        bank: row.get("bank")?,
        next_task: row.get("next_task")?,
        jobs: row.get("tasks")?,
        validated: row.get("validated")?,
        failed: row.get("failed")?,
        cancelled_jobs: row.get("cancelled_tasks")?,
        assimilated: row.get("assimilated")?,
        waiting: row.get("waiting_tasks")?,
        held: row.get("held_tasks")?,
        unsent: row.get("unsent")?,
        in_progress: row.get("in_progress")?,
        purged: row.get("purged")?,
        last_finished: row.get("last_finished")?,
        retired: row.get("retired")?,
        broadcasts: row.get("broadcasts")?,
        cancelled: row.get("cancelled")?,
        suspended: row.get("suspended")?,
        has_paused_version: row.get("paused")?,
        app_deprecated: row.json::<AppSettings>("app_settings")?.deprecated,
        removed: row.get("removed")?,
        created_at: row.get("created_at")?,
        name: row.optional("batch_name")?,
        expires_at: row.optional("expires_at")?,
        awaits_jobs: row.get("awaits_jobs")?,
        space: read_space(row)?,
    })
}
