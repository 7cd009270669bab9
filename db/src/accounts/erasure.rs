//! Deletes an account. Its ids and credit remain, so that the totals and the ledger stay complete.

use crate::credit::totals::{HOST, USER};
use crate::driver::params;
use crate::{Measure, Result, Session};
use muster_model::User;
use muster_protocol::{HostId, Time};

impl Session {
    /// Erases the account and returns its hosts, locked. Statistics sites are told of the deletion only if `was_listed`
    /// says that they may know the account.
    pub async fn erase_user(&mut self, user: &User, was_listed: bool, now: Time) -> Result<Vec<HostId>> {
        let lock = self.dialect().lock("SELECT id FROM hosts WHERE user_id = $1 ORDER BY id", "hosts");
        self.execute(&lock, params![user.id]).await?;
        // Wait for any round that is adding a host for this user, since such a round holds this counter.
        self.lock_counter("hosts").await?;
        let hosts = self.query(&lock, params![user.id]).await?;
        if was_listed {
            self.record_erasures(user, now).await?;
        }
        let Some(current) = self.lock_user(user.id).await? else { return Ok(Vec::new()) };
        self.change_team(&current.user, None, now).await?;
        self.revoke_account_tokens(user.id).await?;
        self.erase_origins(user.id).await?;
        self.count(Measure::Users, "", -1, now);
        for statement in [
            // A real email address has an @ and no space, so this value cannot clash with one.
            "UPDATE users SET deleted = TRUE, email = 'deleted ' || id, name = '', password_hash = NULL, sealed_keys = '',
                cross_project_id = '', admin = FALSE, settings = '{}' WHERE id = $1",
            "DELETE FROM account_keys WHERE user_id = $1",
            "DELETE FROM submitter_accounts WHERE user_id = $1",
            "DELETE FROM refusals WHERE host_id IN (SELECT id FROM hosts WHERE user_id = $1)",
            "UPDATE host_profiles SET profile = '{}' WHERE host_id IN (SELECT id FROM hosts WHERE user_id = $1)",
            "UPDATE hosts SET cpid = '', hardware = '', model = '', settings = '{}', profile_digest = '', situation = '{}',
                contacted_at = 0 WHERE user_id = $1",
        ] {
            self.execute(statement, params![user.id]).await?;
        }
        hosts.iter().map(|row| row.get("id")).collect()
    }

    async fn record_erasures(&mut self, user: &User, now: Time) -> Result<()> {
        let list_hosts = "INSERT INTO erasures (kind, id, cpid, erased_at)
            SELECT $2, id, cpid, $3 FROM hosts WHERE user_id = $1 ON CONFLICT DO NOTHING";
        self.execute(list_hosts, params![user.id, HOST, now]).await?;
        let list_user =
            "INSERT INTO erasures (kind, id, cpid, erased_at) VALUES ($2, $1, $3, $4) ON CONFLICT DO NOTHING";
        self.execute(list_user, params![user.id, USER, user.public_id(), now]).await
    }

    pub async fn delete_old_erasures(&mut self, before: Time) -> Result<()> {
        let remove = "DELETE FROM erasures WHERE kind IN ($2, $3) AND erased_at < $1";
        self.execute(remove, params![before, USER, HOST]).await
    }
}
