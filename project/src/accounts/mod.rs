//! Making accounts and handing out their keys.

mod changes;
mod fields;
mod passwords;
mod teams;
mod tokens;

pub use fields::{is_short_line, is_venue, normalize_email, normalize_name};
pub use passwords::{client_hash, imported_hash};
pub use teams::check_team_description;
pub use tokens::LOG_IN_LIFETIME;

use crate::Project;
use crate::error::{self, Context, ProjectError};
use muster_db::{AccountTokenKind, Credentials, NewUser, SealedKeys};
use muster_model::{User, UserSettings};
use muster_protocol::UserId;
use std::fmt;

#[derive(Default)]
pub struct SignUp {
    pub email: String,
    pub name: String,
    /// The MD5 of password and email, which is all that a client sends. Without it only the key gives access.
    pub client_hash: Option<String>,
    pub admin: bool,
    pub settings: UserSettings,
    /// The invitation code to use, if one is needed.
    pub invitation: Option<String>,
    /// The name of a team to join. It is ignored if there is no such open team.
    pub team: String,
}

pub struct AccountKeys {
    pub user: UserId,
    pub key: String,
    /// A key that can only attach computers.
    pub weak_key: String,
}

#[derive(Debug)]
pub enum AccountError {
    BadEmail,
    BadName,
    BadHash,
    BadInvitation,
    BadLink,
    LongDescription,
    EmailTaken,
    TeamNameTaken,
    NoSuchAccount,
    WrongPassword,
    TooManyAttempts,
    Failed(ProjectError),
}

impl<E: Into<ProjectError>> From<E> for AccountError {
    fn from(error: E) -> AccountError {
        AccountError::Failed(error.into())
    }
}

impl fmt::Display for AccountError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BadEmail => "that is not an email address; write one such as name@example.org",
            Self::BadName => "the name must be one line of visible text, of up to 254 bytes",
            Self::BadHash => "passwd_hash must be 32 hex digits: the MD5 of the password and the lower-case email",
            Self::BadInvitation => "the invitation code is missing, wrong, used up or too old; ask the project for one",
            Self::BadLink => "this link has been used or is too old; ask for a new one",
            Self::LongDescription => "shorten the description to 2,000 characters",
            Self::TeamNameTaken => "a team has that name already. Choose another",
            Self::EmailTaken => "there is an account with that email already",
            Self::NoSuchAccount => "there is no such account",
            Self::WrongPassword => "the password is wrong",
            Self::TooManyAttempts => "there have been too many attempts; wait a few minutes, then try again",
            Self::Failed(error) => return write!(f, "{error:#}"),
        })
    }
}

type Result<T> = std::result::Result<T, AccountError>;

impl Project {
    pub async fn add_account(&self, sign_up: &SignUp) -> Result<AccountKeys> {
        let email = normalize_email(&sign_up.email)?;
        let name = normalize_name(&sign_up.name)?;
        let client_hash = sign_up.client_hash.as_deref().map(fields::normalize_hash).transpose()?;
        if self.database.read().await?.credentials_by_email(&email).await?.is_some() {
            return Err(AccountError::EmailTaken);
        }
        let password_hash = match client_hash {
            Some(hash) => Some(passwords::hash(hash).await?),
            None => None,
        };
        let mut session = self.database.write().await?;
        let now = crate::now();
        if let Some(code) = &sign_up.invitation
            && !session
                .use_account_token(&self.keys.digest(&code.to_ascii_lowercase()), AccountTokenKind::Invitation, now)
                .await?
        {
            return Err(AccountError::BadInvitation);
        }
        let id = session.reserve_user_id().await?;
        let (account_keys, keys) = self.new_keys(id)?;
        let password_hash = password_hash.as_deref();
        let cross_project_id = &random_key();
        let admin = sign_up.admin;
        let user = NewUser { id, email: &email, name, password_hash, keys: &keys, cross_project_id, admin };
        if !session.add_user(&user, now).await? {
            return Err(AccountError::EmailTaken);
        }
        let mut account = session.lock_user(id).await?.ok_or(AccountError::NoSuchAccount)?;
        account.user.settings.clone_from(&sign_up.settings);
        account.user.settings.never_listed = !sign_up.settings.is_listed(&self.config().export);
        session.update_user(&account).await?;
        if is_short_line(&sign_up.team) {
            let named = Vec::from_iter(session.team_named(&sign_up.team).await?.map(|team| team.id));
            let open_team = session.teams_by_id(&named).await?.pop().filter(|found| !found.details.closed);
            session.change_team(&account.user, open_team.map(|found| found.team.id), now).await?;
        }
        session.commit().await?;
        tracing::info!(user = %id, "a user signed up");
        Ok(account_keys)
    }

    fn new_keys(&self, user: UserId) -> error::Result<(AccountKeys, SealedKeys)> {
        let key = random_key();
        let weak_key = format!("{user}_{}", random_key());
        let stored = self.seal_keys(&key, &weak_key)?;
        Ok((AccountKeys { user, key, weak_key }, stored))
    }

    /// Encrypts an account's keys for storage, and adds the digests by which they are looked up.
    pub fn seal_keys(&self, key: &str, weak_key: &str) -> error::Result<SealedKeys> {
        let sealed = self.keys.seal(&format!("{key} {weak_key}"))?;
        Ok(SealedKeys { sealed, digest: self.keys.digest(key), weak_digest: self.keys.digest(weak_key) })
    }

    /// Returns an account's keys without asking for a password. Use it only for someone who has the project folder.
    pub async fn keys_by_email(&self, email: &str) -> Result<AccountKeys> {
        Ok(self.unseal_keys(&self.credentials(email).await?)?)
    }

    pub async fn credentials(&self, email: &str) -> Result<Credentials> {
        let found = self.database.read().await?.credentials_by_email(&normalize_email(email)?).await?;
        found.ok_or(AccountError::NoSuchAccount)
    }

    /// Returns an account's keys to a client that has the password. BOINC Manager lets the account key stand in for a
    /// forgotten password.
    pub async fn look_up_key(&self, email: &str, client_hash: &str) -> Result<AccountKeys> {
        let credentials = self.credentials(email).await?;
        let account_keys = self.unseal_keys(&credentials)?;
        let hash = fields::normalize_hash(client_hash)?;
        let hash_of_key = passwords::client_hash(&account_keys.key, &credentials.user.email);
        if self.keys.digest(&hash) != self.keys.digest(&hash_of_key) {
            passwords::verify(&self.keys, &credentials, hash).await?;
        }
        Ok(account_keys)
    }

    pub async fn account_by_key(&self, key: &str) -> Result<(User, AccountKeys)> {
        let found = self.database.read().await?.credentials_by_key(&self.keys.digest(key)).await?;
        let credentials = found.ok_or(AccountError::NoSuchAccount)?;
        let account_keys = self.unseal_keys(&credentials)?;
        Ok((credentials.user, account_keys))
    }

    pub fn unseal_keys(&self, credentials: &Credentials) -> error::Result<AccountKeys> {
        let keys = self.keys.unseal(&credentials.sealed_keys)?;
        let (key, weak_key) = keys.rsplit_once(' ').context("a stored account key is damaged")?;
        Ok(AccountKeys { user: credentials.user.id, key: key.into(), weak_key: weak_key.into() })
    }
}

pub fn random_key() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
