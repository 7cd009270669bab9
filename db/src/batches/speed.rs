//! Measures how fast a batch runs, and finds the jobs that delay its end.

use super::lifecycle::ENDED;
use crate::driver::{Row, params};
use crate::{Result, Session};
use muster_protocol::{AppId, BatchId, JobId, Time};
use std::time::Duration;

/// A batch's speed is measured on this many of its first jobs, so that rounds need not keep track of it.
const SAMPLE_JOBS: usize = 200;

/// How fast a batch runs, measured on its first jobs.
pub struct BatchSpeed {
    pub first_sent: Option<Time>,
    /// The average time from sending an instance to its successful report.
    pub turnaround: Option<Duration>,
}

impl Session {
    pub async fn batch_speed(&mut self, batch: BatchId) -> Result<BatchSpeed> {
        let find =
            "SELECT min(sent_at) AS first_sent, CAST(avg(CASE WHEN state IN ('unchecked', 'inconclusive', 'valid')
                THEN returned_at - sent_at END) AS DOUBLE PRECISION) AS turnaround
            FROM (SELECT id FROM jobs WHERE batch_id = $1 ORDER BY task LIMIT $2) AS sample
            CROSS JOIN instances WHERE job_id = sample.id";
        let row = self.query_row(find, params![batch, SAMPLE_JOBS]).await?;
        let turnaround = row.optional("turnaround")?.map(|millis: f64| Duration::from_millis(millis as u64));
        Ok(BatchSpeed { first_sent: row.optional("first_sent")?, turnaround })
    }

    /// Returns the unfinished batches that have sent every job, and have at most ten jobs or a tenth of them left.
    pub async fn batches_at_tail(&mut self, app: Option<AppId>) -> Result<Vec<BatchId>> {
        let find = format!(
            "SELECT id FROM batches WHERE published AND NOT cancelled AND ($1 IS NULL OR app_id = $1)
            AND {ENDED} < tasks AND (tasks - {ENDED} <= 10 OR 10 * {ENDED} >= 9 * tasks)
            AND NOT EXISTS (SELECT 1 FROM queues WHERE batch_id = batches.id AND open AND NOT lane_again)"
        );
        self.query(&find, params![app]).await?.iter().map(|row| row.get("id")).collect()
    }

    /// Returns undecided jobs, from task number `from` on, with an instance in progress since before `sent_before`.
    pub async fn stragglers(
        &mut self,
        batch: BatchId,
        sent_before: Time,
        from: u64,
        limit: usize,
    ) -> Result<Vec<(u64, JobId)>> {
        let find = "SELECT task, id FROM jobs WHERE batch_id = $1 AND task >= $3 AND canonical IS NULL AND failures = 0
            AND EXISTS (SELECT 1 FROM instances WHERE job_id = jobs.id + 0 AND state || '' = 'in_progress' AND sent_at < $2)
            ORDER BY task LIMIT $4";
        let read = |row: &Row| Ok((row.get("task")?, row.get("id")?));
        self.query(find, params![batch, sent_before, from, limit]).await?.iter().map(read).collect()
    }
}
