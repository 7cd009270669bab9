//! Removes finished jobs with all that belongs to them.

use super::outcome_counts::{ADD_OUTCOMES, OutcomeCounts, with_outcomes};
use crate::driver::RowSet;
use crate::{LedgerEntry, Result, Session};
use muster_protocol::Time;
use muster_validator::Job;
use std::collections::BTreeMap;

/// What a purge changes in one batch's counts.
#[derive(Default)]
struct PurgedCounts {
    jobs: u64,
    validated: u64,
    outcomes: OutcomeCounts,
}

impl Session {
    /// Deletes the jobs. They must be locked, and `entries` must be all of their ledger entries. Any queue entries that
    /// the jobs leave behind are removed when next read.
    pub async fn purge_jobs(&mut self, jobs: &[Job], entries: &[LedgerEntry], now: Time) -> Result<()> {
        for (table, column) in [
            ("ledger", "job_id"),
            ("outputs", "job_id"),
            ("imported_outputs", "job_id"),
            ("group_results", "job_id"),
            ("instance_logs", "job_id"),
            ("instances", "job_id"),
            ("jobs", "id"),
        ] {
            let remove = format!("DELETE FROM {table} WHERE {column} IN (SELECT job FROM given)");
            self.execute_set(&remove, RowSet::of(jobs).column("job", |job| job.id)).await?;
        }
        self.carry_forward(entries, now).await?;
        let mut tallies = BTreeMap::<_, PurgedCounts>::new();
        for job in jobs {
            let purged = tallies.entry(job.batch).or_default();
            purged.jobs += 1;
            purged.validated += u64::from(job.progress.canonical.is_some());
            purged.outcomes.add_change(OutcomeCounts::of_job(job.progress, &job.instances), OutcomeCounts::default());
        }
        let or_fail = self.dialect().or_fail();
        let count = format!(
            "UPDATE {or_fail} batches SET purged = purged + more, purged_validated = purged_validated + more_validated,
            {ADD_OUTCOMES} FROM given WHERE batches.id = given.id"
        );
        let tallies = Vec::from_iter(tallies);
        let set = RowSet::of(&tallies)
            .column("id", |&(batch, _)| batch)
            .column("more", |(_, purged)| purged.jobs)
            .column("more_validated", |(_, purged)| purged.validated);
        // This waits for all the deletions, because the caller archives the jobs only if they succeed.
        self.query_set(&count, with_outcomes(set, |(_, purged)| purged.outcomes)).await.map(drop)
    }
}
