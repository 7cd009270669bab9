//! Stores workers' failures, so that `status` can report them and `retry` can clear them.

use crate::driver::{Row, RowSet, params};
use crate::{Result, Session, WorkerKind};
use muster_protocol::{AppId, BatchId, Time};
use std::collections::HashMap;

const COLUMNS: &str = "worker, subject_id, subject, app_id, cause, detail, attempts, failures, since, retry_at";

/// A worker's stored failure on one subject, with its retry state.
#[derive(Clone, Debug)]
pub struct StoredFailure {
    pub worker: WorkerKind,
    /// The id of the job, app or trickle message, or 0 for a failure of the worker as a whole.
    pub subject_id: i64,
    pub subject: String,
    pub app: Option<AppId>,
    /// Many subjects may share a cause, each with a detail of its own.
    pub cause: String,
    pub detail: String,
    pub attempts: u32,
    /// The attempts that count towards suspending the subject.
    pub failures: u32,
    pub since: Time,
    /// When the subject is tried again, or [`Time::NEVER`] if it is suspended.
    pub retry_at: Time,
}

impl Session {
    pub async fn failures_of(&mut self, worker: WorkerKind, subjects: &[i64]) -> Result<Vec<StoredFailure>> {
        let find = format!(
            "SELECT {COLUMNS} FROM given CROSS JOIN troubles WHERE worker = given.name AND subject_id = given.id"
        );
        self.query_set(&find, keys(worker, subjects)).await?.iter().map(read_failure).collect()
    }

    pub async fn stored_failures(
        &mut self,
        worker: WorkerKind,
        after: i64,
        limit: usize,
    ) -> Result<Vec<StoredFailure>> {
        let find = format!(
            "SELECT {COLUMNS} FROM troubles WHERE worker = $1 AND subject_id > $2 ORDER BY subject_id LIMIT $3"
        );
        self.query(&find, params![worker.name(), after, limit]).await?.iter().map(read_failure).collect()
    }

    /// Returns one example and a count for each kind of failure, suspended kinds first.
    pub async fn failures_by_cause(&mut self, app: Option<AppId>, limit: usize) -> Result<Vec<(StoredFailure, u64)>> {
        let find = format!(
            "SELECT {COLUMNS}, subjects FROM (
                SELECT worker AS name, min(subject_id) AS first, count(*) AS subjects FROM troubles
                WHERE $1 IS NULL OR app_id = $1 GROUP BY worker, app_id, cause, retry_at = $2
            ) AS kinds CROSS JOIN troubles WHERE worker = name AND subject_id = first
            ORDER BY retry_at = $2 DESC, subjects DESC, worker, subject_id LIMIT $3"
        );
        let rows = self.query(&find, params![app, Time::NEVER, limit]).await?;
        rows.iter().map(|row| Ok((read_failure(row)?, row.get("subjects")?))).collect()
    }

    /// Like [`Session::failures_by_cause`], for the failures that keep each batch from ending. One call serves all
    /// batches, because failures are not indexed by batch.
    pub async fn failures_by_batch(&mut self, limit: usize) -> Result<HashMap<BatchId, Vec<(StoredFailure, u64)>>> {
        let find = format!(
            "SELECT {COLUMNS}, batch_id, subjects FROM (
                SELECT worker AS name, min(subject_id) AS first, count(*) AS subjects, CASE WHEN worker = 'release-tasks'
                    THEN (SELECT batch_id FROM stages WHERE id = subject_id)
                    ELSE (SELECT batch_id FROM jobs WHERE id = subject_id AND NOT assimilated) END AS batch_id
                FROM troubles WHERE worker IN ('validate', 'assimilate', 'release-tasks')
                GROUP BY worker, 4, app_id, cause, retry_at = $1
            ) AS kinds CROSS JOIN troubles WHERE worker = name AND subject_id = first
            ORDER BY retry_at = $1 DESC, subjects DESC, worker, subject_id"
        );
        let mut found = HashMap::<_, Vec<_>>::new();
        for row in self.query(&find, params![Time::NEVER]).await? {
            let Some(batch) = row.optional("batch_id")? else { continue };
            let kinds = found.entry(batch).or_default();
            if kinds.len() < limit {
                kinds.push((read_failure(&row)?, row.get("subjects")?));
            }
        }
        Ok(found)
    }

    /// Deletes stored failures, except those that have had another attempt since they were read.
    pub async fn delete_failures(&mut self, failures: &[StoredFailure]) -> Result<()> {
        let forget = "DELETE FROM troubles WHERE (worker, subject_id, attempts) IN (SELECT name, id, seen FROM given)";
        let set = RowSet::of(failures)
            .column("name", |failure| failure.worker.name())
            .column("id", |failure| failure.subject_id)
            .column("seen", |failure| failure.attempts);
        self.execute_set(forget, set).await
    }

    /// Deletes the stored failure of each pair of a worker and a subject.
    pub async fn clear_failures(&mut self, pairs: &[(WorkerKind, i64)]) -> Result<()> {
        let forget = "DELETE FROM troubles WHERE (worker, subject_id) IN (SELECT name, id FROM given)";
        let set = RowSet::of(pairs).column("id", |(_, subject)| *subject).column("name", |(worker, _)| worker.name());
        self.execute_set(forget, set).await
    }

    /// Deletes the stored failures of all `subjects`, then stores `failures`.
    pub async fn replace_failures(
        &mut self,
        worker: WorkerKind,
        subjects: &[i64],
        failures: &[StoredFailure],
    ) -> Result<()> {
        self.clear_failures(&Vec::from_iter(subjects.iter().map(|&subject| (worker, subject)))).await?;
        let set = RowSet::of(failures)
            .column("worker", |failure| failure.worker.name())
            .column("subject_id", |failure| failure.subject_id)
            .column("subject", |failure| &failure.subject)
            .column("app_id", |failure| failure.app)
            .column("cause", |failure| &failure.cause)
            .column("detail", |failure| &failure.detail)
            .column("attempts", |failure| failure.attempts)
            .column("failures", |failure| failure.failures)
            .column("since", |failure| failure.since)
            .column("retry_at", |failure| failure.retry_at);
        self.upsert("troubles", set, "ON CONFLICT DO NOTHING").await
    }
}

fn keys(worker: WorkerKind, subjects: &[i64]) -> RowSet<'_, i64> {
    RowSet::of_ids(subjects).column("name", |_| worker.name())
}

fn read_failure(row: &Row) -> Result<StoredFailure> {
    Ok(StoredFailure {
        worker: row.get("worker")?,
        subject_id: row.get("subject_id")?,
        subject: row.get("subject")?,
        app: row.optional("app_id")?,
        cause: row.get("cause")?,
        detail: row.get("detail")?,
        attempts: row.get("attempts")?,
        failures: row.get("failures")?,
        since: row.get("since")?,
        retry_at: row.get("retry_at")?,
    })
}
