//! Tracks what uses each download. Identical content is stored once, so a file is deleted only after its last use ends.

use super::input_charges::UsedFiles;
use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::files::Download;
use muster_protocol::{BatchId, JobId, SubmissionId, Time, VersionId};
use muster_validator::Job;
use std::collections::{BTreeMap, BTreeSet};

/// The counter that serves as the lock between transactions that start to use a file and those that delete unused
/// files.
pub(crate) const DOWNLOADS_COUNTER: &str = "downloads";

/// Something that uses a download, and so keeps it from being deleted.
#[derive(Clone, Copy)]
pub(crate) enum DownloadHolder {
    Version(VersionId),
    Submission(SubmissionId),
    Job(JobId),
    Name(i64),
    Batch(BatchId),
}

impl DownloadHolder {
    fn key(self) -> (&'static str, i64) {
        match self {
            DownloadHolder::Version(id) => ("version", id.0),
            DownloadHolder::Submission(id) => ("submission", id.0),
            DownloadHolder::Job(id) => ("job", id.0),
            DownloadHolder::Name(id) => ("name", id),
            DownloadHolder::Batch(id) => ("batch", id.0),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct DownloadUse<'a> {
    pub(crate) holder: DownloadHolder,
    /// The batch that the file's space is charged to.
    pub(crate) batch: Option<BatchId>,
    pub(crate) file: &'a Download,
}

impl Session {
    /// Records uses of downloads. A deleter may have marked a file for deletion just before this call, but none will
    /// after it. The caller must therefore wait for any such mark to go and then look for the file again.
    pub(crate) async fn use_downloads(&mut self, uses: Vec<(DownloadHolder, &Download)>) -> Result<()> {
        self.use_inputs(uses.into_iter().map(|(holder, file)| DownloadUse { holder, batch: None, file }).collect())
            .await
    }

    /// Like `use_downloads`, but also takes the batch that each file's space is charged to.
    pub(crate) async fn use_inputs(&mut self, inputs: Vec<DownloadUse<'_>>) -> Result<()> {
        let mut uses = Vec::new();
        let mut files = UsedFiles::new();
        for input @ DownloadUse { batch, file, .. } in inputs {
            let gzipped = file.physical.as_ref().and_then(|physical| physical.gzipped.as_ref());
            for sha256 in file.stored_hashes() {
                let size =
                    gzipped.filter(|gzipped| gzipped.sha256 == *sha256).map_or(file.size, |gzipped| gzipped.size);
                files.insert(sha256, (size, batch));
                uses.push((input, sha256));
            }
        }
        if uses.is_empty() {
            return Ok(());
        }
        self.lock_counter(DOWNLOADS_COUNTER).await?;
        let set = RowSet::of(&uses)
            .column("holder_kind", |(input, _)| input.holder.key().0)
            .column("holder_id", |(input, _)| input.holder.key().1)
            .column("batch_id", |(input, _)| input.batch)
            .column("sha256", |&(_, sha256)| sha256);
        self.upsert("download_uses", set, "ON CONFLICT DO NOTHING").await?;
        self.charge_used(&files).await
    }

    pub(crate) async fn release_inputs(&mut self, jobs: &[&Job]) -> Result<()> {
        let mut holds = BTreeMap::<_, u64>::new();
        for job in jobs.iter().filter(|job| !job.layout.inputs.is_empty()) {
            *holds.entry(job.submission).or_default() += 1;
        }
        self.release_shared_inputs(&Vec::from_iter(holds)).await?;
        let with_own_inputs = jobs.iter().filter(|job| !job.payload.inputs.is_empty());
        self.stop_using_downloads(&with_own_inputs.map(|job| DownloadHolder::Job(job.id)).collect::<Vec<_>>()).await
    }

    /// Lowers each submission's count of the jobs that need its shared inputs. At zero, it stops using those files.
    pub(crate) async fn release_shared_inputs(&mut self, holds: &[(SubmissionId, u64)]) -> Result<()> {
        let or_fail = self.dialect().or_fail();
        let release = format!(
            "UPDATE {or_fail} submissions SET input_holders = input_holders - holds FROM given
            WHERE id = given.submission RETURNING id, input_holders"
        );
        let mut free = Vec::new();
        let set = RowSet::of(holds).column("submission", |&(id, _)| id).column("holds", |&(_, count)| count);
        for row in self.query_set(&release, set).await? {
            if row.get::<i64>("input_holders")? == 0 {
                free.push(DownloadHolder::Submission(row.get("id")?));
            }
        }
        self.stop_using_downloads(&free).await
    }

    pub(crate) async fn stop_using_downloads(&mut self, holders: &[DownloadHolder]) -> Result<()> {
        let remove =
            "DELETE FROM download_uses WHERE (holder_kind, holder_id) IN (SELECT kind, id FROM given) RETURNING sha256";
        let set = RowSet::of(holders).column("kind", |holder| holder.key().0).column("id", |holder| holder.key().1);
        let rows = self.query_set(remove, set).await?;
        self.add_deletion_candidates(&rows).await
    }

    /// Records downloads that may now be unused, for the deleter to check. Each row must have a `sha256` column.
    pub(crate) async fn add_deletion_candidates(&mut self, rows: &[Row]) -> Result<()> {
        let candidates =
            Vec::from_iter(rows.iter().map(|row| row.get("sha256")).collect::<Result<BTreeSet<String>>>()?);
        // The no-op update waits for a deleter that holds the row. Otherwise that deleter could remove the row because
        // it still sees the use that ends here.
        let note = "ON CONFLICT (sha256) DO UPDATE SET sha256 = excluded.sha256";
        self.upsert("loose_downloads", RowSet::of(&candidates).column("sha256", |digest| digest), note).await
    }

    pub async fn deletion_candidates(&mut self, after: &str, limit: usize) -> Result<Vec<String>> {
        let find = "SELECT sha256 FROM loose_downloads WHERE sha256 > $1 ORDER BY sha256 LIMIT $2";
        self.query(find, params![after, limit]).await?.iter().map(|row| row.get("sha256")).collect()
    }

    /// Marks for deletion, and returns, those of `digests` that nothing uses and no other deleter has marked. Files
    /// that are in use stop being candidates for deletion.
    pub async fn mark_unused_downloads(&mut self, digests: &[String], now: Time, until: Time) -> Result<Vec<String>> {
        self.lock_counter(DOWNLOADS_COUNTER).await?;
        let already_marked = self.marked_for_deletion_among(digests, now).await?;
        let mut free = digests.to_vec();
        free.retain(|digest| !already_marked.contains(digest));
        self.remove_deletion_candidates(&free).await?;
        let unused = self.unused_downloads(&free).await?;
        self.delete_names_of(&unused).await?;
        self.review_charges(&free, &unused).await?;
        let marked = RowSet::of(&unused).column("sha256", |digest| digest).column("doomed_until", |_| until);
        let replace = "ON CONFLICT (sha256) DO UPDATE SET doomed_until = excluded.doomed_until";
        self.upsert("loose_downloads", marked, replace).await?;
        Ok(unused)
    }

    pub async fn marked_for_deletion_among(&mut self, digests: &[String], now: Time) -> Result<Vec<String>> {
        let find = "SELECT sha256 FROM given CROSS JOIN loose_downloads WHERE sha256 = given.digest AND doomed_until > given.moment";
        let set = RowSet::of(digests).column("digest", |digest| digest).column("moment", |_| now);
        self.query_set(find, set).await?.iter().map(|row| row.get("sha256")).collect()
    }

    /// Removes the deletion marks. The `kept` files remain candidates for deletion, to be tried again.
    pub async fn clear_deletion_marks(&mut self, deleted: &[String], kept: &[String]) -> Result<()> {
        self.remove_deletion_candidates(deleted).await?;
        let unmarked = RowSet::of(kept).key("sha256", |digest| digest).column("doomed_until", |_| Time(0));
        self.update("loose_downloads", unmarked).await
    }

    async fn remove_deletion_candidates(&mut self, digests: &[String]) -> Result<()> {
        let forget = "DELETE FROM loose_downloads WHERE sha256 IN (SELECT digest FROM given)";
        self.execute_set(forget, RowSet::of(digests).column("digest", |digest| digest)).await
    }

    pub async fn unused_downloads(&mut self, digests: &[String]) -> Result<Vec<String>> {
        let find = "SELECT digest FROM given WHERE NOT EXISTS (SELECT 1 FROM download_uses WHERE sha256 = digest)";
        let rows = self.query_set(find, RowSet::of(digests).column("digest", |digest| digest)).await?;
        rows.iter().map(|row| row.get("digest")).collect()
    }
}
