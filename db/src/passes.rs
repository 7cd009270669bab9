//! Stores expiring account tokens for logins, password resets and invitations, keyed by their digests.

use crate::seam::params;
use crate::{Result, Session};
use muster_protocol::{Time, UserId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PassKind {
    LogIn,
    Reset,
    Invitation,
}

impl PassKind {
    fn name(self) -> &'static str {
        ["log_in", "reset", "invitation"][self as usize]
    }
}

/// An account token, which has an expiry time and a limited number of uses.
pub struct Pass {
    pub kind: PassKind,
    /// The token's user, or 0 for an invitation.
    pub user: UserId,
    pub uses: u32,
    pub expires_at: Time,
}

const IS_GOOD: &str = "digest = $1 AND kind = $2 AND expires_at > $3 AND uses > 0";

impl Session {
    pub async fn add_pass(&mut self, digest: &str, token: &Pass) -> Result<()> {
        let add = "INSERT INTO passes (digest, kind, user_id, uses, expires_at) VALUES ($1, $2, $3, $4, $5)";
        self.execute(add, params![digest, token.kind.name(), token.user, token.uses, token.expires_at]).await
    }

    pub async fn holder_of(&mut self, digest: &str, kind: PassKind, now: Time) -> Result<Option<UserId>> {
        let find = format!("SELECT user_id FROM passes WHERE {IS_GOOD}");
        self.query_one(&find, params![digest, kind.name(), now]).await?.map(|row| row.get("user_id")).transpose()
    }

    /// Spends one use of a token. Returns false if the token is unknown, expired or used up.
    pub async fn spend_pass(&mut self, digest: &str, kind: PassKind, now: Time) -> Result<bool> {
        let update = format!("UPDATE passes SET uses = uses - 1 WHERE {IS_GOOD} RETURNING uses");
        Ok(self.query_one(&update, params![digest, kind.name(), now]).await?.is_some())
    }

    /// Deletes the user's tokens and returns how many there were.
    pub async fn end_passes_of(&mut self, user: UserId) -> Result<u64> {
        Ok(self.query("DELETE FROM passes WHERE user_id = $1 RETURNING uses", params![user]).await?.len() as u64)
    }

    pub async fn forget_expired_passes(&mut self, now: Time) -> Result<()> {
        self.execute("DELETE FROM passes WHERE expires_at <= $1", params![now]).await
    }
}
