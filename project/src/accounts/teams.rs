//! Founds, changes, joins and leaves teams.

use super::{AccountError, Result, normalize_name};
use crate::Project;
use muster_db::TeamDetails;
use muster_protocol::{TeamId, UserId};

const MAX_DESCRIPTION_CHARS: usize = 2000;

pub fn check_team_description(text: &str) -> Result<()> {
    if text.chars().count() <= MAX_DESCRIPTION_CHARS { Ok(()) } else { Err(AccountError::LongDescription) }
}

impl Project {
    /// Moves the user into `team`, or out of any team.
    pub async fn change_team(&self, id: UserId, team: Option<TeamId>) -> Result<()> {
        let mut session = self.database.write().await?;
        let account = session.lock_user(id).await?.ok_or(AccountError::NoSuchAccount)?;
        session.change_team(&account.user, team, crate::now()).await?;
        Ok(session.commit().await?)
    }

    /// Creates a team and moves the founder into it.
    pub async fn create_team(&self, founder: UserId, name: &str, description: &str) -> Result<TeamId> {
        check_team_description(description)?;
        let name = normalize_name(name)?;
        let mut session = self.database.write().await?;
        let now = crate::now();
        let account = session.lock_user(founder).await?.ok_or(AccountError::NoSuchAccount)?;
        let team = session.create_team(name, description, founder, now).await?.ok_or(AccountError::TeamNameTaken)?;
        session.change_team(&account.user, Some(team), now).await?;
        session.commit().await?;
        Ok(team)
    }

    pub async fn update_team(&self, team: TeamId, name: &str, description: &str, details: &TeamDetails) -> Result<()> {
        check_team_description(description)?;
        let name = normalize_name(name)?;
        let mut session = self.database.write().await?;
        if !session.update_team(team, name, description, details).await? {
            return Err(AccountError::TeamNameTaken);
        }
        Ok(session.commit().await?)
    }
}
