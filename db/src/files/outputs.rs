//! Records uploaded outputs, both complete and partial.

use crate::driver::{Json, Row, RowSet, params};
use crate::{Result, Session};
use bytes::Bytes;
use muster_protocol::{BatchId, InstanceKey, JobId};
use muster_validator::Job;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// An instance, and the position of the output in its layout.
pub type OutputKey = (InstanceKey, u32);

/// A piece of an upload. It is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    /// The chunk's path in the file store, or `None` if it is kept in the database. Equal outputs of one job may have
    /// the same paths.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The bytes of a chunk in the database. They are `None` in a *record*, which is an output read without them.
    #[serde(skip)]
    pub content: Option<Bytes>,
    pub size: u64,
}

impl Chunk {
    pub fn inline(content: Bytes) -> Chunk {
        Chunk { path: None, size: content.len() as u64, content: Some(content) }
    }

    pub fn in_store(path: String, size: u64) -> Chunk {
        Chunk { path: Some(path), content: None, size }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredOutput {
    /// The MD5 of the whole file, as the client declared it.
    pub md5: String,
    /// Present once the file is whole and its MD5 has been checked. From then on its content never changes.
    pub sha256: Option<String>,
    pub chunks: Vec<Chunk>,
    /// Whether the chunks have been deleted from the store.
    pub deleted: bool,
}

impl StoredOutput {
    pub fn size(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.size).sum()
    }

    /// Returns the paths of the chunks that are in the file store.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.chunks.iter().filter_map(|chunk| chunk.path.as_ref())
    }

    pub fn into_deleted(mut self) -> StoredOutput {
        self.chunks.iter_mut().for_each(|chunk| chunk.content = None);
        StoredOutput { deleted: true, ..self }
    }

    /// Returns the bytes that are kept in the database, if there are any.
    pub fn content(&self) -> Option<Vec<u8>> {
        let pieces = Vec::from_iter(self.chunks.iter().filter_map(|chunk| chunk.content.as_deref()));
        (!pieces.is_empty()).then(|| pieces.concat())
    }
}

/// What a writer of outputs knows of a job that it has locked.
#[derive(Clone, Copy)]
pub struct OutputLock {
    pub batch: BatchId,
    first_instance: u32,
    is_assimilated: bool,
}

impl OutputLock {
    /// Whether the deleter cannot have decided to remove this instance's files, so that others may share them.
    pub fn protects(self, number: u32) -> bool {
        !self.is_assimilated && number >= self.first_instance
    }
}

/// The columns of a record. A whole output also needs `content`.
pub(crate) const OUTPUT_COLUMNS: &str = "md5, sha256, chunks, deleted";

impl Session {
    /// Returns all outputs of these jobs, including partial ones.
    pub async fn outputs_of(&mut self, jobs: &[JobId]) -> Result<HashMap<OutputKey, StoredOutput>> {
        self.select_outputs(jobs, ", content", read_output).await
    }

    /// Like [`Session::outputs_of`], but without the bytes of the outputs that are kept in the database.
    pub async fn output_records_of(&mut self, jobs: &[JobId]) -> Result<HashMap<OutputKey, StoredOutput>> {
        self.select_outputs(jobs, "", read_record).await
    }

    async fn select_outputs(
        &mut self,
        jobs: &[JobId],
        more_columns: &str,
        read: fn(&Row) -> Result<StoredOutput>,
    ) -> Result<HashMap<OutputKey, StoredOutput>> {
        let find = format!(
            "SELECT job_id, number, position, {OUTPUT_COLUMNS}{more_columns} FROM given CROSS JOIN outputs WHERE job_id = given.id"
        );
        let rows = self.query_set(&find, RowSet::of_ids(jobs)).await?;
        rows.iter().map(|row| Ok((read_key(row)?, read(row)?))).collect()
    }

    pub async fn outputs_with_keys(&self, keys: &[OutputKey]) -> Result<HashMap<OutputKey, StoredOutput>> {
        let find = format!(
            "SELECT outputs.job_id, outputs.number, outputs.position, {OUTPUT_COLUMNS}, content FROM given CROSS JOIN outputs
            WHERE outputs.job_id = given.job_id AND outputs.number = given.number AND outputs.position = given.position"
        );
        let rows = self.query_set(&find, keyed(keys, |key| *key)).await?;
        rows.iter().map(|row| Ok((read_key(row)?, read_output(row)?))).collect()
    }

    pub async fn output_records_of_loaded(&mut self, jobs: &[Job]) -> Result<HashMap<OutputKey, StoredOutput>> {
        self.output_records_of(&with_outputs(jobs)).await
    }

    pub async fn outputs_of_loaded(&mut self, jobs: &[Job]) -> Result<HashMap<OutputKey, StoredOutput>> {
        self.outputs_of(&with_outputs(jobs)).await
    }

    /// Returns the keys of the jobs' completely uploaded outputs.
    pub async fn complete_outputs_of(&self, jobs: &[Job]) -> Result<Vec<OutputKey>> {
        let find = "SELECT job_id, number, position FROM given CROSS JOIN outputs WHERE job_id = given.id AND sha256 IS NOT NULL";
        let rows = self.query_set(find, RowSet::of_ids(&with_outputs(jobs))).await?;
        rows.iter().map(read_key).collect()
    }

    /// Counts, up to `limit`, a batch's jobs with validated outputs that the submitter has neither fetched nor released.
    pub async fn count_unfetched(&mut self, batch: BatchId, limit: u64) -> Result<u64> {
        let count = "SELECT count(*) AS unfetched FROM (
                SELECT 1 FROM jobs WHERE batch_id = $1 AND finish_number IS NOT NULL AND fetched_at IS NULL AND NOT outputs_released
                AND EXISTS (SELECT 1 FROM outputs WHERE job_id = jobs.id AND number = canonical AND NOT deleted)
                ORDER BY finish_number DESC LIMIT $2
            ) AS found";
        self.query_row(count, params![batch, limit]).await?.get("unfetched")
    }

    /// Locks the jobs, so that their outputs cannot change once read. Purged jobs are omitted.
    pub async fn lock_outputs_of(&self, jobs: &[JobId]) -> Result<HashMap<JobId, OutputLock>> {
        let select =
            "SELECT jobs.id, batch_id, first_instance, assimilated FROM given CROSS JOIN jobs WHERE jobs.id = given.id";
        let lock = self.dialect().lock_in_order(select, "jobs", "jobs.id");
        let read = |row: &Row| {
            let lock = OutputLock {
                batch: row.get("batch_id")?,
                first_instance: row.get("first_instance")?,
                is_assimilated: row.get("assimilated")?,
            };
            Ok((row.get("id")?, lock))
        };
        self.query_set(&lock, RowSet::of_ids(jobs)).await?.iter().map(read).collect()
    }

    /// Inserts or replaces outputs. No key may be given twice. See also [`Session::count_output`].
    pub async fn store_outputs(&mut self, outputs: &[(OutputKey, &StoredOutput)]) -> Result<()> {
        let set = keyed(outputs, |(key, _)| *key)
            .column("md5", |(_, output)| &output.md5)
            .column("sha256", |(_, output)| output.sha256.as_deref())
            .column("chunks", |(_, output)| Json(&output.chunks))
            .column("deleted", |(_, output)| output.deleted)
            .column("content", |(_, output)| output.content());
        let replace = "ON CONFLICT (job_id, number, position)
            DO UPDATE SET md5 = excluded.md5, sha256 = excluded.sha256, chunks = excluded.chunks, deleted = excluded.deleted,
                content = excluded.content";
        self.upsert("outputs", set, replace).await
    }

    /// Marks outputs as deleted, and drops their bytes from the database. See also [`Session::count_output`].
    pub async fn mark_outputs_deleted(&mut self, keys: &[OutputKey]) -> Result<()> {
        let set = keyed(keys, |key| *key).column("deleted", |_| true).column("content", |_| None::<Vec<u8>>);
        self.update("outputs", set).await
    }
}

fn keyed<T>(items: &[T], key_of: fn(&T) -> OutputKey) -> RowSet<'_, T> {
    RowSet::of(items)
        .key("job_id", |item| key_of(item).0.job)
        .key("number", |item| key_of(item).0.number)
        .key("position", |item| key_of(item).1)
}

pub(crate) fn with_outputs(jobs: &[Job]) -> Vec<JobId> {
    jobs.iter().filter(|job| !job.layout.outputs.is_empty()).map(|job| job.id).collect()
}

pub(crate) fn read_key(row: &Row) -> Result<OutputKey> {
    Ok((row.instance_key()?, row.get("position")?))
}

pub(crate) fn read_output(row: &Row) -> Result<StoredOutput> {
    let mut output = read_record(row)?;
    let Some(mut content) = row.optional::<Vec<u8>>("content")?.map(Bytes::from) else { return Ok(output) };
    for chunk in output.chunks.iter_mut().filter(|chunk| chunk.path.is_none()) {
        chunk.content = Some(content.split_to(content.len().min(chunk.size as usize)));
    }
    Ok(output)
}

pub(super) fn read_record(row: &Row) -> Result<StoredOutput> {
    Ok(StoredOutput {
        md5: row.get("md5")?,
        sha256: row.optional("sha256")?,
        chunks: row.json("chunks")?,
        deleted: row.get("deleted")?,
    })
}
