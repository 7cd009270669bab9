//! Uploaded outputs, whole or in part.

use crate::seam::{Json, Row, Set, params};
use crate::{Result, Session};
use muster_protocol::names::OutputName;
use muster_protocol::{InstanceKey, JobId};
use muster_validator::{InstanceState, Job};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// An instance, and the position of the output in its layout.
pub type OutputKey = (InstanceKey, u32);

/// A piece of an upload in the file store. It is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    pub path: String,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredOutput {
    /// Of the whole file, as its client declared it.
    pub md5: String,
    /// Present once the file is whole and its MD5 has been checked. From then on its content never changes.
    pub sha256: Option<String>,
    pub chunks: Vec<Chunk>,
    /// Its chunks are no longer in the store.
    pub deleted: bool,
}

impl StoredOutput {
    pub fn size(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.size).sum()
    }
}

/// What is known of the output that an upload names.
pub struct UploadTarget {
    pub key: OutputKey,
    pub max_size: u64,
    pub state: InstanceState,
    pub stored: Option<StoredOutput>,
}

impl Session {
    /// `None` unless an instance was sent with exactly this output.
    pub async fn upload_target(&mut self, name: &OutputName) -> Result<Option<UploadTarget>> {
        let find = "SELECT jobs.id, submission_id, state, md5, sha256, chunks, deleted FROM jobs
            JOIN instances ON instances.job_id = jobs.id AND instances.number = $2 AND upload_token = $3
            LEFT JOIN outputs ON outputs.job_id = jobs.id AND outputs.number = $2 AND position = $4
            WHERE name = $1";
        let values = params![&name.job, name.instance, name.token, name.position];
        let Some(row) = self.query_one(find, values).await? else { return Ok(None) };
        let layout = self.commons(row.get("submission_id")?).await?.layout;
        let Some(output) = layout.outputs.get(name.position as usize) else { return Ok(None) };
        Ok(Some(UploadTarget {
            key: (InstanceKey { job: row.get("id")?, number: name.instance }, name.position),
            max_size: output.max_size,
            state: row.get("state")?,
            stored: row.maybe::<String>("md5")?.map(|_| read_output(&row)).transpose()?,
        }))
    }

    /// All the outputs, whole or not, of these jobs.
    pub async fn outputs_of(&mut self, jobs: &[JobId]) -> Result<HashMap<OutputKey, StoredOutput>> {
        let find = "SELECT job_id, number, position, md5, sha256, chunks, deleted FROM given CROSS JOIN outputs
            WHERE job_id = given.id";
        let rows = self.query_set(find, Set::of(jobs).column("id", |id| *id)).await?;
        let output = |row: &Row| {
            let instance = InstanceKey { job: row.get("job_id")?, number: row.get("number")? };
            Ok(((instance, row.get("position")?), read_output(row)?))
        };
        rows.iter().map(output).collect()
    }

    /// Does not look up jobs that declare no output.
    pub async fn outputs_of_loaded(&mut self, jobs: &[Job]) -> Result<HashMap<OutputKey, StoredOutput>> {
        let with_outputs: Vec<_> = jobs.iter().filter(|job| !job.layout.outputs.is_empty()).map(|job| job.id).collect();
        self.outputs_of(&with_outputs).await
    }

    /// Takes the jobs' locks, so that their outputs stay as they are read. Returns those that are not purged.
    pub async fn lock_outputs_of(&mut self, jobs: &[JobId]) -> Result<Vec<JobId>> {
        let lock =
            "SELECT jobs.id FROM given CROSS JOIN jobs WHERE jobs.id = given.id ORDER BY jobs.id FOR UPDATE OF jobs";
        self.query_set(lock, Set::of(jobs).column("id", |id| *id)).await?.iter().map(|row| row.get("id")).collect()
    }

    /// No key may be given twice.
    pub async fn store_outputs(&mut self, outputs: &[(OutputKey, &StoredOutput)]) -> Result<()> {
        let set = Set::of(outputs)
            .column("job_id", |((instance, _), _)| instance.job)
            .column("number", |((instance, _), _)| instance.number)
            .column("position", |((_, position), _)| *position)
            .column("md5", |(_, output)| &output.md5)
            .column("sha256", |(_, output)| output.sha256.as_deref())
            .column("chunks", |(_, output)| Json(&output.chunks))
            .column("deleted", |(_, output)| output.deleted);
        let replace = "ON CONFLICT (job_id, number, position)
            DO UPDATE SET md5 = excluded.md5, sha256 = excluded.sha256, chunks = excluded.chunks, deleted = excluded.deleted";
        self.upsert("outputs", set, replace).await
    }
}

fn read_output(row: &Row) -> Result<StoredOutput> {
    Ok(StoredOutput {
        md5: row.get("md5")?,
        sha256: row.maybe("sha256")?,
        chunks: row.json("chunks")?,
        deleted: row.get("deleted")?,
    })
}
