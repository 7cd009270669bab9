//! Changes to an account. Each change locks the account first, so that it cannot undo a concurrent one.

use super::passwords::{self, client_hash};
use super::{AccountError, Result, normalize_email};
use crate::Project;
use muster_config::ExportConfig;
use muster_db::{AccountTokenKind, Credentials};
use muster_model::User;
use muster_protocol::UserId;

impl Project {
    pub async fn change_account(&self, id: UserId, change: impl FnOnce(&mut Credentials)) -> Result<()> {
        let mut session = self.database.write().await?;
        let mut account = session.lock_user(id).await?.ok_or(AccountError::NoSuchAccount)?;
        let export = self.config().export;
        let before = account.user.clone();
        change(&mut account);
        if before.settings.is_listed(&export) || account.user.settings.is_listed(&export) {
            account.user.settings.never_listed = false;
        }
        session.update_user(&account).await?;
        if withdraws_personal_data(&before, &account.user, &export) {
            session.bump_export_revision().await?;
        }
        Ok(session.commit().await?)
    }

    /// Sets the email and password together, because a client hashes one with the other. Revokes all of the account's
    /// log-ins and reset links, and returns a new log-in secret.
    pub async fn set_email_and_password(
        &self,
        account: &Credentials,
        email: &str,
        password: &str,
        reset_code: Option<&str>,
    ) -> Result<String> {
        let id = account.user.id;
        let email = normalize_email(email)?;
        let password_hash = passwords::hash(client_hash(password, &email)).await?;
        let mut session = self.database.write().await?;
        let mut current = self.lock_unchanged(&mut session, account).await?;
        if let Some(code) = reset_code
            && !session.use_account_token(&self.keys.digest(code), AccountTokenKind::Reset, crate::now()).await?
        {
            return Err(AccountError::BadLink);
        }
        if session.credentials_by_email(&email).await?.is_some_and(|other| other.user.id != id) {
            return Err(AccountError::EmailTaken);
        }
        current.user.email = email;
        current.password_hash = Some(password_hash);
        session.update_user(&current).await?;
        session.revoke_account_tokens(id).await?;
        tracing::info!(user = %id, "a user set a new email address or password");
        self.commit_with_log_in(session, id).await
    }

    pub async fn replace_keys(&self, id: UserId) -> Result<()> {
        let mut session = self.database.write().await?;
        session.lock_user(id).await?.ok_or(AccountError::NoSuchAccount)?;
        let (_, sealed) = self.new_keys(id)?;
        session.replace_keys(id, &sealed).await?;
        session.commit().await?;
        tracing::info!(user = %id, "a user replaced their keys");
        Ok(())
    }
}

/// Whether the change removes or replaces something personal that the statistics export may hold.
fn withdraws_personal_data(before: &User, after: &User, export: &ExportConfig) -> bool {
    let is_replaced = |old: &str, new: &str| !old.is_empty() && old != new;
    before.settings.is_listed(export)
        && (!after.settings.is_listed(export)
            || (before.settings.shows_hosts(export) && !after.settings.shows_hosts(export))
            || is_replaced(&before.name, &after.name)
            || is_replaced(&before.settings.country, &after.settings.country)
            || is_replaced(&before.settings.url, &after.settings.url))
}
