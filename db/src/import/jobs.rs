//! Stores imported jobs, in whatever state they are.

use crate::driver::RowSet;
use crate::{LedgerEntry, NamedJob, Result, Session};
use muster_config::Config;
use muster_protocol::{InstanceKey, JobId, Time};
use muster_validator::Job;

/// A workunit, under its BOINC id.
pub struct ImportedJob {
    pub id: JobId,
    pub spec: NamedJob,
}

/// The BOINC data of an instance that `Job` does not hold.
pub struct ImportedInstance {
    pub key: InstanceKey,
    /// BOINC's result id.
    pub id: i64,
    /// The position, name and certificate of each output that its host may still upload.
    pub awaited_outputs: Vec<(u32, String, String)>,
}

impl Session {
    /// Inserts the jobs and returns them as if loaded, with no instances. The caller sets their state and passes them
    /// to [`Session::store_imported_jobs`]. Both lists are in order of id.
    pub async fn begin_imported_jobs(&mut self, jobs: &[ImportedJob], now: Time) -> Result<Vec<Job>> {
        self.insert_named_jobs(&Vec::from_iter(jobs.iter().map(|job| (job.id, &job.spec))), now).await
    }

    /// Stores the jobs' state. `entries` are ledger entries for credit that the imported totals already include.
    pub async fn store_imported_jobs(
        &mut self,
        jobs: &[Job],
        instances: &[ImportedInstance],
        entries: &[LedgerEntry],
        config: &Config,
        now: Time,
    ) -> Result<()> {
        self.store_jobs(jobs, config, now).await?;
        // Imported changes are history, and must not count as current activity.
        self.pending_counts.backdate();
        let ids = RowSet::of(instances)
            .key("job_id", |instance| instance.key.job)
            .key("number", |instance| instance.key.number)
            .column("id", |instance| instance.id);
        self.update("instances", ids).await?;

        let mut awaited = Vec::new();
        for instance in instances {
            awaited.extend(instance.awaited_outputs.iter().map(|output| (instance.key, output)));
        }
        let set = RowSet::of(&awaited)
            .column("job_id", |(key, _)| key.job)
            .column("number", |(key, _)| key.number)
            .column("position", |&(_, (position, ..))| *position)
            .column("name", |&(_, (_, name, _))| name)
            .column("certificate", |&(_, (.., certificate))| certificate);
        self.upsert("imported_outputs", set, "ON CONFLICT DO NOTHING").await?;
        self.subtract_from_opening_balances(entries, now).await
    }

    /// Enters credit in the ledger without paying it again. A total is its opening balance plus its ledger entries, so
    /// each amount moves out of the opening balance.
    async fn subtract_from_opening_balances(&mut self, entries: &[LedgerEntry], now: Time) -> Result<()> {
        let mut balances = self.add_ledger_entries(entries, now).await?;
        for entry in entries {
            for account in entry.accounts() {
                let balance = balances.entry(account).or_default();
                balance.opening -= entry.grant.amount;
                // Most projects keep no per-app totals. Such a total starts from the instances that are not yet purged.
                if balance.opening < 0.0 && !account.is_over_all_apps() {
                    balance.totals.total -= std::mem::take(&mut balance.opening);
                }
            }
        }
        self.store_balances(balances).await
    }
}
