//! Account tokens: web site log-ins, password reset links and invitations. Only their digests are stored.

use super::passwords::{self, client_hash};
use super::{AccountError, Result, random_key};
use crate::Project;
use muster_db::{AccountToken, AccountTokenKind, Credentials, Session};
use muster_protocol::UserId;
use std::time::Duration;

pub const LOG_IN_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
const RESET_LINK_LIFETIME: Duration = Duration::from_secs(86_400);
/// The owner under which invitations are stored, since they belong to no account.
const NO_USER: UserId = UserId(0);

impl Project {
    /// Returns the secret for the browser's cookie. Unlike in a client, the account key is not accepted as a password.
    pub async fn log_in(&self, account: &Credentials, password: &str) -> Result<String> {
        self.check_password(account, password).await?;
        let mut session = self.database.write().await?;
        self.lock_unchanged(&mut session, account).await?;
        self.commit_with_log_in(session, account.user.id).await
    }

    pub async fn check_password(&self, account: &Credentials, password: &str) -> Result<()> {
        passwords::verify(&self.keys, account, client_hash(password, &account.user.email)).await
    }

    /// Locks the account. Fails if its password has changed since `account` was read and perhaps checked.
    pub(super) async fn lock_unchanged(&self, session: &mut Session, account: &Credentials) -> Result<Credentials> {
        let current = session.lock_user(account.user.id).await?.ok_or(AccountError::NoSuchAccount)?;
        if current.password_hash == account.password_hash { Ok(current) } else { Err(AccountError::WrongPassword) }
    }

    /// Returns the secret for the cookie of a user who has just signed up, and whose password needs no check.
    pub async fn log_in_new_user(&self, user: UserId) -> Result<String> {
        self.commit_with_log_in(self.database.write().await?, user).await
    }

    pub(super) async fn commit_with_log_in(&self, session: Session, user: UserId) -> Result<String> {
        // Checking a log-in does not spend its one use. Logging out does.
        let token =
            AccountToken { kind: AccountTokenKind::LogIn, user, uses: 1, expires_at: crate::now() + LOG_IN_LIFETIME };
        Ok(self.commit_with_token(session, &token).await?)
    }

    pub async fn log_out(&self, secret: &str) -> muster_db::Result<()> {
        let mut session = self.database.write().await?;
        session.use_account_token(&self.keys.digest(secret), AccountTokenKind::LogIn, crate::now()).await?;
        session.commit().await
    }

    pub async fn find_token_holder(
        &self,
        session: &mut Session,
        secret: &str,
        kind: AccountTokenKind,
    ) -> muster_db::Result<Option<Credentials>> {
        match session.account_token_owner(&self.keys.digest(secret), kind, crate::now()).await? {
            Some(user) => session.credentials_by_id(user).await,
            None => Ok(None),
        }
    }

    /// Returns a single-use link with which anyone who has it can set the account's password.
    pub async fn create_reset_link(&self, user: UserId) -> muster_db::Result<String> {
        let expires_at = crate::now() + RESET_LINK_LIFETIME;
        let token = AccountToken { kind: AccountTokenKind::Reset, user, uses: 1, expires_at };
        let secret = self.commit_with_token(self.database.write().await?, &token).await?;
        Ok(self.config().master_url.join(&format!("reset?code={secret}")))
    }

    /// Creates an invitation. Returns its code, and a sign-up link that contains the code.
    pub async fn invite(&self, uses: u32, lifetime: Duration) -> muster_db::Result<(String, String)> {
        let expires_at = crate::now() + lifetime;
        let token = AccountToken { kind: AccountTokenKind::Invitation, user: NO_USER, uses, expires_at };
        let code = self.commit_with_token(self.database.write().await?, &token).await?;
        Ok((code.clone(), self.config().master_url.join(&format!("signup?invitation={code}"))))
    }

    /// Revokes all invitations, and returns how many there were.
    pub async fn revoke_invitations(&self) -> muster_db::Result<u64> {
        let mut session = self.database.write().await?;
        let revoked = session.revoke_account_tokens(NO_USER).await?;
        session.commit().await.map(|()| revoked)
    }

    async fn commit_with_token(&self, mut session: Session, token: &AccountToken) -> muster_db::Result<String> {
        let secret = random_key();
        session.add_account_token(&self.keys.digest(&secret), token).await?;
        session.commit().await.map(|()| secret)
    }
}
