//! Provides what the scheduler needs to split a small batch over the idle hosts.

use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::{BatchId, HostId, Time};
use muster_scheduler::{Catalog, IdleHost, InstanceCounts, Opening, Queues};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// No work is left for a host that is due later than this, or after so many others.
const MAX_WAIT: Duration = Duration::from_secs(20 * 60);
const MAX_IDLE_HOSTS: usize = 1024;

impl Session {
    /// Returns the openings of the batches in `queues`, which are about to replace the catalog's queues.
    pub(super) async fn openings(
        &mut self,
        catalog: &Catalog,
        queues: &Queues,
        now: Time,
    ) -> Result<HashMap<BatchId, Opening>> {
        let on_offer = queues.batches_on_offer();
        let mut openings = HashMap::clone(&catalog.openings);
        openings.retain(|batch, _| on_offer.contains(batch));
        let opened = &on_offer - &catalog.queues.batches_on_offer();
        if opened.is_empty() {
            return Ok(openings);
        }
        let idle_hosts = self.idle_hosts(now).await?;
        if !idle_hosts.is_empty() {
            let counts = self.instance_counts_of(&Vec::from_iter(on_offer)).await?;
            openings.extend(queues.openings(&opened, &counts, &idle_hosts, now));
        }
        Ok(openings)
    }

    async fn idle_hosts(&mut self, now: Time) -> Result<Arc<[IdleHost]>> {
        let find = "SELECT id, idle_cores, idle_coprocessors, expected_by FROM hosts
            WHERE expected_by > 0 AND expected_by BETWEEN $1 AND $2 ORDER BY expected_by LIMIT $3";
        let read = |row: &Row| {
            Ok(IdleHost {
                id: row.get("id")?,
                cores: row.get("idle_cores")?,
                coprocessors: row.get("idle_coprocessors")?,
                expected_by: row.get("expected_by")?,
            })
        };
        self.query(find, params![now, now + MAX_WAIT, MAX_IDLE_HOSTS]).await?.iter().map(read).collect()
    }

    async fn instance_counts_of(&mut self, batches: &[BatchId]) -> Result<HashMap<BatchId, InstanceCounts>> {
        let find = "SELECT batches.id, unsent, in_progress FROM given CROSS JOIN batches WHERE batches.id = given.id";
        let read = |row: &Row| {
            Ok((row.get("id")?, InstanceCounts { unsent: row.get("unsent")?, in_progress: row.get("in_progress")? }))
        };
        self.query_set(find, RowSet::of_ids(batches)).await?.iter().map(read).collect()
    }

    /// Returns those of the hosts that have an instance of the batch in progress.
    pub async fn holders_among(&mut self, hosts: &[HostId], batch: BatchId) -> Result<HashSet<HostId>> {
        // Unlike `EXISTS`, which PostgreSQL may turn into a join, these subqueries always start from the host.
        let find = "SELECT id FROM given WHERE (
            SELECT 1 FROM instances WHERE host_id = given.id AND state = 'in_progress'
                AND (SELECT batch_id FROM jobs WHERE jobs.id = job_id) = given.batch LIMIT 1) IS NOT NULL";
        let set = RowSet::of_ids(hosts).column("batch", |_| batch);
        self.query_set(find, set).await?.iter().map(|row| row.get("id")).collect()
    }
}
