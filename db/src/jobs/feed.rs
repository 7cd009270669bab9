//! The feed: a batch's decided jobs, numbered in the order in which their decisions were committed.
//!
//! Numbers are given out under the lock of the batch's row, so a reader that has seen one number has seen all lower
//! ones. A job that is reopened loses its number, and gets a new one when it is decided again.

use super::records::{JobRecord, RECORD_COLUMNS};
use crate::driver::{Row, params};
use crate::{Result, Session};
use muster_protocol::BatchId;
use muster_validator::{Job, JobProgress};
use std::collections::HashMap;

/// Returns whether a job has been decided, reopened, or both.
pub(super) fn decision_changed(before: JobProgress, after: JobProgress) -> bool {
    let decision = |progress: JobProgress| {
        progress.is_decided().then_some((progress.canonical, progress.failures, progress.first_instance))
    };
    decision(before) != decision(after)
}

/// Gives each decided job its number. `batches` are locked rows whose `last_finished` already counts these jobs.
pub(super) fn number_jobs<'a>(jobs: &[&'a Job], batches: &[Row]) -> Result<Vec<(&'a Job, Option<u64>)>> {
    let read = |row: &Row| Ok((row.get("id")?, row.get("last_finished")?));
    let mut highest_free: HashMap<BatchId, u64> = batches.iter().map(read).collect::<Result<_>>()?;
    let mut numbered = Vec::from_iter(jobs.iter().map(|&job| (job, None)));
    for (job, number) in numbered.iter_mut().rev().filter(|(job, _)| job.progress.is_decided()) {
        if let Some(free) = highest_free.get_mut(&job.batch) {
            *number = Some(*free);
            *free -= 1;
        }
    }
    Ok(numbered)
}

impl Session {
    /// Returns the batch's decided jobs whose numbers in the feed are above `after`, in that order.
    pub async fn finished_after(&mut self, batch: BatchId, after: u64, limit: usize) -> Result<Vec<JobRecord>> {
        let find = format!(
            "SELECT {RECORD_COLUMNS} FROM jobs WHERE batch_id = $1 AND finish_number > $2 ORDER BY finish_number LIMIT $3"
        );
        let rows = self.query(&find, params![batch, after, limit]).await?;
        self.read_job_records(rows).await
    }

    /// Returns the batch's jobs that have these numbers in the feed.
    pub async fn finished_at(&mut self, batch: BatchId, numbers: &[u64]) -> Result<Vec<JobRecord>> {
        self.records_by(batch, "finish_number", numbers).await
    }
}
