//! Teams, and who joins and leaves them.

use crate::seam::{Row, params};
use crate::{Payee, Result, Session};
use muster_protocol::{TeamId, Time, UserId};
use muster_scheduler::{Team, User};
use muster_validator::credit::Totals;

pub struct TeamListing {
    pub team: Team,
    pub founder: UserId,
    pub created_at: Time,
    pub credit: Totals,
}

/// Named so that they can stand beside a user's.
pub(crate) const TEAM_COLUMNS: &str = "listed.id AS listed_id, listed.name AS listed_name, founder_id,
    listed.created_at AS founded_at, earned.total AS team_total, earned.recent AS team_recent,
    earned.updated_at AS team_updated_at";
pub(crate) const TEAMS: &str = "teams AS listed
    JOIN credit AS earned ON earned.holder_kind = 'team' AND earned.holder_id = listed.id AND earned.for_app = 0";

impl Session {
    pub async fn team_named(&mut self, name: &str) -> Result<Option<Team>> {
        let row = self.query_one("SELECT id FROM teams WHERE name = $1", params![name]).await?;
        row.map(|row| Ok(Team { id: row.get("id")?, name: name.into() })).transpose()
    }

    /// Each with how many members it has.
    pub async fn teams(&mut self, after: TeamId, limit: usize) -> Result<Vec<(TeamListing, u64)>> {
        let find = format!(
            "SELECT {TEAM_COLUMNS}, (SELECT count(*) FROM users WHERE team_id = listed.id) AS members FROM {TEAMS}
            WHERE listed.id > $1 ORDER BY listed.id LIMIT $2"
        );
        self.query(&find, params![after, limit])
            .await?
            .iter()
            .map(|row| Ok((read_team(row)?, row.get("members")?)))
            .collect()
    }

    /// Finds the team, or founds it.
    pub async fn ensure_team(&mut self, name: &str, founder: UserId, now: Time) -> Result<Team> {
        let id = TeamId(self.reserve("teams", 1).await?);
        if let Some(team) = self.team_named(name).await? {
            return Ok(team);
        }
        let insert = "INSERT INTO teams (id, name, founder_id, created_at) VALUES ($1, $2, $3, $4)";
        self.query(insert, params![id, name, founder, now]).await?;
        self.open_credit(Payee::Team, &[id.0], now).await?;
        Ok(Team { id, name: name.into() })
    }

    pub async fn change_team(&mut self, user: &User, team: Option<TeamId>, now: Time) -> Result<()> {
        let earlier = user.team.as_ref().map(|team| team.id);
        if earlier == team {
            return Ok(());
        }
        self.query("UPDATE users SET team_id = $2 WHERE id = $1", params![user.id, team]).await?;
        for (team, joined) in [(earlier, false), (team, true)].into_iter().filter(|it| it.0.is_some()) {
            let id = self.reserve("team_changes", 1).await?;
            let insert = "INSERT INTO team_changes (id, user_id, team_id, joined, user_credit, changed_at)
                VALUES ($1, $2, $3, $4, $5, $6)";
            self.query(insert, params![id, user.id, team, joined, user.credit.total, now]).await?;
        }
        Ok(())
    }
}

pub(crate) fn read_team(row: &Row) -> Result<TeamListing> {
    let (total, recent, updated_at) = (row.get("team_total")?, row.get("team_recent")?, row.get("team_updated_at")?);
    Ok(TeamListing {
        team: Team { id: row.get("listed_id")?, name: row.get("listed_name")? },
        founder: row.get("founder_id")?,
        created_at: row.get("founded_at")?,
        credit: Totals { total, recent, updated_at },
    })
}
