//! Streams the tables of the statistics export row by row. Deleted accounts appear only in the totals and the lists of
//! deletions.

use crate::accounts::hosts::{HOST_COLUMNS, read_known_host};
use crate::accounts::teams::{TEAM_COLUMNS, TEAMS, read_team};
use crate::accounts::users::{USER_COLUMNS, read_user};
use crate::accounts::{hosts, users};
use crate::driver::params;
use crate::{AppCredit, CreditHolder, Error, KnownHost, Session, TeamListing};
use muster_config::DumpOrder;
use muster_model::{User, UserSettings};

fn order_by(order: DumpOrder, credit: &str) -> String {
    match order {
        DumpOrder::Id => format!("{credit}.holder_id"),
        DumpOrder::TotalCredit => format!("{credit}.total DESC, {credit}.holder_id"),
        DumpOrder::RecentCredit => format!("{credit}.recent DESC, {credit}.holder_id"),
    }
}

/// The export's totals. Users, hosts and teams are counted only if they have credit.
pub struct ExportTotals {
    pub users: u64,
    pub hosts: u64,
    pub teams: u64,
    pub erased_users: u64,
    pub erased_hosts: u64,
    pub credit: f64,
}

pub struct ExportedHost {
    pub known: KnownHost,
    pub owner: UserSettings,
    pub turnaround: f64,
}

impl Session {
    pub async fn export_totals(&mut self) -> crate::Result<ExportTotals> {
        let earned = |kind| format!("FROM credit WHERE holder_kind = '{kind}' AND for_app = 0 AND total > 0");
        let [users, hosts, teams] = ["user", "host", "team"].map(earned);
        let count = format!(
            "SELECT (SELECT count(*) {users}) AS users, (SELECT count(*) {hosts}) AS hosts,
                (SELECT count(*) {teams}) AS teams, (SELECT coalesce(sum(total), 0) {users}) AS credit,
                (SELECT count(*) FROM erasures WHERE kind = 'user') AS erased_users,
                (SELECT count(*) FROM erasures WHERE kind = 'host') AS erased_hosts"
        );
        let row = self.query_row(&count, params![]).await?;
        Ok(ExportTotals {
            users: row.get("users")?,
            hosts: row.get("hosts")?,
            teams: row.get("teams")?,
            erased_users: row.get("erased_users")?,
            erased_hosts: row.get("erased_hosts")?,
            credit: row.get("credit")?,
        })
    }

    pub async fn each_user<E: From<Error>>(
        &mut self,
        order: DumpOrder,
        mut callback: impl FnMut(User) -> Result<(), E>,
    ) -> Result<(), E> {
        let find = format!(
            "SELECT {USER_COLUMNS} FROM credit CROSS JOIN users WHERE {} AND total > 0 AND NOT deleted ORDER BY {}",
            users::WITH_CREDIT,
            order_by(order, "credit")
        );
        self.for_each_row(&find, |row| callback(read_user(&row)?)).await
    }

    pub async fn each_host<E: From<Error>>(
        &mut self,
        order: DumpOrder,
        mut callback: impl FnMut(ExportedHost) -> Result<(), E>,
    ) -> Result<(), E> {
        let find = format!(
            "SELECT {HOST_COLUMNS}, situation, profile, turnaround, users.settings AS owner
            FROM credit CROSS JOIN hosts CROSS JOIN users CROSS JOIN host_profiles
            WHERE {} AND total > 0 AND users.id = user_id AND NOT deleted AND host_id = hosts.id ORDER BY {}",
            hosts::WITH_CREDIT,
            order_by(order, "credit")
        );
        self.for_each_row(&find, |row| {
            let known = read_known_host(&row)?;
            callback(ExportedHost { known, owner: row.json("owner")?, turnaround: row.get("turnaround")? })
        })
        .await
    }

    /// Passes each team to `callback` with its founder's name and settings. With `with_members`, a team is passed once for
    /// each member. Otherwise, or if it has no members, it is passed once without a member.
    pub async fn each_team<E: From<Error>>(
        &mut self,
        order: DumpOrder,
        with_members: bool,
        mut callback: impl FnMut(TeamListing, Option<(String, UserSettings)>, Option<User>) -> Result<(), E>,
    ) -> Result<(), E> {
        let find = format!(
            "SELECT {TEAM_COLUMNS}, founder.name AS founder, founder.settings AS founder_settings, {USER_COLUMNS}
            FROM {TEAMS}
            LEFT JOIN users AS founder ON founder.id = founder_id AND NOT founder.deleted
            LEFT JOIN users ON {with_members} AND users.team_id = listed.id LEFT JOIN credit ON {}
            WHERE earned.total > 0 ORDER BY {}, users.id",
            users::WITH_CREDIT,
            order_by(order, "earned")
        );
        self.for_each_row(&find, |row| {
            let founder = row.optional("founder")?.zip(row.json("founder_settings")?);
            let member = row.optional::<i64>("id")?.map(|_| read_user(&row)).transpose()?;
            callback(read_team(&row)?, founder, member)
        })
        .await
    }

    /// Passes the id and the cross-project id of each deleted user or host to `callback`.
    pub async fn each_erasure<E: From<Error>>(
        &mut self,
        holder: CreditHolder,
        mut callback: impl FnMut(i64, String) -> Result<(), E>,
    ) -> Result<(), E> {
        let find = format!("SELECT id, cpid FROM erasures WHERE kind = '{}' ORDER BY id", holder.name());
        self.for_each_row(&find, |row| callback(row.get("id")?, row.get("cpid")?)).await
    }

    /// Passes each per-app credit total to `callback`, in order of holder id. A user's total comes with the account's
    /// settings.
    pub async fn each_app_credit<E: From<Error>>(
        &mut self,
        holder: CreditHolder,
        mut callback: impl FnMut(i64, Option<UserSettings>, AppCredit) -> Result<(), E>,
    ) -> Result<(), E> {
        let find = format!(
            "SELECT holder_id, for_app, total, recent, updated_at, paid_instances, settings
            FROM credit LEFT JOIN users ON holder_kind = 'user' AND users.id = holder_id
            WHERE holder_kind = '{}' AND for_app > 0 AND total > 0 AND NOT coalesce(deleted, FALSE)
                AND for_app NOT IN (SELECT id FROM apps WHERE removed) ORDER BY 1, 2",
            holder.name()
        );
        self.for_each_row(&find, |row| callback(row.get("holder_id")?, row.json("settings")?, AppCredit::read(&row)?))
            .await
    }
}
