//! Keeps counts of each account's instances, updated on every change to an instance.

use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::{HostId, Time, UserId};
use muster_scheduler::AccountRecord;
use muster_validator::{Instance, Job};
use std::collections::{BTreeMap, HashMap};

/// BOINC does not count an account's valid results, so an import counts this much credit as one valid result.
const CREDIT_PER_IMPORTED_RESULT: f64 = 10.0;
const MAX_IMPORTED_RESULTS: f64 = 1e9;
/// An account with fewer invalid results than this may just be unlucky, and is not a suspect.
const MIN_SUSPECT_RESULTS: i64 = 10;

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
            if let Some(sent) = after.assignment.as_ref().filter(|_| before.state != after.state) {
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

/// An account that returns many invalid results.
pub struct SuspectAccount {
    pub user: UserId,
    pub email: String,
    pub record: AccountRecord,
    /// The account's host with the most errors, among those that are not banned.
    pub worst_host: HostId,
}

impl Session {
    /// Returns the users' records, omitting accounts that were never sent an instance. The rows are not locked, so
    /// several servers may each give an account the rest of its limit at the same moment.
    pub async fn account_records(&mut self, users: &[UserId], now: Time) -> Result<HashMap<UserId, AccountRecord>> {
        let find = "SELECT account_records.* FROM given CROSS JOIN account_records WHERE user_id = given.id";
        let rows = self.query_set(find, RowSet::of_ids(users)).await?;
        rows.iter().map(|row| Ok((row.get("user_id")?, read_record(row, now)?))).collect()
    }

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

    /// Returns the accounts that have had an invalid result since `since`, and have either a run of invalid results or
    /// one for every ten valid results. The worst come first. An account whose hosts are all banned is omitted.
    pub async fn suspect_accounts(&mut self, since: Time, now: Time, limit: usize) -> Result<Vec<SuspectAccount>> {
        let find = "SELECT * FROM (
                SELECT account_records.*, email,
                    (SELECT hosts.id FROM hosts CROSS JOIN host_errors WHERE hosts.user_id = account_records.user_id
                        AND host_id = hosts.id AND hosts.settings NOT LIKE '%\"banned\":true%'
                        ORDER BY errors DESC, hosts.id LIMIT 1) AS worst_host
                FROM account_records CROSS JOIN users
                WHERE invalid_at > 0 AND invalid_at >= $1 AND users.id = account_records.user_id AND NOT deleted
                    AND (strikes >= $2 OR (invalid >= $2 AND 10 * invalid >= valid))
            ) AS found WHERE worst_host IS NOT NULL ORDER BY invalid DESC, user_id LIMIT $3";
        let read = |row: &Row| {
            Ok(SuspectAccount {
                user: row.get("user_id")?,
                email: row.get("email")?,
                record: read_record(row, now)?,
                worst_host: row.get("worst_host")?,
            })
        };
        self.query(find, params![since, MIN_SUSPECT_RESULTS, limit]).await?.iter().map(read).collect()
    }
}

fn read_record(row: &Row, now: Time) -> Result<AccountRecord> {
    let is_today = row.get::<i64>("day")? >= AccountRecord::day(row.get("user_id")?, now);
    Ok(AccountRecord {
        in_progress: row.get("in_progress")?,
        pending: row.get("pending")?,
        valid: row.get("valid")?,
        invalid: row.get("invalid")?,
        timed_out: row.get("timed_out")?,
        strikes: row.get("strikes")?,
        sent_today: if is_today { row.get("sent_today")? } else { 0 },
    })
}
