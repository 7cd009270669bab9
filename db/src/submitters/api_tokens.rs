//! Stores the digests of submitters' API tokens.

use super::shares::read_submitter;
use crate::driver::{Row, params};
use crate::{Result, Session, Submitter};
use muster_protocol::{SubmitterId, Time, TokenId};

/// What is known of a token, apart from its secret.
#[derive(Clone, Debug)]
pub struct ApiToken {
    pub id: TokenId,
    /// The name of the submitter whom the token stands for.
    pub submitter: String,
    /// Empty if the token has no label.
    pub label: String,
    /// `None` for a token that muster's first release made.
    pub created_at: Option<Time>,
    /// When the token was last used, to the hour.
    pub used_at: Option<Time>,
}

impl Session {
    /// Adds a token. No other transaction can add one until this one ends.
    pub async fn add_token(&mut self, submitter: SubmitterId, digest: &str, label: &str, now: Time) -> Result<TokenId> {
        let id = TokenId(self.reserve("tokens", 1).await?);
        let insert = "INSERT INTO tokens (digest, submitter_id, id, label, created_at) VALUES ($1, $2, $3, $4, $5)";
        self.execute(insert, params![digest, submitter, id, label, now]).await.map(|()| id)
    }

    /// Returns the tokens of one submitter, or of all, oldest first.
    pub async fn api_tokens(&mut self, submitter: Option<SubmitterId>) -> Result<Vec<ApiToken>> {
        let find = "SELECT tokens.id, name, label, created_at, used_at FROM tokens CROSS JOIN submitters
            WHERE submitters.id = submitter_id AND submitter_id BETWEEN $1 AND $2 ORDER BY tokens.id";
        let read = |row: &Row| {
            Ok(ApiToken {
                id: row.get("id")?,
                submitter: row.get("name")?,
                label: row.get("label")?,
                created_at: row.optional("created_at")?,
                used_at: row.optional("used_at")?,
            })
        };
        let first = submitter.unwrap_or(SubmitterId(0));
        let last = submitter.unwrap_or(SubmitterId(i64::MAX));
        self.query(find, params![first, last]).await?.iter().map(read).collect()
    }

    /// Returns false if the submitter has no such token, as does [`Session::revoke_token`].
    pub async fn set_token_label(&mut self, submitter: SubmitterId, id: TokenId, label: &str) -> Result<bool> {
        let update = "UPDATE tokens SET label = $3 WHERE id = $2 AND submitter_id = $1 RETURNING id";
        Ok(self.query_one(update, params![submitter, id, label]).await?.is_some())
    }

    pub async fn revoke_token(&mut self, submitter: SubmitterId, id: TokenId) -> Result<bool> {
        let remove = "DELETE FROM tokens WHERE id = $2 AND submitter_id = $1 RETURNING id";
        Ok(self.query_one(remove, params![submitter, id]).await?.is_some())
    }

    pub async fn revoke_tokens(&mut self, submitter: SubmitterId) -> Result<u64> {
        let remove = "DELETE FROM tokens WHERE submitter_id = $1 RETURNING digest";
        Ok(self.query(remove, params![submitter]).await?.len() as u64)
    }

    /// Returns the token's submitter, and when the token was last used.
    pub async fn submitter_with_token(&mut self, digest: &str) -> Result<Option<(Submitter, Option<Time>)>> {
        let find = "SELECT submitters.*, used_at FROM tokens JOIN submitters ON submitters.id = submitter_id
            WHERE digest = $1";
        let row = self.query_one(find, params![digest]).await?;
        row.map(|row| Ok((read_submitter(&row)?, row.optional("used_at")?))).transpose()
    }

    pub async fn mark_token_used(&mut self, digest: &str, now: Time) -> Result<()> {
        self.execute("UPDATE tokens SET used_at = $2 WHERE digest = $1", params![digest, now]).await
    }
}
