//! Reads the counts of each account's instances.

use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::{HostId, Time, UserId};
use muster_scheduler::AccountRecord;
use std::collections::HashMap;

/// An account with fewer invalid results than this may just be unlucky, and is not a suspect.
const MIN_SUSPECT_RESULTS: i64 = 10;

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
    pub async fn account_records(&self, users: &[UserId], now: Time) -> Result<HashMap<UserId, AccountRecord>> {
        let find = "SELECT account_records.* FROM given CROSS JOIN account_records WHERE user_id = given.id";
        let rows = self.query_set(find, RowSet::of_ids(users)).await?;
        rows.iter().map(|row| Ok((row.get("user_id")?, read_record(row, now)?))).collect()
    }

    /// Returns the accounts that have had an invalid result since `since`, and have either a run of invalid results or
    /// one for every ten valid results. The worst come first. An account whose hosts are all banned is omitted.
    pub async fn suspect_accounts(&mut self, since: Time, now: Time, limit: usize) -> Result<Vec<SuspectAccount>> {
        let find = "SELECT * FROM (
                SELECT account_records.*, email,
                    (SELECT hosts.id FROM hosts CROSS JOIN host_errors WHERE hosts.user_id = account_records.user_id
                        AND host_id = hosts.id + 0 AND hosts.settings NOT LIKE '%\"banned\":true%'
                        ORDER BY errors DESC, hosts.id LIMIT 1) AS worst_host
                FROM account_records CROSS JOIN users
                WHERE invalid_at > 0 AND invalid_at >= $1 AND users.id = account_records.user_id + 0 AND NOT deleted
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
