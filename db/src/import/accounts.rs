//! Stores imported teams, users and hosts, with their credit.

use crate::accounts::separation::hour_of;
use crate::credit::totals::{ALL_APPS, Balance};
use crate::driver::{Json, RowSet};
use crate::{CreditAccount, CreditHolder, KnownHost, Measure, Result, SealedKeys, Session, TeamListing};
use muster_model::User;
use muster_protocol::{AppId, HostId, TeamId, Time, UserId};
use muster_validator::credit::CreditTotals;
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub struct ImportedUser {
    pub user: User,
    pub password_hash: Option<String>,
    /// `None` for a deleted user.
    pub keys: Option<SealedKeys>,
}

pub struct ImportedHost {
    pub known: KnownHost,
    /// The average seconds from sending an instance to its report.
    pub turnaround: f64,
}

/// What one user or team had earned with one app before the import.
pub struct OpeningBalance {
    pub holder: CreditHolder,
    pub id: i64,
    pub app: AppId,
    pub totals: CreditTotals,
    pub instances: u64,
}

/// A user's joining or leaving of a team.
pub struct ImportedTeamChange {
    pub user: UserId,
    pub team: TeamId,
    pub joined: bool,
    /// The user's total credit at the time.
    pub user_credit: f64,
    pub changed_at: Time,
}

/// The deletion of a user or a host.
pub struct ImportedErasure {
    pub id: i64,
    pub cross_project_id: String,
    pub erased_at: Time,
}

impl Session {
    pub async fn ids_among(&mut self, holder: CreditHolder, ids: BTreeSet<i64>) -> Result<BTreeSet<i64>> {
        let find =
            format!("SELECT known.id FROM given CROSS JOIN {}s AS known WHERE known.id = given.id", holder.name());
        let rows = self.query_set(&find, RowSet::of_ids(&Vec::from_iter(ids))).await?;
        rows.iter().map(|row| row.get("id")).collect()
    }

    pub async fn deleted_among(&mut self, users: &[UserId]) -> Result<BTreeSet<UserId>> {
        let find = "SELECT users.id FROM given CROSS JOIN users WHERE users.id = given.id AND deleted";
        self.query_set(find, RowSet::of_ids(users)).await?.iter().map(|row| row.get("id")).collect()
    }

    pub async fn emails_among(&mut self, emails: &[&str]) -> Result<BTreeSet<String>> {
        let find = "SELECT email FROM given CROSS JOIN users WHERE email = given.wanted";
        let rows = self.query_set(find, RowSet::of(emails).column("wanted", |email| *email)).await?;
        rows.iter().map(|row| row.get("email")).collect()
    }

    pub async fn team_names_among(&mut self, names: &[&str]) -> Result<BTreeSet<String>> {
        let find = "SELECT name FROM given CROSS JOIN teams WHERE name = given.wanted";
        let rows = self.query_set(find, RowSet::of(names).column("wanted", |name| *name)).await?;
        rows.iter().map(|row| row.get("name")).collect()
    }

    pub async fn owners_of(&mut self, hosts: &[HostId]) -> Result<HashMap<HostId, UserId>> {
        let find = "SELECT hosts.id, user_id FROM given CROSS JOIN hosts WHERE hosts.id = given.id";
        let rows = self.query_set(find, RowSet::of_ids(hosts)).await?;
        rows.iter().map(|row| Ok((row.get("id")?, row.get("user_id")?))).collect()
    }

    /// Stores teams. Their member counts grow as the users are imported.
    pub async fn import_teams(&mut self, teams: &[TeamListing]) -> Result<()> {
        let set = RowSet::of(teams)
            .column("id", |listing| listing.team.id)
            .column("name", |listing| &listing.team.name)
            .column("founder_id", |listing| listing.founder)
            .column("description", |listing| &listing.description)
            .column("details", |listing| Json(&listing.details))
            .column("created_at", |listing| listing.created_at);
        self.insert("teams", set).await?;
        let balance = |listing: &TeamListing| overall_balance(CreditHolder::Team, listing.team.id.0, listing.credit);
        self.store_balances(teams.iter().map(balance).collect()).await
    }

    pub async fn import_team_changes(&mut self, changes: &[ImportedTeamChange]) -> Result<()> {
        let numbered = Vec::from_iter(changes.iter().zip(self.reserve("team_changes", changes.len() as u64).await?..));
        let set = RowSet::of(&numbered)
            .column("id", |&(_, id)| id)
            .column("user_id", |(change, _)| change.user)
            .column("team_id", |(change, _)| change.team)
            .column("joined", |(change, _)| change.joined)
            .column("user_credit", |(change, _)| change.user_credit)
            .column("changed_at", |(change, _)| change.changed_at);
        self.insert("team_changes", set).await
    }

    pub async fn import_users(&mut self, users: &[ImportedUser]) -> Result<()> {
        let set = RowSet::of(users)
            .column("id", |imported| imported.user.id)
            .column("email", |imported| &imported.user.email)
            .column("name", |imported| &imported.user.name)
            .column("password_hash", |imported| imported.password_hash.as_ref())
            .column("sealed_keys", |imported| imported.keys.as_ref().map_or("", |keys| &keys.sealed))
            .column("cross_project_id", |imported| &imported.user.cross_project_id)
            .column("admin", |_| false)
            .column("team_id", |imported| imported.user.team.as_ref().map(|team| team.id))
            .column("settings", |imported| Json(&imported.user.settings))
            .column("deleted", |imported| imported.keys.is_none())
            .column("created_at", |imported| imported.user.created_at);
        self.insert("users", set).await?;
        let with_keys =
            Vec::from_iter(users.iter().filter_map(|imported| Some((imported.user.id, imported.keys.as_ref()?))));
        self.add_key_digests(&with_keys).await?;
        self.count(Measure::Users, "", with_keys.len() as i64, Time(0));
        let mut members = BTreeMap::<TeamId, u64>::new();
        for ImportedUser { user, .. } in users {
            self.pending_counts.accounts.count_imported_credit(user.id, user.credit.total);
            if let Some(team) = &user.team {
                *members.entry(team.id).or_default() += 1;
            }
        }
        let or_fail = self.dialect().or_fail();
        let join = format!("UPDATE {or_fail} teams SET members = members + more FROM given WHERE teams.id = given.id");
        let members = Vec::from_iter(members);
        let set = RowSet::of(&members).column("id", |&(team, _)| team).column("more", |&(_, count)| count);
        self.execute_set(&join, set).await?;
        let balance = |user: &User| overall_balance(CreditHolder::User, user.id.0, user.credit);
        self.store_balances(users.iter().map(|imported| balance(&imported.user)).collect()).await
    }

    pub async fn import_hosts(&mut self, hosts: &[ImportedHost]) -> Result<()> {
        let set = RowSet::of(hosts)
            .column("id", |imported| imported.known.host.id)
            .column("user_id", |imported| imported.known.host.user)
            .column("sequence", |imported| imported.known.host.sequence)
            .column("contacted_at", |imported| imported.known.host.contacted_at)
            .column("contacted_hour", |imported| hour_of(imported.known.host.contacted_at))
            .column("created_at", |imported| imported.known.host.created_at)
            .column("cpid", |imported| &imported.known.host.fingerprint.cpid)
            .column("hardware", |imported| &imported.known.host.fingerprint.hardware)
            .column("model", |imported| &imported.known.host.fingerprint.model)
            .column("settings", |imported| Json(&imported.known.host.settings))
            .column("situation", |imported| Json(&imported.known.state))
            // An empty digest makes the host's next request replace the profile, of which BOINC kept only a part.
            .column("profile_digest", |_| "");
        self.insert("hosts", set).await?;
        let profiles = RowSet::of(hosts)
            .column("host_id", |imported| imported.known.host.id)
            .column("profile", |imported| Json(&imported.known.profile));
        self.insert("host_profiles", profiles).await?;
        let balance = |&ImportedHost { ref known, turnaround }: &ImportedHost| {
            let (account, balance) = overall_balance(CreditHolder::Host, known.host.id.0, known.host.credit);
            // With a count of zero, the next instance would replace the imported average turnaround.
            (account, Balance { turnaround, paid_instances: u64::from(turnaround > 0.0), ..balance })
        };
        self.store_balances(hosts.iter().map(balance).collect()).await
    }

    /// Stores per-app opening balances. No account may be given twice.
    pub async fn import_app_credit(&mut self, balances: &[OpeningBalance]) -> Result<()> {
        let row = |&OpeningBalance { holder, id, app, totals, instances }| {
            (CreditAccount { holder, id, app }, Balance { paid_instances: instances, ..opening_balance(totals) })
        };
        self.store_balances(balances.iter().map(row).collect()).await
    }

    pub async fn import_erasures(&mut self, holder: CreditHolder, erasures: &[ImportedErasure]) -> Result<()> {
        let set = RowSet::of(erasures)
            .column("id", |erasure| erasure.id)
            .column("kind", |_| holder.name())
            .column("cpid", |erasure| &erasure.cross_project_id)
            .column("erased_at", |erasure| erasure.erased_at);
        self.insert("erasures", set).await
    }
}

fn overall_balance(holder: CreditHolder, id: i64, totals: CreditTotals) -> (CreditAccount, Balance) {
    (CreditAccount { holder, id, app: ALL_APPS }, opening_balance(totals))
}

fn opening_balance(totals: CreditTotals) -> Balance {
    Balance { totals, opening: totals.total, ..Balance::default() }
}
