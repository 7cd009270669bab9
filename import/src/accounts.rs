//! Imports teams, users, and the lists of deleted users and hosts.

use super::catalog::read_totals;
use crate::importer::Importer;
use anyhow::Result;
use muster_db::import::{BoincRow, ImportedErasure, ImportedTeamChange, ImportedUser, OpeningBalance};
use muster_db::{CreditHolder, TeamDetails, TeamListing};
use muster_model::{Consent, Team, User, UserSettings};
use muster_project::TermsOfUse;
use muster_project::accounts::{imported_hash, is_venue, normalize_name, random_key};
use muster_protocol::xml::{Document, shorten};
use muster_protocol::{AppId, TeamId, Time, UserId, md5_hex};
use muster_validator::credit::CreditTotals;

pub(super) const ROWS_PER_PAGE: usize = 1000;

impl Importer<'_> {
    pub(super) async fn import_teams(&mut self) -> Result<()> {
        while let Some(rows) = self.next_page("team", ROWS_PER_PAGE).await? {
            let by_app = self.credit_by_app(CreditHolder::Team, &rows).await?;
            let changes = self.boinc.rows_grouped_by("team_delta", "teamid", rows.iter().map(BoincRow::id)).await?;
            let change = |row: &BoincRow| ImportedTeamChange {
                user: UserId(row.integer("userid")),
                team: TeamId(row.integer("teamid")),
                joined: row.flag("joining"),
                user_credit: row.number("total_credit"),
                changed_at: row.time("timestamp"),
            };
            let mut changes = Vec::from_iter(changes.values().flatten().map(change));
            changes.sort_by_key(|change| change.changed_at);

            let mut teams = Vec::from_iter(rows.iter().map(read_team));
            let mut session = self.project.database.write().await?;
            let names = Vec::from_iter(teams.iter().map(|listing| listing.team.name.as_str()));
            let mut taken = session.team_names_among(&names).await?;
            for TeamListing { team, .. } in &mut teams {
                if !taken.insert(team.name.clone()) {
                    team.name = format!("{} ({})", team.name, team.id);
                    let remark = "teams whose id was added to their name because it differed from another team's only in invisible characters";
                    self.journal.changes.add(remark, &team.name);
                }
            }
            session.import_teams(&teams).await?;
            session.import_team_changes(&changes).await?;
            session.import_app_credit(&by_app).await?;
            self.commit(session).await?;
        }
        Ok(())
    }

    pub(super) async fn import_users(&mut self) -> Result<()> {
        let kinds = self.boinc.all("consent_type").await?;
        let kind = |name| kinds.iter().find(|kind| kind.text("shortname") == name).map(BoincRow::id);
        let consent_mapping = ConsentMapping {
            enrolment: kind("ENROLL"),
            export: kind("STATSEXPORT"),
            terms: self.project.terms().await?,
        };
        while let Some(rows) = self.next_page("user", ROWS_PER_PAGE).await? {
            let by_app = self.credit_by_app(CreditHolder::User, &rows).await?;
            let consents = self.boinc.rows_grouped_by("consent", "userid", rows.iter().map(BoincRow::id)).await?;
            let mut users = rows.iter().map(|row| self.read_user(row)).collect::<Result<Vec<_>>>()?;

            let mut session = self.project.database.write().await?;
            let teams =
                session.ids_among(CreditHolder::Team, rows.iter().map(|row| row.integer("teamid")).collect()).await?;
            let emails = Vec::from_iter(users.iter().map(|imported| imported.user.email.as_str()));
            let mut taken = session.emails_among(&emails).await?;
            // Only a deleted user has no keys.
            for ImportedUser { user, .. } in users.iter_mut().filter(|imported| imported.keys.is_some()) {
                user.team.take_if(|team| !teams.contains(&team.id.0));
                consent_mapping.apply(consents.get(&user.id.0).map_or(&[], Vec::as_slice), &mut user.settings);
                if !taken.insert(user.email.clone()) {
                    user.email = format!("user{}+{}", user.id, user.email);
                    self.journal.changes.add(
                        "users with the same email address as another user, who must log in with their key",
                        &user.email,
                    );
                }
            }
            session.import_users(&users).await?;
            session.import_app_credit(&by_app).await?;
            self.commit(session).await?;
        }
        Ok(())
    }

    fn read_user(&mut self, row: &BoincRow) -> Result<ImportedUser> {
        let id = UserId(row.id());
        let key = row.text("authenticator");
        let stored_hash = row.text("passwd_hash");
        if key.starts_with("deleted_") {
            return Ok(deleted_user(id, created_at(row), read_totals(row)));
        }
        let key = if key.trim().is_empty() { random_key() } else { key };
        let weak_key = format!("{id}_{}", md5_hex(format!("{key}{stored_hash}")));
        let password_hash = imported_hash(&self.project.keys, &stored_hash);
        if password_hash.is_none() {
            self.journal
                .changes
                .add("users without a usable password, who log in with their key", format!("user {id}"));
        }
        let mut preferences = |column, root| {
            let read = read_preferences(row, column, root);
            if read.is_none() && !row.text(column).trim().is_empty() {
                self.journal
                    .changes
                    .add("users whose preferences cannot be read and were reset to the defaults", format!("user {id}"));
            }
            read
        };
        let user = User {
            id,
            name: name_of(row, "user"),
            email: row.text("email_addr").trim().to_ascii_lowercase(),
            cross_project_id: Some(row.text("cross_project_id")).filter(|id| !id.is_empty()).unwrap_or_else(random_key),
            team: Some(Team { id: TeamId(row.integer("teamid")), name: String::new() }),
            settings: UserSettings {
                project_preferences: preferences("project_prefs", "project_preferences"),
                computing_preferences: preferences("global_prefs", "global_preferences"),
                venue: venue(row).unwrap_or_default(),
                own_jobs_only: row.flag("seti_id"),
                show_hosts: Some(row.flag("show_hosts")),
                country: country(row),
                url: single_line(row, "url"),
                ..UserSettings::default()
            },
            created_at: created_at(row),
            credit: read_totals(row),
        };
        Ok(ImportedUser { user, password_hash, keys: Some(self.project.seal_keys(&key, &weak_key)?) })
    }

    /// Reads the users' or teams' credit for each app as opening balances: credit that has no entries in the ledger.
    async fn credit_by_app(&mut self, holder: CreditHolder, page: &[BoincRow]) -> Result<Vec<OpeningBalance>> {
        let (table, column) =
            if holder == CreditHolder::Team { ("credit_team", "teamid") } else { ("credit_user", "userid") };
        let rows = self.boinc.rows_grouped_by(table, column, page.iter().map(BoincRow::id)).await?;
        // Other credit types are specific to a project, and are not imported.
        let standard_rows = rows.values().flatten().filter(|row| !row.flag("credit_type") && row.integer("appid") > 0);
        let balance = |row: &BoincRow| {
            let id = row.integer(column);
            let app = AppId(row.integer("appid"));
            OpeningBalance { holder, id, app, totals: read_totals(row), instances: row.size("njobs") }
        };
        Ok(standard_rows.map(balance).collect())
    }

    pub(super) async fn import_erasures(&mut self) -> Result<()> {
        for (holder, table, column) in
            [(CreditHolder::User, "user_deleted", "userid"), (CreditHolder::Host, "host_deleted", "hostid")]
        {
            while let Some(rows) = self.next_page(table, ROWS_PER_PAGE).await? {
                let read = |row: &BoincRow| ImportedErasure {
                    id: row.integer(column),
                    cross_project_id: single_line(row, "public_cross_project_id"),
                    erased_at: row.time("create_time"),
                };
                let erasures = Vec::from_iter(rows.iter().map(read));
                let mut session = self.project.database.write().await?;
                session.import_erasures(holder, &erasures).await?;
                let last_id = erasures.last().map_or(0, |erasure| erasure.id);
                session.skip_ids(&format!("{}s", holder.name()), last_id).await?;
                self.commit(session).await?;
            }
        }
        Ok(())
    }
}

/// The ids of BOINC's two consent types, and the project's terms of use.
struct ConsentMapping {
    enrolment: Option<i64>,
    export: Option<i64>,
    terms: Option<TermsOfUse>,
}

impl ConsentMapping {
    fn apply(&self, consents: &[BoincRow], settings: &mut UserSettings) {
        let latest = |kind| {
            let given = consents.iter().filter(|row| Some(row.integer("consent_type_id")) == kind);
            given.max_by_key(|row| (row.integer("consent_time"), row.id()))
        };
        settings.export_consent = latest(self.export).map(|row| row.flag("consent_flag"));
        let agreed = latest(self.enrolment).filter(|row| row.flag("consent_flag")).zip(self.terms.as_ref());
        settings.terms = agreed.map(|(row, terms)| Consent {
            digest: terms.digest.clone(),
            given_at: row.integer("consent_time"),
            through: single_line(row, "source"),
        });
    }
}

/// Builds a user as it would be after its account was deleted in muster.
pub(super) fn deleted_user(id: UserId, created_at: Time, credit: CreditTotals) -> ImportedUser {
    let (name, cross_project_id, settings) = Default::default();
    let user =
        User { id, name, email: format!("deleted {id}"), cross_project_id, team: None, settings, created_at, credit };
    ImportedUser { user, password_hash: None, keys: None }
}

fn read_team(row: &BoincRow) -> TeamListing {
    let details = TeamDetails {
        closed: row.has("joinable") && !row.flag("joinable"),
        url: single_line(row, "url"),
        country: country(row),
        kind: Some(row.count("type")),
    };
    TeamListing {
        team: Team { id: TeamId(row.id()), name: name_of(row, "team") },
        founder: UserId(row.integer("userid")),
        description: row.text("description"),
        details,
        members: 0,
        created_at: created_at(row),
        credit: read_totals(row),
    }
}

/// Returns the row's creation time. It is never zero, because zero marks a placeholder row.
pub(super) fn created_at(row: &BoincRow) -> Time {
    row.time("create_time").max(Time(1))
}

pub(super) fn single_line(row: &BoincRow, column: &str) -> String {
    shorten(row.text(column).replace(char::is_control, " ").trim(), 254).into()
}

pub(super) fn venue(row: &BoincRow) -> Option<String> {
    Some(row.text("venue")).filter(|venue| !venue.is_empty() && is_venue(venue))
}

fn country(row: &BoincRow) -> String {
    Some(single_line(row, "country")).filter(|country| country != "None").unwrap_or_default()
}

fn name_of(row: &BoincRow, kind: &str) -> String {
    let is_bidi_control = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    normalize_name(&single_line(row, "name").replace(is_bidi_control, ""))
        .map_or_else(|_| format!("{kind} {}", row.id()), String::from)
}

/// Returns the markup inside the preferences' root element, or `None` if the XML cannot be read.
fn read_preferences(row: &BoincRow, column: &str, root: &'static str) -> Option<String> {
    let document = Document::read(row.bytes(column), root).ok()?;
    Some(document.root().children().map(|child| child.markup()).collect::<Vec<_>>().join("\n"))
}
