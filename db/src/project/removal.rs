//! Renames and removes apps, submitters and banks. A removed one keeps its row, since batches and credit totals refer
//! to it, under a name that has a space and so clashes with no other.

use crate::batches::lifecycle::ENDED;
use crate::driver::{Json, Row, params};
use crate::files::downloads::DownloadHolder;
use crate::{Result, Session};
use muster_model::{App, AppSettings};
use muster_protocol::{AppId, AssociationId, BankId, BatchId, SubmitterId};

const MARK_REMOVED: &str = "removed = TRUE, name = 'removed ' || id";

/// What stands in the way of removing a batch's app or submitter.
pub struct BatchRemains {
    pub id: BatchId,
    pub is_retired: bool,
    /// Whether the batch has jobs that have not ended, or is a broadcast that can gain more.
    pub is_unfinished: bool,
    /// Whether a submission to the batch is being written.
    pub has_draft: bool,
    /// The number of jobs that are not purged.
    pub stored_jobs: u64,
}

impl Session {
    /// Returns the app's batches. No batch can be added until this transaction ends.
    pub async fn lock_batches_of_app(&mut self, app: AppId) -> Result<Vec<BatchRemains>> {
        self.lock_batch_remains("app_id", app.0).await
    }

    /// Like [`Session::lock_batches_of_app`], for a submitter within one bank.
    pub async fn lock_batches_of_association(&mut self, association: AssociationId) -> Result<Vec<BatchRemains>> {
        self.lock_batch_remains("association_id", association.0).await
    }

    async fn lock_batch_remains(&mut self, owner_column: &str, owner: i64) -> Result<Vec<BatchRemains>> {
        self.lock_counter("submissions").await?;
        self.lock_counter("batches").await?;
        let find = format!(
            "SELECT id, retired OR NOT published AS is_retired, tasks - purged AS stored_jobs,
                {ENDED} < tasks OR (broadcasts AND NOT cancelled) AS is_unfinished,
                EXISTS (SELECT 1 FROM submissions WHERE batch_id = batches.id AND state = 'draft') AS has_draft
            FROM batches WHERE {owner_column} = $1 ORDER BY id + 0"
        );
        let read = |row: &Row| {
            Ok(BatchRemains {
                id: row.get("id")?,
                is_retired: row.get("is_retired")?,
                is_unfinished: row.get("is_unfinished")?,
                has_draft: row.get("has_draft")?,
                stored_jobs: row.get("stored_jobs")?,
            })
        };
        self.query(&find, params![owner]).await?.iter().map(read).collect()
    }

    /// Adds the app's present name to its former names.
    pub async fn keep_app_name(&mut self, app: AppId) -> Result<()> {
        self.lock_counter("apps").await?;
        let lock = self.dialect().lock("SELECT name, settings FROM apps WHERE id = $1", "apps");
        let row = self.query_row(&lock, params![app]).await?;
        let mut settings: AppSettings = row.json("settings")?;
        settings.former_names.insert(row.get("name")?);
        self.execute("UPDATE apps SET settings = $2 WHERE id = $1", params![app, Json(&settings)]).await
    }

    /// Returns the app, removed or not, that has this among its former names.
    pub async fn app_once_named(&mut self, name: &str) -> Result<Option<AppId>> {
        for row in self.query("SELECT id, settings FROM apps", params![]).await? {
            if row.json::<AppSettings>("settings")?.former_names.contains(name) {
                return row.get("id").map(Some);
            }
        }
        Ok(None)
    }

    /// Returns false if the name is taken, as the other renames do.
    pub async fn rename_app(&mut self, app: AppId, name: &str) -> Result<bool> {
        let is_renamed = self.rename("apps", app.0, name).await?;
        self.bump_apps_revision().await.map(|()| is_renamed)
    }

    pub async fn rename_submitter(&mut self, submitter: SubmitterId, name: &str) -> Result<bool> {
        self.rename("submitters", submitter.0, name).await
    }

    pub async fn rename_bank(&mut self, bank: BankId, name: &str) -> Result<bool> {
        self.rename("banks", bank.0, name).await
    }

    async fn rename(&mut self, table: &str, id: i64, name: &str) -> Result<bool> {
        // Adding a row takes the counter of the table's name.
        self.lock_counter(table).await?;
        let rename = format!(
            "UPDATE {table} SET name = $2 WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM {table} WHERE name = $2) RETURNING id"
        );
        Ok(self.query_one(&rename, params![id, name]).await?.is_some())
    }

    /// Removes an app that has no jobs, with its batches, and releases its versions' files.
    pub async fn remove_app(&mut self, app: &App) -> Result<()> {
        self.execute(&format!("UPDATE apps SET {MARK_REMOVED} WHERE id = $1"), params![app.id]).await?;
        for statement in [
            "UPDATE batches SET removed = TRUE, name = NULL WHERE app_id = $1 AND retired",
            "UPDATE versions SET deprecated = TRUE, paused = FALSE WHERE app_id = $1",
            "DELETE FROM troubles WHERE app_id = $1",
        ] {
            self.execute(statement, params![app.id]).await?;
        }
        let versions = Vec::from_iter(app.versions.iter().map(|version| DownloadHolder::Version(version.id)));
        self.stop_using_downloads(&versions).await?;
        self.bump_apps_revision().await
    }

    /// Takes a submitter out of one bank. Instances that are still out are charged to the row that stays.
    pub async fn remove_association(&mut self, association: AssociationId) -> Result<()> {
        let remove = "UPDATE associations SET removed = TRUE, in_tree = FALSE, caps_running = FALSE WHERE id = $1";
        self.execute(remove, params![association]).await?;
        self.bump_queues_revision().await
    }

    /// Removes a submitter who is in no bank, with their retired batches and every way of acting as them.
    pub async fn remove_submitter(&mut self, submitter: SubmitterId) -> Result<()> {
        for statement in [
            &format!("UPDATE submitters SET {MARK_REMOVED}, operator = FALSE WHERE id = $1"),
            "UPDATE batches SET removed = TRUE, name = NULL
                WHERE retired AND association_id IN (SELECT id FROM associations WHERE submitter_id = $1)",
            "DELETE FROM tokens WHERE submitter_id = $1",
            "DELETE FROM submitter_accounts WHERE submitter_id = $1",
            "DELETE FROM receipts WHERE submitter_id = $1",
        ] {
            self.execute(statement, params![submitter]).await?;
        }
        Ok(())
    }

    /// Returns every association that the submitter has had, including those in banks that they have left.
    pub async fn all_associations_of(&mut self, submitter: SubmitterId) -> Result<Vec<AssociationId>> {
        let find = "SELECT id FROM associations WHERE submitter_id = $1";
        self.query(find, params![submitter]).await?.iter().map(|row| row.get("id")).collect()
    }

    /// Keeps other transactions from changing the tree's banks and their members until this one ends.
    pub async fn lock_tree_members(&mut self) -> Result<()> {
        self.lock_counter("banks").await
    }

    /// Removes a bank that has no members.
    pub async fn remove_bank(&mut self, bank: BankId) -> Result<()> {
        self.execute(&format!("UPDATE banks SET {MARK_REMOVED} WHERE id = $1"), params![bank]).await
    }
}
