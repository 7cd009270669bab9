//! Records the programs and inputs that were found missing or damaged. No job that needs such a file is sent.

use crate::driver::{RowSet, params};
use crate::{BatchOperation, Result, Session};
use muster_protocol::{AppId, BatchId, Time};
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DamagedDownload {
    pub sha256: String,
    /// The file store's revision of the damaged copy, which changes when the file is replaced. `None` if the file is
    /// missing.
    pub revision: Option<String>,
}

impl Session {
    pub async fn damaged_downloads(&mut self) -> Result<Vec<DamagedDownload>> {
        let find = "SELECT sha256, revision FROM damaged_downloads WHERE sha256 > '' ORDER BY sha256";
        let rows = self.query(find, params![]).await?;
        rows.iter()
            .map(|row| Ok(DamagedDownload { sha256: row.get("sha256")?, revision: row.optional("revision")? }))
            .collect()
    }

    /// Records the `damaged` files, forgets the `repaired` ones, and tells every server.
    pub async fn store_damage(&mut self, damaged: &[DamagedDownload], repaired: &[String]) -> Result<()> {
        let rows =
            RowSet::of(damaged).column("sha256", |file| &file.sha256).column("revision", |file| file.revision.clone());
        self.upsert("damaged_downloads", rows, "ON CONFLICT (sha256) DO UPDATE SET revision = excluded.revision")
            .await?;
        let forget = "DELETE FROM damaged_downloads WHERE sha256 IN (SELECT digest FROM given)";
        self.execute_set(forget, RowSet::of(repaired).column("digest", |sha256| sha256)).await?;
        self.bump_apps_revision().await
    }

    /// Schedules a retry of the jobs whose files hosts failed to download, in the batches that use the `repaired`
    /// files.
    pub async fn retry_failed_downloads(&mut self, repaired: &[String]) -> Result<()> {
        let find = "SELECT DISTINCT batch_id, (SELECT app_id FROM versions WHERE holder_kind = 'version' AND id = holder_id) AS app_id
            FROM given CROSS JOIN download_uses WHERE sha256 = given.digest";
        let mut using_batches = BTreeSet::<BatchId>::new();
        let mut using_apps = BTreeSet::<AppId>::new();
        for row in self.query_set(find, RowSet::of(repaired).column("digest", |sha256| sha256)).await? {
            using_batches.extend(row.optional::<BatchId>("batch_id")?);
            using_apps.extend(row.optional::<AppId>("app_id")?);
        }
        if using_batches.is_empty() && using_apps.is_empty() {
            return Ok(());
        }
        let find = "SELECT id, app_id FROM batches WHERE published AND NOT cancelled AND NOT retired AND NOT broadcasts
            AND validated < tasks AND association_id NOT IN (SELECT id FROM associations WHERE removed) ORDER BY id";
        let mut batches = Vec::new();
        for row in self.query(find, params![]).await? {
            let batch: BatchId = row.get("id")?;
            if using_batches.contains(&batch) || using_apps.contains(&row.get::<AppId>("app_id")?) {
                batches.push(batch);
            }
        }
        for &batch in &batches {
            // With this time the operation counts as abandoned, so a server takes it up at once.
            self.begin_operation(batch, &BatchOperation::RetryDownloads, Time(0)).await?;
        }
        self.reset_trials(&batches).await
    }

    /// Returns a page of the digests of downloads that are in use, in sorted order.
    pub async fn used_downloads(&mut self, after: &str, limit: usize) -> Result<Vec<String>> {
        let find = "SELECT DISTINCT sha256 FROM download_uses WHERE sha256 > $1 ORDER BY sha256 LIMIT $2";
        self.query(find, params![after, limit]).await?.iter().map(|row| row.get("sha256")).collect()
    }
}
