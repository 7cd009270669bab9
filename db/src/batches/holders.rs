//! Finds the hosts that a batch is waiting for.

use super::lifecycle::ENDED;
use crate::driver::{Row, params};
use crate::{Result, Session};
use muster_protocol::{AppId, BatchId, Time};
use muster_scheduler::BatchHolder;

/// How many of a host's most recently sent instances are searched for its last success.
const RECENT_INSTANCES: usize = 100;

impl Session {
    /// Returns the unfinished batches that have sent every job and have instances in progress.
    pub async fn fully_sent_batches(&mut self, app: Option<AppId>) -> Result<Vec<BatchId>> {
        let find = format!(
            "SELECT id FROM batches WHERE published AND NOT cancelled AND ($1 IS NULL OR app_id = $1)
            AND {ENDED} < tasks AND in_progress > 0
            AND NOT EXISTS (SELECT 1 FROM queues WHERE batch_id = batches.id AND open AND NOT lane_again)"
        );
        self.query(&find, params![app]).await?.iter().map(|row| row.get("id")).collect()
    }

    /// Returns the hosts that are running undecided jobs of the batch, those with the most instances first.
    pub async fn holders_of(&mut self, batch: BatchId, now: Time) -> Result<Vec<BatchHolder>> {
        let find = "SELECT held.*, hosts.user_id, contacted_at,
                (SELECT max(returned_at) FROM (
                    SELECT returned_at, state FROM instances
                    WHERE host_id = hosts.id AND sent_at IS NOT NULL AND state <> 'in_progress' ORDER BY sent_at DESC LIMIT $2
                ) AS recent WHERE state IN ('unchecked', 'inconclusive', 'valid')) AS last_success
            FROM (
                SELECT host_id, count(*) AS instances, min(sent_at) AS first_sent, max(expected_seconds) AS expected_seconds
                FROM jobs CROSS JOIN instances
                WHERE batch_id = $1 AND canonical IS NULL AND failures = 0 AND job_id = jobs.id + 0 AND state || '' = 'in_progress'
                GROUP BY host_id
            ) AS held CROSS JOIN hosts WHERE hosts.id = held.host_id ORDER BY held.instances DESC, hosts.id";
        let read = |row: &Row| {
            Ok(BatchHolder {
                host: row.get("host_id")?,
                user: row.get("user_id")?,
                instances: row.get("instances")?,
                first_sent: row.get("first_sent")?,
                expected_seconds: row.get("expected_seconds")?,
                contacted_at: row.get("contacted_at")?,
                last_success: row.optional("last_success")?,
                account: Default::default(),
            })
        };
        let mut holders: Vec<_> =
            self.query(find, params![batch, RECENT_INSTANCES]).await?.iter().map(read).collect::<Result<_>>()?;
        let accounts = self.account_records(&Vec::from_iter(holders.iter().map(|holder| holder.user)), now).await?;
        for holder in &mut holders {
            holder.account = accounts.get(&holder.user).copied().unwrap_or_default();
        }
        Ok(holders)
    }
}
