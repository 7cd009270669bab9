//! Passwords are stored as the Argon2 hash of the MD5 that a client sends. An imported password keeps its imported form
//! until it is changed.

use super::{AccountError, Result};
use crate::folder::Keys;
use anyhow::anyhow;
use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash};
use muster_db::Credentials;
use muster_protocol::md5_hex;
use tokio::sync::Semaphore;

const BCRYPT_PREFIX: &str = "$2";
const KEYED_PREFIX: &str = "$keyed$";

/// Hashing is deliberately slow, so it runs one at a time to avoid starving the scheduler.
static HASHING_PERMIT: Semaphore = Semaphore::const_new(1);

/// Returns the MD5 that a client sends for a password. `email` must be normalised.
pub fn client_hash(password: &str, email: &str) -> String {
    md5_hex([password, email].concat())
}

pub(super) async fn hash(client_hash: String) -> anyhow::Result<String> {
    run_hashing(move || Ok(Argon2::default().hash_password(client_hash.as_bytes())?.to_string())).await
}

/// Converts a BOINC password hash for storage, or returns `None` if its form is unknown. BOINC's oldest form is the MD5
/// that a client sends, which must not be stored as it is. Argon2 would take hours for a large project, so that form is
/// hashed with the project's secret instead.
pub fn imported_hash(keys: &Keys, boinc_hash: &str) -> Option<String> {
    match super::fields::normalize_hash(boinc_hash) {
        Ok(client_hash) => Some(keyed_hash(keys, &client_hash)),
        Err(_) if boinc_hash.starts_with(BCRYPT_PREFIX) => {
            boinc_hash.parse::<bcrypt::HashParts>().ok().map(|_| boinc_hash.into())
        }
        Err(_) => {
            (boinc_hash.starts_with("$argon2") && PasswordHash::new(boinc_hash).is_ok()).then(|| boinc_hash.into())
        }
    }
}

fn keyed_hash(keys: &Keys, client_hash: &str) -> String {
    format!("{KEYED_PREFIX}{}", keys.digest(&format!("password {client_hash}")))
}

pub(super) async fn verify(keys: &Keys, account: &Credentials, client_hash: String) -> Result<()> {
    let stored = account.password_hash.clone().ok_or(AccountError::WrongPassword)?;
    let keyed = keyed_hash(keys, &client_hash);
    let matches = move || {
        if stored.starts_with(KEYED_PREFIX) {
            return Ok(stored == keyed);
        } else if stored.starts_with(BCRYPT_PREFIX) {
            return Ok(bcrypt::verify(client_hash, &stored)?);
        }
        let stored =
            PasswordHash::new(&stored).map_err(|error| anyhow!("a stored password hash is damaged: {error}"))?;
        Ok(Argon2::default().verify_password(client_hash.as_bytes(), &stored).is_ok())
    };
    if run_hashing(matches).await? { Ok(()) } else { Err(AccountError::WrongPassword) }
}

async fn run_hashing<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    // The permit moves into the closure, because the work continues even if the caller hangs up.
    let permit = HASHING_PERMIT.acquire().await?;
    tokio::task::spawn_blocking(move || (work(), permit).0).await?
}
