//! Users and the digests of their keys.

use crate::credit::totals::read_totals;
use crate::driver::{Json, Row, RowSet, ToValue, params};
use crate::{CreditHolder, Measure, Result, Session};
use muster_model::{Team, User};
use muster_protocol::{Time, UserId};
use std::collections::HashMap;

pub struct NewUser<'a> {
    pub id: UserId,
    pub email: &'a str,
    pub name: &'a str,
    pub password_hash: Option<&'a str>,
    pub keys: &'a SealedKeys,
    pub cross_project_id: &'a str,
    pub admin: bool,
}

/// An account's encrypted key and weak key, with the digests by which they are looked up.
pub struct SealedKeys {
    pub sealed: String,
    pub digest: String,
    pub weak_digest: String,
}

/// A user, with what is needed to authenticate them.
pub struct Credentials {
    pub user: User,
    pub admin: bool,
    pub password_hash: Option<String>,
    pub sealed_keys: String,
}

pub struct UserListing {
    pub user: User,
    pub admin: bool,
}

pub(crate) const USER_COLUMNS: &str = "users.id, users.email, users.name, users.cross_project_id, users.settings,
    users.created_at, credit.total, credit.recent, credit.updated_at, users.team_id,
    (SELECT name FROM teams WHERE teams.id = users.team_id) AS team";
/// The join condition for a user's credit, in the form of [that for a host's](super::hosts::WITH_CREDIT).
pub(crate) const WITH_CREDIT: &str =
    "credit.holder_kind = 'user' AND credit.holder_id = users.id AND credit.for_app <= 0";

impl Session {
    pub async fn reserve_user_id(&mut self) -> Result<UserId> {
        self.reserve("users", 1).await.map(UserId)
    }

    /// Adds a user. Returns false if the email address is taken.
    pub async fn add_user(&mut self, user: &NewUser<'_>, now: Time) -> Result<bool> {
        let insert =
            "INSERT INTO users (id, email, name, password_hash, sealed_keys, cross_project_id, admin, created_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING RETURNING id";
        let NewUser { id, email, name, password_hash, keys, cross_project_id, admin } = *user;
        let values = params![id, email, name, password_hash, &keys.sealed, cross_project_id, admin, now];
        if self.query_one(insert, values).await?.is_none() {
            return Ok(false);
        }
        self.add_key_digests(&[(id, keys)]).await?;
        self.count(Measure::Users, "", 1, now);
        self.create_balances(CreditHolder::User, &[id.0], now).await?;
        Ok(true)
    }

    /// Replaces the user's keys. The user must be locked.
    pub async fn replace_keys(&mut self, user: UserId, keys: &SealedKeys) -> Result<()> {
        self.execute("UPDATE users SET sealed_keys = $2 WHERE id = $1", params![user, &keys.sealed]).await?;
        self.execute("DELETE FROM account_keys WHERE user_id = $1", params![user]).await?;
        self.add_key_digests(&[(user, keys)]).await
    }

    pub(crate) async fn add_key_digests(&mut self, users: &[(UserId, &SealedKeys)]) -> Result<()> {
        let keys =
            users.iter().flat_map(|&(user, keys)| [(&keys.digest, false, user), (&keys.weak_digest, true, user)]);
        let keys = Vec::from_iter(keys);
        let keys = RowSet::of(&keys)
            .column("digest", |&(digest, ..)| digest)
            .column("weak", |&(_, is_weak, _)| is_weak)
            .column("user_id", |&(.., user)| user);
        self.insert("account_keys", keys).await
    }

    /// The owner of each key, full or weak, by its digest.
    pub async fn users_by_key(&self, digests: &[&str]) -> Result<HashMap<String, User>> {
        let find = format!(
            "SELECT given.digest, {USER_COLUMNS} FROM given CROSS JOIN account_keys CROSS JOIN users
            LEFT JOIN credit ON {WITH_CREDIT} WHERE account_keys.digest = given.digest AND users.id = account_keys.user_id"
        );
        let rows = self.query_set(&find, RowSet::of(digests).column("digest", |digest| *digest)).await?;
        rows.iter().map(|row| Ok((row.get("digest")?, read_user(row)?))).collect()
    }

    pub async fn users(&mut self, after: UserId, limit: usize) -> Result<Vec<UserListing>> {
        let find = format!(
            "SELECT {USER_COLUMNS}, admin FROM users LEFT JOIN credit ON {WITH_CREDIT}
            WHERE id > $1 AND NOT deleted ORDER BY id LIMIT $2"
        );
        let user = |row: &Row| Ok(UserListing { user: read_user(row)?, admin: row.get("admin")? });
        self.query(&find, params![after, limit]).await?.iter().map(user).collect()
    }

    pub async fn users_by_id(&mut self, ids: &[UserId]) -> Result<HashMap<UserId, User>> {
        let find = format!(
            "SELECT {USER_COLUMNS} FROM given CROSS JOIN users LEFT JOIN credit ON {WITH_CREDIT} WHERE users.id = given.id"
        );
        let rows = self.query_set(&find, RowSet::of_ids(ids)).await?;
        rows.iter().map(|row| Ok((row.get("id")?, read_user(row)?))).collect()
    }

    /// Locks and loads users, omitting deleted ones.
    pub async fn lock_users(&mut self, ids: &[UserId]) -> Result<Vec<User>> {
        let select = format!(
            "SELECT {USER_COLUMNS} FROM given CROSS JOIN users LEFT JOIN credit ON {WITH_CREDIT}
            WHERE users.id = given.id AND NOT deleted"
        );
        let find = self.dialect().lock_in_order(select, "users", "users.id");
        self.query_set(&find, RowSet::of_ids(ids)).await?.iter().map(read_user).collect()
    }

    /// Stores the users' settings and cross-project ids. The users must have been locked in this session.
    pub async fn store_user_details(&mut self, users: &[User]) -> Result<()> {
        let set = RowSet::of(users)
            .key("id", |user| user.id)
            .column("cross_project_id", |user| &user.cross_project_id)
            .column("settings", |user| Json(&user.settings));
        self.update("users", set).await
    }

    /// Stores the user's email, name, password hash, admin flag and settings. The user must be locked.
    pub async fn update_user(&mut self, Credentials { user, admin, password_hash, .. }: &Credentials) -> Result<()> {
        let update =
            "UPDATE users SET email = $2, name = $3, password_hash = $4, admin = $5, settings = $6 WHERE id = $1";
        let values = params![user.id, &user.email, &user.name, password_hash.as_ref(), *admin, Json(&user.settings)];
        self.execute(update, values).await
    }

    /// Locks and loads a user. Returns `None` if the user is unknown or deleted.
    pub async fn lock_user(&mut self, id: UserId) -> Result<Option<Credentials>> {
        // Lock in a separate statement, so that the team's name is read after any wait.
        let lock = self.dialect().lock("SELECT id FROM users WHERE id = $1", "users");
        self.execute(&lock, params![id]).await?;
        self.credentials_by_id(id).await
    }

    /// Returns `None` if the user is unknown or deleted.
    pub async fn credentials_by_id(&mut self, id: UserId) -> Result<Option<Credentials>> {
        self.credentials("users.id = $1 AND NOT deleted", id).await
    }

    pub async fn credentials_by_email(&mut self, email: &str) -> Result<Option<Credentials>> {
        self.credentials("email = $1", email).await
    }

    /// Finds a user by the digest of the full account key. A weak key does not match.
    pub async fn credentials_by_key(&mut self, digest: &str) -> Result<Option<Credentials>> {
        self.credentials("users.id = (SELECT user_id FROM account_keys WHERE digest = $1 AND NOT weak)", digest).await
    }

    async fn credentials(&mut self, condition: &'static str, value: impl ToValue) -> Result<Option<Credentials>> {
        let find = format!(
            "SELECT {USER_COLUMNS}, admin, password_hash, sealed_keys FROM users CROSS JOIN credit
            WHERE {condition} AND {WITH_CREDIT}"
        );
        let Some(row) = self.query_one(&find, params![value]).await? else { return Ok(None) };
        let password_hash = row.optional("password_hash")?;
        let sealed_keys = row.get("sealed_keys")?;
        Ok(Some(Credentials { user: read_user(&row)?, admin: row.get("admin")?, password_hash, sealed_keys }))
    }
}

pub(crate) fn read_user(row: &Row) -> Result<User> {
    Ok(User {
        id: row.get("id")?,
        name: row.get("name")?,
        email: row.get("email")?,
        cross_project_id: row.get("cross_project_id")?,
        team: row.optional("team_id")?.zip(row.optional("team")?).map(|(id, name)| Team { id, name }),
        settings: row.json("settings")?,
        created_at: row.get("created_at")?,
        credit: read_totals(row)?,
    })
}
