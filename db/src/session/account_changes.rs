//! Gathers a transaction's changes to the counts of each account's instances, and stores them at commit.

use super::Session;
use crate::Result;
use crate::driver::RowSet;
use muster_protocol::{Time, UserId};
use muster_scheduler::AccountRecord;
use muster_validator::{Instance, Job};
use std::collections::BTreeMap;

/// BOINC does not count an account's valid results, so an import counts this much credit as one valid result.
const CREDIT_PER_IMPORTED_RESULT: f64 = 10.0;
const MAX_IMPORTED_RESULTS: f64 = 1e9;

/// A transaction's changes to the account records. They are written at commit, so that their locks are held briefly.
#[derive(Default)]
pub(crate) struct AccountChanges {
    by_user: BTreeMap<UserId, AccountRecord>,
    /// When the changes happened. `None` if they only carry over imported history.
    happened_at: Option<Time>,
}

impl AccountChanges {
    pub(crate) fn count(&mut self, job: &Job, before: &[Instance], now: Time) {
        for (index, after) in job.instances.iter().enumerate() {
            let unsent = Instance::unsent(after.number);
            let before = before.get(index).unwrap_or(&unsent);
            let Some(sent) = &after.assignment else { continue };
            if before.state != after.state {
                self.by_user.entry(sent.user).or_default().count_change(job, before, after);
                self.happened_at = Some(now);
            }
        }
    }

    pub(crate) fn count_imported_credit(&mut self, user: UserId, credit: f64) {
        if credit > 0.0 {
            let results = (credit / CREDIT_PER_IMPORTED_RESULT).ceil().min(MAX_IMPORTED_RESULTS);
            self.by_user.entry(user).or_default().valid += results as i64;
        }
    }

    /// Keeps the changes from counting as today's.
    pub(crate) fn backdate(&mut self) {
        self.happened_at = None;
        for change in self.by_user.values_mut() {
            change.sent_today = 0;
            change.strikes = 0;
        }
    }
}

impl Session {
    pub(crate) async fn store_account_changes(&mut self, changes: AccountChanges) -> Result<()> {
        let now = changes.happened_at.unwrap_or_default();
        let changes = Vec::from_iter(changes.by_user);
        let set = RowSet::of(&changes)
            .column("user_id", |(user, _)| *user)
            .column("in_progress", |(_, change)| change.in_progress)
            .column("pending", |(_, change)| change.pending)
            .column("valid", |(_, change)| change.valid)
            .column("invalid", |(_, change)| change.invalid)
            .column("timed_out", |(_, change)| change.timed_out)
            .column("strikes", |(_, change)| change.strikes)
            .column("invalid_at", |(_, change)| if change.invalid > 0 { now } else { Time(0) })
            .column("day", |(user, _)| AccountRecord::day(*user, now))
            .column("sent_today", |(_, change)| change.sent_today);
        let add = "ON CONFLICT (user_id) DO UPDATE SET
            in_progress = account_records.in_progress + excluded.in_progress,
            pending = account_records.pending + excluded.pending,
            valid = account_records.valid + excluded.valid,
            invalid = account_records.invalid + excluded.invalid,
            timed_out = account_records.timed_out + excluded.timed_out,
            strikes = account_records.strikes / CASE WHEN excluded.valid > 0 THEN 2 ELSE 1 END + excluded.strikes,
            invalid_at = CASE WHEN excluded.invalid_at > 0 THEN excluded.invalid_at ELSE account_records.invalid_at END,
            day = CASE WHEN excluded.day > account_records.day THEN excluded.day ELSE account_records.day END,
            sent_today = excluded.sent_today
                + CASE WHEN excluded.day > account_records.day THEN 0 ELSE account_records.sent_today END";
        self.upsert("account_records", set, add).await
    }
}
