//! Tracks which hosts have had jobs of a *spread* submission, of which no host may get more than its share, and which
//! hosts are *reserved*: sent no new work, so that they become free for an exclusive submission.

use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::{HostId, QueueId, SubmissionId, Time};
use muster_scheduler::{Reservation, SpreadCounts};
use std::collections::{BTreeMap, HashMap};

/// How many jobs of a spread submission a host has had.
struct HostCount {
    submission: SubmissionId,
    host: HostId,
    jobs: u64,
}

impl Session {
    pub async fn lock_spread(&mut self, submission: SubmissionId, hosts: &[HostId]) -> Result<SpreadCounts> {
        let lock = self.dialect().lock("SELECT hosts_with_extra FROM submissions WHERE id = $1", "submissions");
        let with_extra = self.query_row(&lock, params![submission]).await?.get("hosts_with_extra")?;
        let find = "SELECT host_id, tasks FROM given CROSS JOIN spreads WHERE submission_id = given.submission AND host_id = given.host";
        let set = RowSet::of(hosts).column("host", |id| *id).column("submission", |_| submission);
        let rows = self.query_set(find, set).await?;
        let by_host = rows.iter().map(|row| Ok((row.get("host_id")?, row.get("tasks")?))).collect::<Result<_>>()?;
        Ok(SpreadCounts { by_host, with_extra })
    }

    pub(crate) async fn store_spreads(&mut self, spreads: &BTreeMap<SubmissionId, SpreadCounts>) -> Result<()> {
        let mut counts = Vec::new();
        for (&submission, spread) in spreads {
            counts.extend(spread.by_host.iter().map(|(&host, &jobs)| HostCount { submission, host, jobs }));
        }
        let set = RowSet::of(&counts)
            .column("submission_id", |count| count.submission)
            .column("host_id", |count| count.host)
            .column("tasks", |count| count.jobs);
        self.upsert("spreads", set, "ON CONFLICT (submission_id, host_id) DO UPDATE SET tasks = excluded.tasks")
            .await?;
        let extras: Vec<_> = spreads.iter().map(|(&id, spread)| (id, spread.with_extra)).collect();
        let set = RowSet::of(&extras).key("id", |&(id, _)| id).column("hosts_with_extra", |&(_, count)| count);
        self.update("submissions", set).await
    }

    pub async fn reservations_of(&self, hosts: &[HostId]) -> Result<HashMap<HostId, Reservation>> {
        let find = "SELECT host_id, submission_id, since FROM given CROSS JOIN reservations WHERE host_id = given.host";
        let read = |row: &Row| {
            Ok((row.get("host_id")?, Reservation { submission: row.get("submission_id")?, since: row.get("since")? }))
        };
        self.query_set(find, RowSet::of(hosts).column("host", |id| *id)).await?.iter().map(read).collect()
    }

    /// Returns whether the host may reserve itself for the submission. Other hosts' earlier reservations must be fewer
    /// than both `max_reservations` and the submission's unsent instances.
    pub async fn can_reserve(
        &mut self,
        host: HostId,
        wanted: Reservation,
        max_reservations: u64,
        now: Time,
    ) -> Result<bool> {
        let earlier = "SELECT count(*) AS earlier FROM reservations
            WHERE submission_id = $1 AND since > $4 AND since <= $3 AND (since < $3 OR host_id < $2 OR $3 = $5) AND host_id <> $2";
        let values = params![wanted.submission, host, wanted.since, now - Reservation::DURATION, now];
        let earlier: u64 = self.query_row(earlier, values).await?.get("earlier")?;
        let further = "SELECT number FROM queues CROSS JOIN queue_entries CROSS JOIN instances
            WHERE submission_id = $1 AND queue_id = queues.id AND instances.job_id = queue_entries.job_id AND state = 'unsent'
            LIMIT 1 OFFSET $2";
        Ok(earlier < max_reservations && self.query_one(further, params![wanted.submission, earlier]).await?.is_some())
    }

    pub async fn store_reservation(&mut self, host: HostId, reservation: Option<Reservation>) -> Result<()> {
        self.execute("DELETE FROM reservations WHERE host_id = $1", params![host]).await?;
        let set = RowSet::of(reservation.as_slice())
            .column("host_id", |_| host)
            .column("submission_id", |reservation| reservation.submission)
            .column("since", |reservation| reservation.since);
        self.insert("reservations", set).await
    }

    /// Deletes the spread counts of submissions whose first queue has closed. Only that queue holds jobs that were
    /// never sent.
    pub(crate) async fn delete_spreads(&mut self, closed: &[QueueId]) -> Result<()> {
        let submissions =
            "SELECT submission_id FROM given CROSS JOIN queues WHERE queues.id = given.id AND NOT lane_again";
        let forget = format!("DELETE FROM spreads WHERE submission_id IN ({submissions})");
        self.execute_set(&forget, RowSet::of_ids(closed)).await
    }
}
