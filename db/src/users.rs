//! Users and the digests of their keys.

use crate::credit::read_totals;
use crate::seam::{Json, Row, Set, params};
use crate::{Payee, Result, Session};
use muster_protocol::{Time, UserId};
use muster_scheduler::{Team, User};
use std::collections::HashMap;

pub struct NewUser<'a> {
    pub id: UserId,
    pub email: &'a str,
    pub name: &'a str,
    pub password_hash: Option<&'a str>,
    pub sealed_keys: &'a str,
    pub key_digest: &'a str,
    pub weak_key_digest: &'a str,
    pub cross_project_id: &'a str,
    pub admin: bool,
}

pub struct Credentials {
    pub user: User,
    pub password_hash: Option<String>,
    pub sealed_keys: String,
}

pub(crate) const USER_COLUMNS: &str = "users.id, users.email, users.name, users.cross_project_id, users.settings,
    users.created_at, credit.total, credit.recent, credit.updated_at, users.team_id,
    (SELECT name FROM teams WHERE teams.id = users.team_id) AS team";
pub(crate) const WITH_CREDIT: &str =
    "credit.holder_kind = 'user' AND credit.holder_id = users.id AND credit.for_app = 0";

impl Session {
    pub async fn reserve_user_id(&mut self) -> Result<UserId> {
        self.reserve("users", 1).await.map(UserId)
    }

    /// False if the email is taken.
    pub async fn add_user(&mut self, user: &NewUser<'_>, now: Time) -> Result<bool> {
        let insert =
            "INSERT INTO users (id, email, name, password_hash, sealed_keys, cross_project_id, admin, created_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING RETURNING id";
        let NewUser { id, email, name, password_hash, sealed_keys, cross_project_id, admin, .. } = *user;
        let values = params![id, email, name, password_hash, sealed_keys, cross_project_id, admin, now];
        if self.query_one(insert, values).await?.is_none() {
            return Ok(false);
        }
        let keys = [(user.key_digest, false), (user.weak_key_digest, true)];
        let keys = Set::of(&keys).column("digest", |key| key.0).column("weak", |key| key.1).column("user_id", |_| id);
        self.insert("account_keys", keys).await?;
        self.open_credit(Payee::User, &[id.0], now).await?;
        Ok(true)
    }

    /// The owner of each key, full or weak, by its digest.
    pub async fn users_by_key(&mut self, digests: &[&str]) -> Result<HashMap<String, User>> {
        let find = format!(
            "SELECT given.digest, {USER_COLUMNS} FROM given CROSS JOIN account_keys CROSS JOIN users
            LEFT JOIN credit ON {WITH_CREDIT} WHERE account_keys.digest = given.digest AND users.id = account_keys.user_id"
        );
        let rows = self.query_set(&find, Set::of(digests).column("digest", |digest| *digest)).await?;
        rows.iter().map(|row| Ok((row.get("digest")?, read_user(row)?))).collect()
    }

    pub async fn users_by_id(&mut self, ids: &[UserId]) -> Result<HashMap<UserId, User>> {
        let find = format!(
            "SELECT {USER_COLUMNS} FROM given CROSS JOIN users LEFT JOIN credit ON {WITH_CREDIT} WHERE users.id = given.id"
        );
        let rows = self.query_set(&find, Set::of(ids).column("id", |id| *id)).await?;
        rows.iter().map(|row| Ok((row.get("id")?, read_user(row)?))).collect()
    }

    /// Stores its settings.
    pub async fn change_user(&mut self, user: &User) -> Result<()> {
        let update = "UPDATE users SET settings = $2 WHERE id = $1 AND NOT deleted";
        self.query(update, params![user.id, Json(&user.settings)]).await.map(drop)
    }

    pub async fn credentials_by_email(&mut self, email: &str) -> Result<Option<Credentials>> {
        self.credentials("email = $1", email).await
    }

    /// A weak key finds nothing here.
    pub async fn credentials_by_key(&mut self, digest: &str) -> Result<Option<Credentials>> {
        self.credentials("users.id = (SELECT user_id FROM account_keys WHERE digest = $1 AND NOT weak)", digest).await
    }

    async fn credentials(&mut self, condition: &'static str, value: &str) -> Result<Option<Credentials>> {
        let find = format!(
            "SELECT {USER_COLUMNS}, password_hash, sealed_keys FROM users CROSS JOIN credit
            WHERE {condition} AND {WITH_CREDIT}"
        );
        let Some(row) = self.query_one(&find, params![value]).await? else { return Ok(None) };
        let (password_hash, sealed_keys) = (row.maybe("password_hash")?, row.get("sealed_keys")?);
        Ok(Some(Credentials { user: read_user(&row)?, password_hash, sealed_keys }))
    }
}

pub(crate) fn read_user(row: &Row) -> Result<User> {
    Ok(User {
        id: row.get("id")?,
        name: row.get("name")?,
        email: row.get("email")?,
        cross_project_id: row.get("cross_project_id")?,
        team: row.maybe("team_id")?.zip(row.maybe("team")?).map(|(id, name)| Team { id, name }),
        settings: row.json("settings")?,
        created_at: row.get("created_at")?,
        credit: read_totals(row)?,
    })
}
