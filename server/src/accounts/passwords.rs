//! Passwords are stored as the Argon2 hash of what a client sends for them.

use super::{AccountError, Result};
use anyhow::anyhow;
use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash};
use muster_db::Credentials;
use muster_protocol::md5_hex;
use tokio::sync::Semaphore;

/// Hashing is slow on purpose. One at a time, it cannot starve the scheduler.
static HASHING: Semaphore = Semaphore::const_new(1);

/// `email` must be in its normal form.
pub(crate) fn client_hash(password: &str, email: &str) -> String {
    md5_hex([password, email].concat())
}

pub(super) async fn hash(client_hash: String) -> anyhow::Result<String> {
    slowly(move || Ok(Argon2::default().hash_password(client_hash.as_bytes())?.to_string())).await
}

pub(super) async fn verify(account: &Credentials, client_hash: String) -> Result<()> {
    let stored = account.password_hash.clone().ok_or(AccountError::WrongPassword)?;
    let matches = move || {
        let stored = PasswordHash::new(&stored).map_err(|why| anyhow!("a stored password hash is damaged: {why}"))?;
        Ok(Argon2::default().verify_password(client_hash.as_bytes(), &stored).is_ok())
    };
    if slowly(matches).await? { Ok(()) } else { Err(AccountError::WrongPassword) }
}

async fn slowly<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> anyhow::Result<T> {
    // The permit travels with the work, which goes on even if its caller hangs up.
    let turn = HASHING.acquire().await?;
    tokio::task::spawn_blocking(move || (work(), turn).0).await?
}
