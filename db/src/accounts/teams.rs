//! Teams, and who joins and leaves them.

use super::users::{USER_COLUMNS, WITH_CREDIT, read_user};
use crate::driver::{Json, Row, RowSet, params};
use crate::{CreditHolder, Result, Session};
use muster_model::{Team, User};
use muster_protocol::{TeamId, Time, UserId};
use muster_validator::credit::CreditTotals;
use serde::{Deserialize, Serialize};

pub struct TeamListing {
    pub team: Team,
    pub founder: UserId,
    pub description: String,
    pub details: TeamDetails,
    pub members: u64,
    pub created_at: Time,
    pub credit: CreditTotals,
}

/// A team's optional details. This type is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TeamDetails {
    /// Whether the team refuses new members.
    pub closed: bool,
    pub url: String,
    pub country: String,
    /// BOINC's number for a club, a company, a school and so on.
    pub kind: Option<u32>,
}

/// A team's columns, aliased so that they can be selected together with a user's.
pub(crate) const TEAM_COLUMNS: &str =
    "listed.id AS listed_id, listed.name AS listed_name, founder_id, description, details, members,
    listed.created_at AS founded_at, earned.total AS team_total, earned.recent AS team_recent,
    earned.updated_at AS team_updated_at";
pub(crate) const TEAMS: &str = "teams AS listed
    LEFT JOIN credit AS earned ON earned.holder_kind = 'team' AND earned.holder_id = listed.id AND earned.for_app <= 0";

impl Session {
    pub async fn team_named(&mut self, name: &str) -> Result<Option<Team>> {
        let row = self.query_one("SELECT id FROM teams WHERE name = $1", params![name]).await?;
        row.map(|row| Ok(Team { id: row.get("id")?, name: name.into() })).transpose()
    }

    /// Returns the teams whose name contains `text`, in order of id. Case is ignored, at least for ASCII letters.
    pub async fn teams(&mut self, text: &str, after: TeamId, limit: usize) -> Result<Vec<TeamListing>> {
        let find = format!(
            "SELECT {TEAM_COLUMNS} FROM {TEAMS} WHERE listed.id > $1 AND lower(listed.name) LIKE lower($3) ESCAPE '!'
            ORDER BY listed.id LIMIT $2"
        );
        let pattern = format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        self.query(&find, params![after, limit, pattern]).await?.iter().map(read_team).collect()
    }

    /// Returns the teams in the order given, omitting unknown ids.
    pub async fn teams_by_id(&mut self, ids: &[TeamId]) -> Result<Vec<TeamListing>> {
        let in_given_ids = self.dialect().in_given_ids();
        let find = format!("SELECT {TEAM_COLUMNS} FROM {TEAMS} WHERE listed.id {in_given_ids}");
        let rows = self.query_set(&find, RowSet::of_ids(ids)).await?;
        let mut teams = rows.iter().map(read_team).collect::<Result<Vec<_>>>()?;
        teams.sort_by_cached_key(|listing| ids.iter().position(|id| *id == listing.team.id));
        Ok(teams)
    }

    /// Returns a page of the team's members, in order of id.
    pub async fn members(&mut self, team: TeamId, after: UserId, limit: usize) -> Result<Vec<User>> {
        let find = format!(
            "SELECT {USER_COLUMNS} FROM users LEFT JOIN credit ON {WITH_CREDIT} WHERE team_id = $1 AND id > $2
            ORDER BY id LIMIT $3"
        );
        self.query(&find, params![team, after, limit]).await?.iter().map(read_user).collect()
    }

    /// Updates a team's name, description and details. Returns false if another team has that name.
    pub async fn update_team(
        &mut self,
        team: TeamId,
        name: &str,
        description: &str,
        details: &TeamDetails,
    ) -> Result<bool> {
        // Every transaction that assigns a team name holds this counter's lock.
        self.lock_counter("teams").await?;
        let update = "UPDATE teams SET name = $2, description = $3, details = $4
            WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM teams AS other WHERE other.name = $2 AND other.id <> $1) RETURNING id";
        Ok(self.query_one(update, params![team, name, description, Json(details)]).await?.is_some())
    }

    /// Creates a team. Returns `None` if the name is taken.
    pub async fn create_team(
        &mut self,
        name: &str,
        description: &str,
        founder: UserId,
        now: Time,
    ) -> Result<Option<TeamId>> {
        let id = TeamId(self.reserve("teams", 1).await?);
        if self.team_named(name).await?.is_some() {
            return Ok(None);
        }
        let insert = "INSERT INTO teams (id, name, description, founder_id, created_at) VALUES ($1, $2, $3, $4, $5)";
        self.execute(insert, params![id, name, description, founder, now]).await?;
        self.create_balances(CreditHolder::Team, &[id.0], now).await?;
        Ok(Some(id))
    }

    /// Moves the user to `team`, or out of any team. The user must have been locked in this session.
    pub async fn change_team(&mut self, user: &User, team: Option<TeamId>, now: Time) -> Result<()> {
        let earlier = user.team.as_ref().map(|team| team.id);
        if earlier == team {
            return Ok(());
        }
        self.execute("UPDATE users SET team_id = $2 WHERE id = $1", params![user.id, team]).await?;
        for (team, joined) in [(earlier, false), (team, true)] {
            let Some(team) = team else { continue };
            let id = self.reserve("team_changes", 1).await?;
            let insert = "INSERT INTO team_changes (id, user_id, team_id, joined, user_credit, changed_at)
                VALUES ($1, $2, $3, $4, $5, $6)";
            let count = "UPDATE teams SET members = members + $2 WHERE id = $1";
            self.execute(count, params![team, if joined { 1 } else { -1 }]).await?;
            self.execute(insert, params![id, user.id, team, joined, user.credit.total, now]).await?;
        }
        Ok(())
    }
}

pub(crate) fn read_team(row: &Row) -> Result<TeamListing> {
    let total = row.get("team_total")?;
    let recent = row.get("team_recent")?;
    let updated_at = row.get("team_updated_at")?;
    Ok(TeamListing {
        team: Team { id: row.get("listed_id")?, name: row.get("listed_name")? },
        founder: row.get("founder_id")?,
        description: row.get("description")?,
        details: row.json("details")?,
        members: row.get("members")?,
        created_at: row.get("founded_at")?,
        credit: CreditTotals { total, recent, updated_at },
    })
}
