//! Stores expiring account tokens for logins, password resets and invitations, keyed by their digests.

use crate::driver::params;
use crate::{Result, Session};
use muster_protocol::{Time, UserId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AccountTokenKind {
    LogIn,
    Reset,
    Invitation,
}

impl AccountTokenKind {
    fn name(self) -> &'static str {
        ["log_in", "reset", "invitation"][self as usize]
    }
}

pub struct AccountToken {
    pub kind: AccountTokenKind,
    /// The token's user, or 0 for an invitation.
    pub user: UserId,
    /// How many more times the token can be used.
    pub uses: u32,
    pub expires_at: Time,
}

const IS_VALID: &str = "digest = $1 AND kind = $2 AND expires_at > $3 AND uses > 0";

impl Session {
    pub async fn add_account_token(&mut self, digest: &str, token: &AccountToken) -> Result<()> {
        let add = "INSERT INTO passes (digest, kind, user_id, uses, expires_at) VALUES ($1, $2, $3, $4, $5)";
        self.execute(add, params![digest, token.kind.name(), token.user, token.uses, token.expires_at]).await
    }

    pub async fn account_token_owner(
        &mut self,
        digest: &str,
        kind: AccountTokenKind,
        now: Time,
    ) -> Result<Option<UserId>> {
        let find = format!("SELECT user_id FROM passes WHERE {IS_VALID}");
        self.query_one(&find, params![digest, kind.name(), now]).await?.map(|row| row.get("user_id")).transpose()
    }

    /// Spends one use of a token. Returns false if the token is unknown, expired or used up.
    pub async fn use_account_token(&mut self, digest: &str, kind: AccountTokenKind, now: Time) -> Result<bool> {
        let update = format!("UPDATE passes SET uses = uses - 1 WHERE {IS_VALID} RETURNING uses");
        Ok(self.query_one(&update, params![digest, kind.name(), now]).await?.is_some())
    }

    /// Deletes the user's tokens and returns how many there were.
    pub async fn revoke_account_tokens(&mut self, user: UserId) -> Result<u64> {
        Ok(self.query("DELETE FROM passes WHERE user_id = $1 RETURNING uses", params![user]).await?.len() as u64)
    }

    pub async fn delete_expired_account_tokens(&mut self, now: Time) -> Result<()> {
        self.execute("DELETE FROM passes WHERE expires_at <= $1", params![now]).await
    }
}
