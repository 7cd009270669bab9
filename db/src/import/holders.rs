//! Stores imported teams, users and hosts, with their credit.

use crate::credit::{ALL_APPS, Balance};
use crate::seam::{Json, Set};
use crate::{Account, KnownHost, Measure, Payee, Result, SealedKeys, Session, TeamListing};
use muster_protocol::{AppId, HostId, TeamId, Time, UserId};
use muster_scheduler::User;
use muster_validator::credit::Totals;
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub struct ImportedUser {
    pub user: User,
    pub password_hash: Option<String>,
    /// `None` for a deleted user.
    pub keys: Option<SealedKeys>,
}

pub struct ImportedHost {
    pub known: KnownHost,
    pub turnaround: f64,
}

/// What one holder has earned with one app.
pub struct OpeningBalance {
    pub payee: Payee,
    pub id: i64,
    pub app: AppId,
    pub totals: Totals,
    pub instances: u64,
}

impl Session {
    pub async fn ids_among(&mut self, payee: Payee, ids: BTreeSet<i64>) -> Result<BTreeSet<i64>> {
        let find =
            format!("SELECT known.id FROM given CROSS JOIN {}s AS known WHERE known.id = given.id", payee.name());
        let rows = self.query_set(&find, Set::of(&Vec::from_iter(ids)).column("id", |id| *id)).await?;
        rows.iter().map(|row| row.get("id")).collect()
    }

    pub async fn deleted_among(&mut self, users: &[UserId]) -> Result<BTreeSet<UserId>> {
        let find = "SELECT users.id FROM given CROSS JOIN users WHERE users.id = given.id AND deleted";
        self.query_set(find, Set::of(users).column("id", |id| *id)).await?.iter().map(|row| row.get("id")).collect()
    }

    pub async fn emails_among(&mut self, emails: &[&str]) -> Result<BTreeSet<String>> {
        let find = "SELECT email FROM given CROSS JOIN users WHERE email = given.wanted";
        self.query_set(find, Set::of(emails).column("wanted", |it| *it))
            .await?
            .iter()
            .map(|it| it.get("email"))
            .collect()
    }

    pub async fn team_names_among(&mut self, names: &[&str]) -> Result<BTreeSet<String>> {
        let find = "SELECT name FROM given CROSS JOIN teams WHERE name = given.wanted";
        self.query_set(find, Set::of(names).column("wanted", |it| *it)).await?.iter().map(|it| it.get("name")).collect()
    }

    pub async fn owners_of(&mut self, hosts: &[HostId]) -> Result<HashMap<HostId, UserId>> {
        let find = "SELECT hosts.id, user_id FROM given CROSS JOIN hosts WHERE hosts.id = given.id";
        let rows = self.query_set(find, Set::of(hosts).column("id", |id| *id)).await?;
        rows.iter().map(|row| Ok((row.get("id")?, row.get("user_id")?))).collect()
    }

    /// Stores teams. Their member counts grow as the users are imported.
    pub async fn import_teams(&mut self, teams: &[TeamListing]) -> Result<()> {
        let set = Set::of(teams)
            .column("id", |it| it.team.id)
            .column("name", |it| &it.team.name)
            .column("founder_id", |it| it.founder)
            .column("description", |it| &it.description)
            .column("details", |it| Json(&it.details))
            .column("created_at", |it| it.created_at);
        self.insert("teams", set).await?;
        self.store_balances(teams.iter().map(|it| overall(Payee::Team, it.team.id.0, it.credit, 0.0)).collect()).await
    }

    /// Stores team changes, each given as (user, team, whether the user joined, the user's credit then, time).
    pub async fn import_team_changes(&mut self, changes: &[(UserId, TeamId, bool, f64, Time)]) -> Result<()> {
        let numbered = Vec::from_iter(changes.iter().zip(self.reserve("team_changes", changes.len() as u64).await?..));
        let set = Set::of(&numbered)
            .column("id", |it| it.1)
            .column("user_id", |it| it.0.0)
            .column("team_id", |it| it.0.1)
            .column("joined", |it| it.0.2)
            .column("user_credit", |it| it.0.3)
            .column("changed_at", |it| it.0.4);
        self.insert("team_changes", set).await
    }

    pub async fn import_users(&mut self, users: &[ImportedUser]) -> Result<()> {
        let set = Set::of(users)
            .column("id", |it| it.user.id)
            .column("email", |it| &it.user.email)
            .column("name", |it| &it.user.name)
            .column("password_hash", |it| it.password_hash.as_ref())
            .column("sealed_keys", |it| it.keys.as_ref().map_or("", |keys| &keys.sealed))
            .column("cross_project_id", |it| &it.user.cross_project_id)
            .column("admin", |_| false)
            .column("team_id", |it| it.user.team.as_ref().map(|team| team.id))
            .column("settings", |it| Json(&it.user.settings))
            .column("deleted", |it| it.keys.is_none())
            .column("created_at", |it| it.user.created_at);
        self.insert("users", set).await?;
        let with_keys = Vec::from_iter(users.iter().filter_map(|it| Some((it.user.id, it.keys.as_ref()?))));
        self.add_key_digests(&with_keys).await?;
        self.count(Measure::Users, "", with_keys.len() as i64, Time(0));
        for ImportedUser { user, .. } in users {
            self.counted.accounts.count_imported_credit(user.id, user.credit.total);
        }

        let mut members = BTreeMap::<_, u64>::new();
        users.iter().flat_map(|it| &it.user.team).for_each(|team| *members.entry(team.id).or_default() += 1);
        let join = "UPDATE teams SET members = members + more FROM given WHERE teams.id = given.id";
        self.query_set(join, Set::of(&Vec::from_iter(members)).column("id", |it| it.0).column("more", |it| it.1))
            .await?;
        self.store_balances(users.iter().map(|it| overall(Payee::User, it.user.id.0, it.user.credit, 0.0)).collect())
            .await
    }

    pub async fn import_hosts(&mut self, hosts: &[ImportedHost]) -> Result<()> {
        let set = Set::of(hosts)
            .column("id", |it| it.known.host.id)
            .column("user_id", |it| it.known.host.user)
            .column("sequence", |it| it.known.host.sequence)
            .column("contacted_at", |it| it.known.host.contacted_at)
            .column("created_at", |it| it.known.host.created_at)
            .column("cpid", |it| &it.known.host.marks.cpid)
            .column("hardware", |it| &it.known.host.marks.hardware)
            .column("model", |it| &it.known.host.marks.model)
            .column("settings", |it| Json(&it.known.host.settings))
            .column("situation", |it| Json(&it.known.situation))
            // An empty digest makes the host's next request replace the profile, of which BOINC kept only a part.
            .column("profile_digest", |_| "");
        self.insert("hosts", set).await?;
        let profiles =
            Set::of(hosts).column("host_id", |it| it.known.host.id).column("profile", |it| Json(&it.known.profile));
        self.insert("host_profiles", profiles).await?;
        let balance = |it: &ImportedHost| overall(Payee::Host, it.known.host.id.0, it.known.host.credit, it.turnaround);
        self.store_balances(hosts.iter().map(balance).collect()).await
    }

    /// Stores per-app opening balances. No account may be given twice.
    pub async fn import_app_credit(&mut self, balances: &[OpeningBalance]) -> Result<()> {
        let row = |&OpeningBalance { payee, id, app, totals, instances }| {
            (
                Account { payee, id, app },
                Balance { totals, opening: totals.total, paid_instances: instances, turnaround: 0.0 },
            )
        };
        self.store_balances(balances.iter().map(row).collect()).await
    }

    /// Stores deletions, each given as (id, cross-project id, time of deletion).
    pub async fn import_erasures(&mut self, payee: Payee, erasures: &[(i64, String, Time)]) -> Result<()> {
        let set = Set::of(erasures)
            .column("id", |it| it.0)
            .column("kind", |_| payee.name())
            .column("cpid", |it| &it.1)
            .column("erased_at", |it| it.2);
        self.insert("erasures", set).await
    }
}

fn overall(payee: Payee, id: i64, totals: Totals, turnaround: f64) -> (Account, Balance) {
    // With a count of zero, the next instance would replace the imported average turnaround.
    let paid_instances = u64::from(turnaround > 0.0);
    (Account { payee, id, app: ALL_APPS }, Balance { totals, opening: totals.total, paid_instances, turnaround })
}
