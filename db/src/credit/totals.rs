//! The credit totals of users, hosts, teams and versions, over all apps and for each.

use crate::driver::{Row, RowSet, from_column, params};
use crate::{Result, Session};
use muster_protocol::{AppId, Time};
use muster_validator::credit::CreditTotals;
use std::collections::BTreeMap;

pub(crate) const USER: &str = "user";
pub(crate) const HOST: &str = "host";
pub(crate) const ALL_APPS: AppId = AppId(0);
const COLUMNS: &str = "holder_kind, holder_id, for_app, total, recent, updated_at, opening, paid_instances, turnaround";

/// The kind of credit holder. The variants are sorted by name, which is the order in which their rows are locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CreditHolder {
    Host,
    Team,
    User,
    Version,
}

from_column!(CreditHolder => &str, |name| Self::ALL.into_iter().find(|holder| holder.name() == name));

impl CreditHolder {
    pub const ALL: [CreditHolder; 4] =
        [CreditHolder::Host, CreditHolder::Team, CreditHolder::User, CreditHolder::Version];

    pub fn name(self) -> &'static str {
        [HOST, "team", USER, "version"][self as usize]
    }
}

/// Identifies one holder's total, for one app or over all apps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CreditAccount {
    pub(crate) holder: CreditHolder,
    pub(crate) id: i64,
    pub(crate) app: AppId,
}

impl CreditAccount {
    pub fn is_over_all_apps(&self) -> bool {
        self.app == ALL_APPS
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Balance {
    pub(crate) totals: CreditTotals,
    /// The opening balance: the part of the total that has no ledger entries, because it was imported or purged.
    pub(crate) opening: f64,
    pub(crate) paid_instances: u64,
    pub(crate) turnaround: f64,
}

/// What one user, team or version has earned with one app.
pub struct AppCredit {
    pub app: AppId,
    pub totals: CreditTotals,
    pub instances: u64,
}

impl Session {
    pub(crate) async fn create_balances(&mut self, holder: CreditHolder, ids: &[i64], now: Time) -> Result<()> {
        let balances = ids.iter().map(|&id| (CreditAccount { holder, id, app: ALL_APPS }, Balance::empty(now)));
        self.store_balances(balances.collect()).await
    }

    /// Locks and returns the accounts' balances. An account without a row gets an empty balance. Only a per-app account
    /// can lack a row, and the app's lock covers those accounts.
    pub(crate) async fn lock_balances(
        &self,
        accounts: &[CreditAccount],
        now: Time,
    ) -> Result<BTreeMap<CreditAccount, Balance>> {
        let mut balances: BTreeMap<_, _> = accounts.iter().map(|&account| (account, Balance::empty(now))).collect();
        let select = format!(
            "SELECT {COLUMNS} FROM given CROSS JOIN credit
            WHERE holder_kind = given.kind AND holder_id = given.id AND for_app = given.app"
        );
        let lock = self.dialect().lock_in_order(select, "credit", "1, 2, 3");
        let distinct: Vec<_> = balances.keys().copied().collect();
        let set = RowSet::of(&distinct)
            .column("kind", |account| account.holder.name())
            .column("id", |account| account.id)
            .column("app", |account| account.app);
        for row in self.query_set(&lock, set).await? {
            balances.insert(read_account(&row)?, read_balance(&row)?);
        }
        Ok(balances)
    }

    pub(crate) async fn store_balances(&mut self, balances: BTreeMap<CreditAccount, Balance>) -> Result<()> {
        let balances = Vec::from_iter(balances);
        let set = RowSet::of(&balances)
            .column("holder_kind", |(account, _)| account.holder.name())
            .column("holder_id", |(account, _)| account.id)
            .column("for_app", |(account, _)| account.app)
            .column("total", |(_, balance)| balance.totals.total)
            .column("recent", |(_, balance)| balance.totals.recent)
            .column("updated_at", |(_, balance)| balance.totals.updated_at)
            .column("opening", |(_, balance)| balance.opening)
            .column("paid_instances", |(_, balance)| balance.paid_instances)
            .column("turnaround", |(_, balance)| balance.turnaround)
            .column("standing", |(_, balance)| balance.totals.rank_key());
        let replace = "ON CONFLICT (holder_kind, holder_id, for_app) DO UPDATE SET total = excluded.total,
            recent = excluded.recent, updated_at = excluded.updated_at, opening = excluded.opening,
            paid_instances = excluded.paid_instances, turnaround = excluded.turnaround, standing = excluded.standing";
        self.upsert("credit", set, replace).await
    }

    /// Returns the next accounts whose recent credit is above `min_recent` and was last updated at or before `until`.
    pub async fn stale_accounts(
        &mut self,
        holder: CreditHolder,
        after: Option<CreditAccount>,
        (min_recent, until): (f64, Time),
        limit: usize,
    ) -> Result<Vec<CreditAccount>> {
        let find = "SELECT holder_kind, holder_id, for_app FROM credit WHERE holder_kind = $1
            AND (holder_id, for_app) > ($2, $3) AND recent > $4 AND updated_at <= $5 ORDER BY holder_id, for_app LIMIT $6";
        let (id, app) = after.map_or((-1, ALL_APPS), |account| (account.id, account.app));
        let rows = self.query(find, params![holder.name(), id, app, min_recent, until, limit]).await?;
        rows.iter().map(read_account).collect()
    }

    /// Decays the accounts' recent credit up to `now`.
    pub async fn decay_recent_credit(&mut self, accounts: &[CreditAccount], now: Time) -> Result<()> {
        let mut balances = self.lock_balances(accounts, now).await?;
        balances.values_mut().for_each(|balance| balance.totals.add(0.0, now));
        self.store_balances(balances).await
    }

    /// Returns the per-app credit of each of `ids` that has any. Version 0 stands for the anonymous platform.
    pub async fn credit_by_app(&mut self, holder: CreditHolder, ids: &[i64]) -> Result<BTreeMap<i64, Vec<AppCredit>>> {
        let find = format!(
            "SELECT {COLUMNS} FROM given CROSS JOIN credit WHERE holder_kind = given.kind AND holder_id = given.id
            AND for_app > 0 ORDER BY for_app"
        );
        let mut credit = BTreeMap::<_, Vec<_>>::new();
        for row in self.query_set(&find, RowSet::of_ids(ids).column("kind", |_| holder.name())).await? {
            credit.entry(row.get("holder_id")?).or_default().push(AppCredit::read(&row)?);
        }
        Ok(credit)
    }
}

impl AppCredit {
    pub(crate) fn read(row: &Row) -> Result<AppCredit> {
        Ok(AppCredit { app: row.get("for_app")?, totals: read_totals(row)?, instances: row.get("paid_instances")? })
    }
}

impl Balance {
    fn empty(now: Time) -> Balance {
        Balance { totals: CreditTotals { updated_at: now, ..CreditTotals::default() }, ..Balance::default() }
    }
}

fn read_account(row: &Row) -> Result<CreditAccount> {
    Ok(CreditAccount { holder: row.get("holder_kind")?, id: row.get("holder_id")?, app: row.get("for_app")? })
}

fn read_balance(row: &Row) -> Result<Balance> {
    let opening = row.get("opening")?;
    let paid_instances = row.get("paid_instances")?;
    let turnaround = row.get("turnaround")?;
    Ok(Balance { totals: read_totals(row)?, opening, paid_instances, turnaround })
}

pub(crate) fn read_totals(row: &Row) -> Result<CreditTotals> {
    Ok(CreditTotals { total: row.get("total")?, recent: row.get("recent")?, updated_at: row.get("updated_at")? })
}
