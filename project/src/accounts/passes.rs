//! Account tokens: web site log-ins, password reset links and invitations. Only their digests are stored.

use super::passwords::{self, client_hash};
use super::{AccountError, Result, random_key};
use crate::Project;
use muster_db::{Credentials, Pass, PassKind, Session};
use muster_protocol::UserId;
use std::time::Duration;

pub const LOG_IN_LASTS: Duration = Duration::from_secs(30 * 86_400);
const RESET_LASTS: Duration = Duration::from_secs(86_400);

impl Project {
    /// Returns the secret for the browser's cookie. Unlike in a client, the account key is not accepted as a password.
    pub async fn log_in(&self, account: &Credentials, password: &str) -> Result<String> {
        self.check_password(account, password).await?;
        let mut session = self.database.write().await?;
        self.lock_unchanged(&mut session, account).await?;
        self.finish_with_log_in(session, account.user.id).await
    }

    pub async fn check_password(&self, account: &Credentials, password: &str) -> Result<()> {
        passwords::verify(&self.keys, account, client_hash(password, &account.user.email)).await
    }

    /// Locks the account. Fails if its password has changed since `account` was read and perhaps checked.
    pub(super) async fn lock_unchanged(&self, session: &mut Session, account: &Credentials) -> Result<Credentials> {
        let current = session.lock_user(account.user.id).await?.ok_or(AccountError::NoSuchAccount)?;
        if current.password_hash == account.password_hash { Ok(current) } else { Err(AccountError::WrongPassword) }
    }

    pub async fn finish_with_log_in(&self, session: Session, user: UserId) -> Result<String> {
        let token = Pass { kind: PassKind::LogIn, user, uses: 1, expires_at: crate::now() + LOG_IN_LASTS };
        Ok(self.finish_with_pass(session, &token).await?)
    }

    pub async fn log_out(&self, secret: &str) -> muster_db::Result<()> {
        let mut session = self.database.write().await?;
        session.spend_pass(&self.keys.digest(secret), PassKind::LogIn, crate::now()).await?;
        session.commit().await
    }

    pub async fn holder_of(
        &self,
        session: &mut Session,
        secret: &str,
        kind: PassKind,
    ) -> muster_db::Result<Option<Credentials>> {
        match session.holder_of(&self.keys.digest(secret), kind, crate::now()).await? {
            Some(user) => session.credentials_by_id(user).await,
            None => Ok(None),
        }
    }

    /// Returns a single-use link with which anyone who has it can set the account's password.
    pub async fn reset_link(&self, user: UserId) -> muster_db::Result<String> {
        let token = Pass { kind: PassKind::Reset, user, uses: 1, expires_at: crate::now() + RESET_LASTS };
        let secret = self.finish_with_pass(self.database.write().await?, &token).await?;
        Ok(self.config().master_url.join(&format!("reset?code={secret}")))
    }

    /// Creates an invitation. Returns its code, and a sign-up link that contains the code.
    pub async fn invite(&self, uses: u32, lifetime: Duration) -> muster_db::Result<(String, String)> {
        let token = Pass { kind: PassKind::Invitation, user: UserId(0), uses, expires_at: crate::now() + lifetime };
        let code = self.finish_with_pass(self.database.write().await?, &token).await?;
        Ok((code.clone(), self.config().master_url.join(&format!("signup?invitation={code}"))))
    }

    /// Revokes all invitations, and returns how many there were.
    pub async fn revoke_invitations(&self) -> muster_db::Result<u64> {
        let mut session = self.database.write().await?;
        let revoked = session.end_passes_of(UserId(0)).await?;
        session.commit().await.map(|()| revoked)
    }

    async fn finish_with_pass(&self, mut session: Session, token: &Pass) -> muster_db::Result<String> {
        let secret = random_key();
        session.add_pass(&self.keys.digest(&secret), token).await?;
        session.commit().await.map(|()| secret)
    }
}
