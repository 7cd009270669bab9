//! Stores the holds that keep files from being deleted during a backup.

use crate::driver::params;
use crate::{Result, Session};
use muster_protocol::Time;

impl Session {
    /// Starts or renews a backup's hold, and removes expired holds.
    pub async fn hold_files(&mut self, backup: i64, now: Time, until: Time) -> Result<()> {
        self.execute("DELETE FROM backup_holds WHERE id = $1 OR held_until < $2", params![backup, now]).await?;
        self.execute("INSERT INTO backup_holds (id, held_until) VALUES ($1, $2)", params![backup, until]).await
    }

    pub async fn release_files(&mut self, backup: i64) -> Result<()> {
        self.execute("DELETE FROM backup_holds WHERE id = $1", params![backup]).await
    }

    /// Returns whether a backup holds the files. Call this after finding that a file is not needed and before deleting
    /// it. A backup that starts later will also find that the file is not needed.
    pub async fn are_files_held(&mut self, now: Time) -> Result<bool> {
        Ok(self.query_one("SELECT id FROM backup_holds WHERE held_until > $1 LIMIT 1", params![now]).await?.is_some())
    }
}
