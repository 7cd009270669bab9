//! Stores batches as BOINC's remote submission sees them: with a name, an expiry time and a state.

use super::lifecycle::{SELECT_BATCHES, read_batch};
use crate::driver::params;
use crate::{Batch, Result, Session};
use muster_protocol::{AppId, AssociationId, BatchId, SubmitterId, Time};
use muster_scheduler::resources::DEFAULT_URGENCY;

/// The state of a batch. The discriminants are BOINC's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchState {
    AwaitsJobs = 0,
    InProgress = 1,
    Complete = 2,
    Aborted = 3,
    Retired = 4,
}

/// A batch of remote submission. Its jobs must have the attribute `kept_until_retired`.
#[derive(Clone, Debug)]
pub struct NamedBatch {
    pub id: BatchId,
    pub app: AppId,
    /// The submitter and the bank that the batch is charged to.
    pub association: AssociationId,
    pub name: String,
    /// The difference between in progress and complete is not stored, but derived from the batch's jobs.
    pub state: BatchState,
    pub expires_at: Option<Time>,
    pub created_at: Time,
}

/// Totals over a batch's instances that are not purged.
#[derive(Default)]
pub struct BatchTotals {
    pub canonical_credit: f64,
    pub cpu_seconds: f64,
    pub last_report: Option<Time>,
}

impl Batch {
    pub fn state(&self) -> BatchState {
        match self {
            Batch { retired: true, .. } => BatchState::Retired,
            Batch { cancelled: true, .. } => BatchState::Aborted,
            Batch { awaits_jobs: true, jobs: 0, broadcasts: false, .. } => BatchState::AwaitsJobs,
            _ if self.broadcasts || self.ended() < self.jobs => BatchState::InProgress,
            _ => BatchState::Complete,
        }
    }
}

impl Session {
    pub async fn reserve_batch_id(&mut self) -> Result<BatchId> {
        self.reserve("batches", 1).await.map(BatchId)
    }

    /// Adds the batch, or updates the name, expiry and state of the batch with that id. No job is changed.
    pub async fn store_named_batch(&mut self, batch: &NamedBatch) -> Result<()> {
        let change = "published = TRUE, name = excluded.name, expires_at = excluded.expires_at,
            awaits_jobs = excluded.awaits_jobs, cancelled = excluded.cancelled, retired = excluded.retired";
        self.upsert_batch(batch, change).await.map(drop)
    }

    /// Prepares a batch for the jobs that this session is about to add, creating it if it is new. Returns false if the
    /// batch exists and is not awaiting jobs.
    pub async fn start_named_batch(&mut self, batch: &NamedBatch) -> Result<bool> {
        // Adding jobs starts with this lock, which must be taken before a batch's lock.
        self.lock_counter("submissions").await?;
        let change = "awaits_jobs = FALSE
            WHERE batches.awaits_jobs AND batches.tasks = 0 AND NOT batches.cancelled AND NOT batches.retired";
        self.upsert_batch(&NamedBatch { state: BatchState::InProgress, ..batch.clone() }, change).await
    }

    async fn upsert_batch(&mut self, batch: &NamedBatch, change: &str) -> Result<bool> {
        let store = format!(
            "INSERT INTO batches (id, app_id, association_id, urgency, next_task, created_at, published, name,
                expires_at, awaits_jobs, cancelled, retired)
            VALUES ($1, $2, $3, $4, 0, $5, TRUE, $6, $7, $8, $9, $10) ON CONFLICT (id) DO UPDATE SET {change} RETURNING id"
        );
        let NamedBatch { id, app, association, ref name, state, expires_at, created_at } = *batch;
        let awaits_jobs = state == BatchState::AwaitsJobs;
        let cancelled = state == BatchState::Aborted;
        let retired = state == BatchState::Retired;
        let mut values = params![id, app, association, DEFAULT_URGENCY, created_at, name, expires_at];
        values.extend(params![awaits_jobs, cancelled, retired]);
        Ok(self.query_one(&store, values).await?.is_some())
    }

    pub async fn newest_batch_named(&mut self, submitter: SubmitterId, name: &str) -> Result<Option<Batch>> {
        let find =
            format!("{SELECT_BATCHES} AND batches.name = $1 AND submitter_id = $2 ORDER BY batches.id DESC LIMIT 1");
        self.query_one(&find, params![name, submitter]).await?.as_ref().map(read_batch).transpose()
    }

    pub async fn set_expiry(&mut self, batch: BatchId, expires_at: Option<Time>) -> Result<()> {
        self.execute("UPDATE batches SET expires_at = $2 WHERE id = $1", params![batch, expires_at]).await
    }

    /// Returns the expired batches that are not yet retired.
    pub async fn expired_batches(&mut self, now: Time) -> Result<Vec<BatchId>> {
        let find = "SELECT id FROM batches WHERE expires_at IS NOT NULL AND NOT retired AND expires_at < $1";
        self.query(find, params![now]).await?.iter().map(|row| row.get("id")).collect()
    }

    pub async fn batch_totals(&mut self, batch: BatchId) -> Result<BatchTotals> {
        let find = "SELECT canonical_credit, total_cpu_seconds, last_report_at FROM batches
            WHERE id = $1 AND purged < tasks AND last_report_at > 0";
        let Some(row) = self.query_one(find, params![batch]).await? else { return Ok(BatchTotals::default()) };
        // Rounding may leave a total just below zero when jobs are purged.
        Ok(BatchTotals {
            canonical_credit: row.get::<f64>("canonical_credit")?.max(0.0),
            cpu_seconds: row.get::<f64>("total_cpu_seconds")?.max(0.0),
            last_report: row.optional("last_report_at")?,
        })
    }
}
