//! Provides what the scheduler needs to leave long jobs to the hosts that stay on.

use super::separation::{LATEST_CALLERS, hour_of};
use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::{BatchId, HostId, Time};
use muster_scheduler::RunningInstances;
use std::collections::HashMap;

impl Session {
    /// Returns hosts that have called since `since`, the most recent hour first.
    pub async fn recently_active_hosts(&mut self, since: Time, limit: usize) -> Result<Vec<HostId>> {
        let rows = self.query(LATEST_CALLERS, params![hour_of(since), since, limit]).await?;
        rows.iter().map(|row| row.get("id")).collect()
    }

    /// Summarises the instances that each host has in progress, batch by batch.
    pub async fn running_instances(
        &mut self,
        hosts: &[HostId],
    ) -> Result<HashMap<(HostId, BatchId), RunningInstances>> {
        let in_given_ids = self.dialect().in_given_ids();
        let find = format!(
            "SELECT host_id, batch_id, count(*) AS instances, max(sent_at) AS last_sent, max(expected_seconds) AS expected_seconds
            FROM instances CROSS JOIN jobs
            WHERE host_id {in_given_ids} AND state = 'in_progress' AND jobs.id = job_id GROUP BY host_id, batch_id"
        );
        let read = |row: &Row| {
            let running = RunningInstances {
                instances: row.get("instances")?,
                last_sent: row.get("last_sent")?,
                expected_seconds: row.get("expected_seconds")?,
            };
            Ok(((row.get("host_id")?, row.get("batch_id")?), running))
        };
        self.query_set(&find, RowSet::of_ids(hosts)).await?.iter().map(read).collect()
    }

    /// Returns the number of the batch's unsent instances.
    pub async fn unsent_in(&mut self, batch: BatchId) -> Result<u64> {
        let find = "SELECT unsent FROM batches WHERE id = $1";
        self.query_one(find, params![batch]).await?.map_or(Ok(0), |row| row.get("unsent"))
    }
}
