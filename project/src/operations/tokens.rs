//! Issues, lists and revokes submitters' API tokens, and finds the submitter that a token stands for.

use crate::Project;
use crate::accounts::is_short_line;
use crate::error::{Result, ensure};
use muster_db::{ApiToken, Submitter};
use muster_protocol::TokenId;
use std::time::Duration;

/// Distinguishes a token from other secrets, including for tools that scan for leaked ones.
const TOKEN_PREFIX: &str = "muster_";
const MAX_TOKENS_PER_SUBMITTER: usize = 1000;
/// A token's use is recorded at most this often, so that reading through the API rarely writes.
const USE_RECORDED_EVERY: Duration = Duration::from_secs(3600);

pub struct IssuedToken {
    pub id: TokenId,
    /// The token itself, which cannot be shown again.
    pub secret: String,
}

/// Creates an API token for the submitter. Only the token's digest is stored. `label` may be empty.
pub async fn issue_token(project: &Project, submitter: &Submitter, label: &str) -> Result<IssuedToken> {
    check_label(label)?;
    let secret = format!("{TOKEN_PREFIX}{}", hex::encode(rand::random::<[u8; 24]>()));
    let mut session = project.database.write().await?;
    let id = session.add_token(submitter.id, &project.keys.digest(&secret), label.trim(), crate::now()).await?;
    ensure!(
        session.api_tokens(Some(submitter.id)).await?.len() <= MAX_TOKENS_PER_SUBMITTER,
        Conflict,
        "{} has {MAX_TOKENS_PER_SUBMITTER} tokens, which is the limit; revoke one first",
        submitter.name
    );
    session.commit().await?;
    Ok(IssuedToken { id, secret })
}

/// Lists the submitter's own tokens, oldest first.
pub async fn list_tokens(project: &Project, submitter: &Submitter) -> Result<Vec<ApiToken>> {
    Ok(project.database.read().await?.api_tokens(Some(submitter.id)).await?)
}

pub async fn relabel_token(project: &Project, submitter: &Submitter, id: TokenId, label: &str) -> Result<()> {
    check_label(label)?;
    let mut session = project.database.write().await?;
    let is_found = session.set_token_label(submitter.id, id, label.trim()).await?;
    ensure!(is_found, NotFound, "{} has no token {id}", submitter.name);
    Ok(session.commit().await?)
}

/// Revokes one of the submitter's own tokens. Another submitter's token is reported as missing.
pub async fn revoke_token(project: &Project, submitter: &Submitter, id: TokenId) -> Result<()> {
    let mut session = project.database.write().await?;
    let is_found = session.revoke_token(submitter.id, id).await?;
    ensure!(is_found, NotFound, "{} has no token {id}", submitter.name);
    Ok(session.commit().await?)
}

/// Revokes all of the submitter's tokens and returns how many there were.
pub async fn revoke_tokens(project: &Project, submitter: &Submitter) -> Result<u64> {
    let mut session = project.database.write().await?;
    let revoked = session.revoke_tokens(submitter.id).await?;
    session.commit().await?;
    Ok(revoked)
}

/// Returns the submitter that the token stands for, and records the use.
pub async fn authenticate_token(project: &Project, secret: &str) -> Result<Option<Submitter>> {
    let digest = project.keys.digest(secret);
    let found = project.database.read().await?.submitter_with_token(&digest).await?;
    let Some((submitter, used_at)) = found else { return Ok(None) };
    let now = crate::now();
    if used_at.is_none_or(|at| now.since(at) >= USE_RECORDED_EVERY) {
        let record = async {
            let mut session = project.database.write().await?;
            session.mark_token_used(&digest, now).await?;
            session.commit().await
        };
        // The token still works if the database cannot be written, so that outputs can be fetched from a full disk.
        if let Err(error) = record.await {
            tracing::warn!(submitter = submitter.name, %error, "cannot record the use of a token");
        }
    }
    Ok(Some(submitter))
}

fn check_label(label: &str) -> Result<()> {
    ensure!(is_short_line(label), Invalid, "a token's label must be one line of up to 254 bytes");
    Ok(())
}
