//! Stores the physical names by which BOINC's tools, templates and URLs refer to downloads.
//!
//! A name refers to the same content for as long as the project has that content.

use super::downloads::{DOWNLOADS_COUNTER, DownloadHolder};
use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::files::Download;
use muster_protocol::{BatchId, Time};
use std::collections::HashMap;

const UNTIL_RELEASED: Time = Time::NEVER;

impl Session {
    /// Returns the downloads for those of `names` that are known. Each download's `name` is its physical name.
    pub async fn named_downloads(&mut self, names: &[&str]) -> Result<HashMap<String, Download>> {
        let find = "SELECT name, size, md5, sha256 FROM given CROSS JOIN named_downloads WHERE name = given.wanted";
        let read = |row: &Row| {
            let name = row.get("name")?;
            let size = row.get("size")?;
            let md5 = row.get("md5")?;
            let sha256 = row.get("sha256")?;
            Ok(Download { name, size, md5, sha256, ..Download::default() })
        };
        let rows = self.query_set(find, RowSet::of(names).column("wanted", |name| *name)).await?;
        rows.iter().map(|row| read(row).map(|file: Download| (file.name.clone(), file))).collect()
    }

    /// Registers each file under its `name`, and keeps it until `until` or, without that, until the name is released.
    /// If a name already refers to other content, returns that name; the session must then be dropped. No name may be
    /// given twice.
    pub async fn name_downloads(&mut self, files: &[&Download], until: Option<Time>) -> Result<Option<String>> {
        let first = self.reserve(DOWNLOADS_COUNTER, files.len() as u64).await?;
        let numbered: Vec<_> = files.iter().zip(first..).collect();
        let or_fail = self.dialect().or_fail();
        let insert = format!(
            "INSERT {or_fail} INTO named_downloads (name, id, size, md5, sha256, held_until)
            SELECT name, id, size, md5, sha256, held_until FROM given WHERE TRUE
            ON CONFLICT (name) DO UPDATE SET held_until = CASE WHEN named_downloads.held_until > excluded.held_until
                THEN named_downloads.held_until ELSE excluded.held_until END
            RETURNING name, id, sha256"
        );
        let set = RowSet::of(&numbered)
            .column("name", |&(file, _)| &file.name)
            .column("id", |&(_, id)| id)
            .column("size", |&(file, _)| file.size)
            .column("md5", |&(file, _)| &file.md5)
            .column("sha256", |&(file, _)| &file.sha256)
            .column("held_until", |_| until.unwrap_or(UNTIL_RELEASED));
        let by_name: HashMap<_, _> = files.iter().map(|file| (&file.name, *file)).collect();
        let mut uses = Vec::new();
        for row in self.query_set(&insert, set).await? {
            let name: String = row.get("name")?;
            let sha256: String = row.get("sha256")?;
            match by_name.get(&name).filter(|file| file.sha256 == sha256) {
                Some(&file) => uses.push((DownloadHolder::Name(row.get("id")?), file)),
                None => return Ok(Some(name)),
            }
        }
        self.use_downloads(uses).await.map(|()| None)
    }

    /// Keeps the known files among `names` until `until` has passed and `batch` has ended. Returns their names.
    pub async fn hold_named_downloads(
        &mut self,
        names: &[&str],
        until: Time,
        batch: Option<BatchId>,
    ) -> Result<Vec<String>> {
        self.lock_counter(DOWNLOADS_COUNTER).await?;
        let known = self.named_downloads(names).await?;
        let files = Vec::from_iter(known.values());
        self.name_downloads(&files, Some(until)).await?;
        if let Some(batch) = batch {
            self.use_downloads(files.iter().map(|&file| (DownloadHolder::Batch(batch), file)).collect()).await?;
        }
        Ok(known.into_keys().collect())
    }

    pub async fn batches_holding_downloads(&mut self) -> Result<Vec<BatchId>> {
        let find = "SELECT DISTINCT holder_id FROM download_uses WHERE holder_kind = 'batch'";
        self.query(find, params![]).await?.iter().map(|row| row.get("holder_id")).collect()
    }

    pub async fn release_downloads_of(&mut self, batch: BatchId) -> Result<()> {
        self.stop_using_downloads(&[DownloadHolder::Batch(batch)]).await
    }

    /// Releases the names, so that only the jobs and versions that use these files keep them. A name that is held until
    /// a set time is still kept until then.
    pub async fn release_names(&mut self, names: &[&str]) -> Result<()> {
        self.lock_counter(DOWNLOADS_COUNTER).await?;
        let or_fail = self.dialect().or_fail();
        let release = format!(
            "UPDATE {or_fail} named_downloads SET held_until = NULL FROM given
            WHERE name = given.released AND coalesce(held_until = given.never, FALSE) RETURNING id"
        );
        let set = RowSet::of(names).column("released", |name| *name).column("never", |_| UNTIL_RELEASED);
        let rows = self.query_set(&release, set).await?;
        self.end_holds(&rows).await
    }

    pub async fn release_expired_names(&mut self, now: Time) -> Result<()> {
        self.lock_counter(DOWNLOADS_COUNTER).await?;
        let release = "UPDATE named_downloads SET held_until = NULL WHERE held_until < $1 RETURNING id";
        let rows = self.query(release, params![now]).await?;
        self.end_holds(&rows).await
    }

    async fn end_holds(&mut self, rows: &[Row]) -> Result<()> {
        let holders = rows.iter().map(|row| row.get("id").map(DownloadHolder::Name)).collect::<Result<Vec<_>>>()?;
        self.stop_using_downloads(&holders).await
    }

    pub(crate) async fn delete_names_of(&mut self, digests: &[String]) -> Result<()> {
        let forget = "DELETE FROM named_downloads WHERE sha256 IN (SELECT digest FROM given)";
        self.execute_set(forget, RowSet::of(digests).column("digest", |digest| digest)).await
    }
}
