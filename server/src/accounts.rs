//! Making accounts and handing out their keys.

use crate::Project;
use anyhow::{Context, anyhow};
use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash};
use muster_db::{Credentials, NewUser};
use muster_protocol::{UserId, md5_hex};
use muster_scheduler::User;
use std::fmt;
use tokio::sync::Semaphore;

/// Hashing is slow on purpose. One at a time, it cannot starve the scheduler.
static HASHING: Semaphore = Semaphore::const_new(1);
const LONGEST_FIELD: usize = 254;

pub struct SignUp {
    pub email: String,
    pub name: String,
    /// The MD5 of password and email, which is all that a client sends. Without it only the key gives access.
    pub client_hash: Option<String>,
    pub admin: bool,
}

pub struct Access {
    pub user: UserId,
    pub key: String,
    pub weak_key: String,
}

#[derive(Debug)]
pub enum AccountError {
    BadEmail,
    BadName,
    BadHash,
    EmailTaken,
    NoSuchAccount,
    WrongPassword,
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for AccountError {
    fn from(error: E) -> AccountError {
        AccountError::Failed(error.into())
    }
}

impl fmt::Display for AccountError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BadEmail => "that is not an email address; write one such as name@example.org",
            Self::BadName => "the user name must be one line of 1 to 254 bytes",
            Self::BadHash => "passwd_hash must be 32 hex digits: the MD5 of the password and the lower-case email",
            Self::EmailTaken => "there is an account with that email already",
            Self::NoSuchAccount => "there is no such account",
            Self::WrongPassword => "the password is wrong",
            Self::Failed(error) => return write!(f, "{error:#}"),
        })
    }
}

type Result<T> = std::result::Result<T, AccountError>;

impl Project {
    pub async fn add_account(&self, sign_up: &SignUp) -> Result<Access> {
        let (email, name) = (normal_email(&sign_up.email)?, sign_up.name.trim());
        if name.is_empty() || name.len() > LONGEST_FIELD || name.contains(char::is_control) {
            return Err(AccountError::BadName);
        }
        let client_hash = sign_up.client_hash.as_deref().map(normal_hash).transpose()?;
        if self.database.read().await?.credentials_by_email(&email).await?.is_some() {
            return Err(AccountError::EmailTaken);
        }
        let password_hash = match client_hash {
            Some(hash) => {
                Some(slowly(move || Ok(Argon2::default().hash_password(hash.as_bytes())?.to_string())).await?)
            }
            None => None,
        };
        let mut session = self.database.write().await?;
        let (id, key) = (session.reserve_user_id().await?, random_key());
        let weak_key = format!("{id}_{}", md5_hex([&key, password_hash.as_deref().unwrap_or_default()].concat()));
        let user = NewUser {
            id,
            email: &email,
            name,
            password_hash: password_hash.as_deref(),
            sealed_keys: &self.keys.seal(&format!("{key} {weak_key}"))?,
            key_digest: &self.keys.digest(&key),
            weak_key_digest: &self.keys.digest(&weak_key),
            cross_project_id: &random_key(),
            admin: sign_up.admin,
        };
        if !session.add_user(&user, crate::now()).await? {
            return Err(AccountError::EmailTaken);
        }
        session.commit().await?;
        tracing::info!("user {id} signed up");
        Ok(Access { user: id, key, weak_key })
    }

    /// Asks for no password, so its keys are only for someone who has the project's folder.
    pub async fn access_of(&self, email: &str) -> Result<Access> {
        Ok(self.access(&self.credentials(email).await?)?)
    }

    pub async fn credentials(&self, email: &str) -> Result<Credentials> {
        let found = self.database.read().await?.credentials_by_email(&normal_email(email)?).await?;
        found.ok_or(AccountError::NoSuchAccount)
    }

    pub(crate) async fn log_in(&self, email: &str, client_hash: &str) -> Result<Access> {
        let credentials = self.credentials(email).await?;
        let (access, hash) = (self.access(&credentials)?, normal_hash(client_hash)?);
        // BOINC Manager lets the account key stand in for a forgotten password.
        let by_key =
            self.keys.digest(&hash) == self.keys.digest(&md5_hex(access.key.clone() + &credentials.user.email));
        let verify = move || {
            let Some(stored) = credentials.password_hash else { return Ok(false) };
            let stored =
                PasswordHash::new(&stored).map_err(|why| anyhow!("a stored password hash is damaged: {why}"))?;
            Ok(Argon2::default().verify_password(hash.as_bytes(), &stored).is_ok())
        };
        if by_key || slowly(verify).await? { Ok(access) } else { Err(AccountError::WrongPassword) }
    }

    pub(crate) async fn account_by_key(&self, key: &str) -> Result<(User, Access)> {
        let found = self.database.read().await?.credentials_by_key(&self.keys.digest(key)).await?;
        let credentials = found.ok_or(AccountError::NoSuchAccount)?;
        let access = self.access(&credentials)?;
        Ok((credentials.user, access))
    }

    fn access(&self, credentials: &Credentials) -> anyhow::Result<Access> {
        let keys = self.keys.unseal(&credentials.sealed_keys)?;
        let (key, weak_key) = keys.split_once(' ').context("a stored account key is damaged")?;
        Ok(Access { user: credentials.user.id, key: key.into(), weak_key: weak_key.into() })
    }
}

async fn slowly<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> anyhow::Result<T> {
    // The permit travels with the work, which goes on even if its caller hangs up.
    let turn = HASHING.acquire().await?;
    tokio::task::spawn_blocking(move || (work(), turn).0).await?
}

fn random_key() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

/// Only ASCII is lower-cased, because that is what the client hashes.
fn normal_email(email: &str) -> Result<String> {
    let email = email.trim().to_ascii_lowercase();
    let odd = |c: char| c.is_control() || c.is_whitespace() || "<>\",;@".contains(c);
    let sound = |part: &str| !part.is_empty() && !part.contains(odd);
    let valid =
        email.len() <= LONGEST_FIELD && email.split_once('@').is_some_and(|(name, host)| sound(name) && sound(host));
    if valid { Ok(email) } else { Err(AccountError::BadEmail) }
}

fn normal_hash(hash: &str) -> Result<String> {
    let valid = hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    if valid { Ok(hash.to_ascii_lowercase()) } else { Err(AccountError::BadHash) }
}
