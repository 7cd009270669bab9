//! The credit ledger. An entry is written in the transaction that adds it to the totals.

use super::host_app_versions::ANONYMOUS_VERSION;
use super::totals::{ALL_APPS, Balance};
use crate::driver::{Json, Row, RowSet, params};
use crate::{CreditAccount, CreditHolder, Result, Session};
use muster_protocol::{InstanceKey, JobId, TeamId, Time, UserId};
use muster_validator::credit::CreditGrant;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The weight of the newest sample in a host's turnaround.
const TURNAROUND_WEIGHT: f64 = 0.3;

pub struct LedgerEntry {
    pub grant: CreditGrant,
    /// The id of the trickle message that earned the credit. `None` for a valid instance's credit.
    pub trickle: Option<i64>,
    /// The team that the user was in when the credit was granted.
    pub team: Option<TeamId>,
    pub granted_at: Time,
}

impl LedgerEntry {
    pub(crate) fn accounts(&self) -> impl Iterator<Item = CreditAccount> + use<> {
        let CreditGrant { app, version, host, user, .. } = self.grant;
        let personal = [
            (CreditHolder::Host, host.0, ALL_APPS),
            (CreditHolder::User, user.0, ALL_APPS),
            (CreditHolder::User, user.0, app),
            (CreditHolder::Version, version.unwrap_or(ANONYMOUS_VERSION).0, app),
        ];
        let of_team = self.team.map(|team| [(CreditHolder::Team, team.0, ALL_APPS), (CreditHolder::Team, team.0, app)]);
        let all = personal.into_iter().chain(of_team.into_iter().flatten());
        all.map(|(holder, id, app)| CreditAccount { holder, id, app })
    }
}

impl Session {
    /// Grants credit. The apps' PFC statistics must be locked. Paying an instance or a trickle a second time fails the
    /// transaction.
    pub async fn grant_credit(&mut self, grants: &[CreditGrant], trickle: Option<i64>, now: Time) -> Result<()> {
        let teams = self.teams_of(&Vec::from_iter(BTreeSet::from_iter(grants.iter().map(|grant| grant.user)))).await?;
        let entry = |grant: &CreditGrant| LedgerEntry {
            team: teams.get(&grant.user).copied(),
            grant: grant.clone(),
            trickle,
            granted_at: now,
        };
        let entries: Vec<_> = grants.iter().map(entry).collect();
        let mut balances = self.add_ledger_entries(&entries, now).await?;
        for entry in &entries {
            for account in entry.accounts() {
                let balance = balances.entry(account).or_default();
                balance.totals.add_for_work(entry.grant.amount, entry.grant.turnaround.unwrap_or_default(), now);
                if let Some(seconds) = entry.grant.turnaround {
                    let weight = if balance.paid_instances == 0 { 1.0 } else { TURNAROUND_WEIGHT };
                    balance.turnaround += weight * (seconds - balance.turnaround);
                    balance.paid_instances += 1;
                }
            }
        }
        self.store_balances(balances).await?;
        self.add_to_daily_credit(&entries, now).await
    }

    /// Inserts ledger entries. Returns the affected balances, locked and not yet changed.
    pub(crate) async fn add_ledger_entries(
        &mut self,
        entries: &[LedgerEntry],
        now: Time,
    ) -> Result<BTreeMap<CreditAccount, Balance>> {
        let set = RowSet::of(entries)
            .column("job_id", |entry| entry.grant.instance.job)
            .column("number", |entry| entry.grant.instance.number)
            .column("trickle_id", |entry| entry.trickle.unwrap_or(0))
            .column("app_id", |entry| entry.grant.app)
            .column("version_id", |entry| entry.grant.version.unwrap_or(ANONYMOUS_VERSION))
            .column("user_id", |entry| entry.grant.user)
            .column("host_id", |entry| entry.grant.host)
            .column("team_id", |entry| entry.team)
            .column("amount", |entry| entry.grant.amount)
            .column("granted_at", |entry| entry.granted_at)
            .column("reckoning", |entry| Json(&entry.grant.breakdown));
        self.insert("ledger", set).await?;

        self.lock_balances(&entries.iter().flat_map(LedgerEntry::accounts).collect::<Vec<_>>(), now).await
    }

    /// Returns the jobs' ledger entries, ordered by job, instance and trickle.
    pub async fn ledger_entries_of(&mut self, jobs: &[JobId]) -> Result<Vec<LedgerEntry>> {
        let find =
            "SELECT job_id, number, trickle_id, app_id, version_id, user_id, host_id, team_id, amount, granted_at,
            reckoning FROM given CROSS JOIN ledger WHERE job_id = given.id ORDER BY 1, 2, 3";
        self.query_set(find, RowSet::of_ids(jobs)).await?.iter().map(read_entry).collect()
    }

    pub async fn last_trickle_entry(&mut self, instance: InstanceKey) -> Result<Option<LedgerEntry>> {
        let find = "SELECT * FROM ledger WHERE job_id = $1 AND number = $2 AND trickle_id > 0 ORDER BY trickle_id DESC LIMIT 1";
        self.query_one(find, params![instance.job, instance.number]).await?.as_ref().map(read_entry).transpose()
    }

    /// Adds the amounts of entries that are being purged from the ledger to the opening balances.
    pub(crate) async fn carry_forward(&mut self, entries: &[LedgerEntry], now: Time) -> Result<()> {
        let mut balances =
            self.lock_balances(&entries.iter().flat_map(LedgerEntry::accounts).collect::<Vec<_>>(), now).await?;
        for entry in entries {
            entry.accounts().for_each(|account| balances.entry(account).or_default().opening += entry.grant.amount);
        }
        self.store_balances(balances).await
    }

    async fn teams_of(&mut self, users: &[UserId]) -> Result<HashMap<UserId, TeamId>> {
        let find = "SELECT users.id, team_id FROM given CROSS JOIN users WHERE users.id = given.id AND coalesce(team_id, 0) > 0";
        let rows = self.query_set(find, RowSet::of_ids(users)).await?;
        rows.iter().map(|row| Ok((row.get("id")?, row.get("team_id")?))).collect()
    }
}

fn read_entry(row: &Row) -> Result<LedgerEntry> {
    let grant = CreditGrant {
        instance: row.instance_key()?,
        app: row.get("app_id")?,
        version: Some(row.get("version_id")?).filter(|&version| version != ANONYMOUS_VERSION),
        host: row.get("host_id")?,
        user: row.get("user_id")?,
        amount: row.get("amount")?,
        turnaround: None,
        breakdown: row.json("reckoning")?,
    };
    let trickle = Some(row.get("trickle_id")?).filter(|&id| id != 0);
    Ok(LedgerEntry { grant, trickle, team: row.optional("team_id")?, granted_at: row.get("granted_at")? })
}
