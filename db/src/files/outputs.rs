//! Records uploaded outputs, both complete and partial.

use crate::driver::{Json, Row, RowSet, params};
use crate::session::submission_info::{LIMITS_REVISION_COLUMN, SubmissionInfo};
use crate::{Result, Session};
use muster_protocol::group::{GroupToken, MAX_RESULTS_BYTES, RESULTS_POSITION};
use muster_protocol::names::OutputName;
use muster_protocol::{BatchId, InstanceKey, JobId};
use muster_validator::{InstanceState, Job};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// An instance, and the position of the output in its layout.
pub type OutputKey = (InstanceKey, u32);

/// A piece of an upload. It is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    /// The chunk's path in the file store. `None` for a small output, which is kept in `base64`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    pub size: u64,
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

    /// Returns whether the output can be read and deleted without the file store.
    pub fn is_inline(&self) -> bool {
        self.chunks.iter().all(|chunk| chunk.path.is_none())
    }

    pub fn into_deleted(mut self) -> StoredOutput {
        self.chunks.iter_mut().for_each(|chunk| chunk.base64 = None);
        StoredOutput { deleted: true, ..self }
    }
}

/// What is known of the output that an upload names.
pub struct UploadTarget {
    pub key: OutputKey,
    /// The highest of `certified_sizes`.
    pub max_size: u64,
    /// Every size limit that the output has had. The host's certificate names one of them.
    pub certified_sizes: Vec<u64>,
    pub state: InstanceState,
    pub stored: Option<StoredOutput>,
    /// The upload certificate that BOINC issued for an imported output. It may be empty.
    pub imported_certificate: Option<String>,
}

/// Selects the members of groups that await a report. It repeats the condition of the index `instances_by_group`.
pub(crate) const AWAITED_MEMBER: &str = "group_place IS NOT NULL AND (state = 'in_progress' OR state = 'no_reply')";

impl Session {
    /// Returns the target for each name, or `None` where no instance was sent with exactly that output.
    pub async fn upload_targets(&mut self, names: &[String]) -> Result<Vec<Option<UploadTarget>>> {
        let find = format!("SELECT {LIMITS_REVISION_COLUMN}, place, jobs.id AS job_id, given.number, given.position, submission_id, state, md5, sha256, chunks, deleted
            FROM given CROSS JOIN jobs CROSS JOIN instances
            LEFT JOIN outputs ON outputs.job_id = jobs.id AND outputs.number = given.number AND outputs.position = given.position
            WHERE jobs.name = given.name AND instances.job_id = jobs.id AND instances.number = given.number
                AND upload_token = given.token AND group_place IS NULL");
        let parsed = names.iter().enumerate().filter_map(|(index, name)| Some((index, OutputName::parse(name)?)));
        let parsed = Vec::from_iter(parsed);
        let set = RowSet::of(&parsed)
            .column("place", |&(index, _)| index)
            .column("name", |(_, output)| &output.job)
            .column("number", |(_, output)| output.instance)
            .column("token", |(_, output)| output.token)
            .column("position", |(_, output)| output.position);
        let mut targets: Vec<_> = names.iter().map(|_| None).collect();
        let rows = self.query_set(&find, set).await?;
        self.note_limits_revision(rows.first())?;
        for row in rows {
            targets[row.get::<u64>("place")? as usize] = self.read_target(&row, None).await?;
        }
        let find = format!("SELECT place, instances.job_id, instances.number, given.position, state, md5, sha256, chunks, deleted
            FROM given CROSS JOIN instances LEFT JOIN outputs
                ON outputs.job_id = instances.job_id AND outputs.number = instances.number AND outputs.position = given.position
            WHERE upload_token = given.token AND {AWAITED_MEMBER} AND group_place = 0");
        let groups =
            Vec::from_iter(parsed.iter().filter_map(|(index, output)| Some((*index, GroupToken::of_output(output)?))));
        let set = RowSet::of(&groups)
            .column("place", |&(index, _)| index)
            .column("token", |(_, token)| token.0)
            .column("position", |_| RESULTS_POSITION);
        for row in self.query_set(&find, set).await? {
            targets[row.get::<u64>("place")? as usize] = Some(target_with_limits(&row, vec![MAX_RESULTS_BYTES], None)?);
        }
        let find = "SELECT place, old.job_id, old.number, old.position, certificate, submission_id, state, md5, sha256, chunks, deleted
            FROM given CROSS JOIN imported_outputs AS old CROSS JOIN jobs CROSS JOIN instances
            LEFT JOIN outputs ON outputs.job_id = old.job_id AND outputs.number = old.number AND outputs.position = old.position
            WHERE old.name = given.name AND jobs.id = old.job_id AND instances.job_id = old.job_id AND instances.number = old.number";
        let others: Vec<_> = names.iter().enumerate().filter(|&(index, _)| targets[index].is_none()).collect();
        let set = RowSet::of(&others).column("place", |&(index, _)| index).column("name", |&(_, name)| name);
        for row in self.query_set(find, set).await? {
            targets[row.get::<u64>("place")? as usize] = self.read_target(&row, Some(row.get("certificate")?)).await?;
        }
        Ok(targets)
    }

    async fn read_target(&mut self, row: &Row, imported_certificate: Option<String>) -> Result<Option<UploadTarget>> {
        let (_, position) = read_key(row)?;
        let SubmissionInfo { layout, attributes, .. } = self.submission_info(row.get("submission_id")?).await?;
        let Some(output) = layout.outputs.get(position as usize) else { return Ok(None) };
        let sizes = attributes.output_limits(position as usize, output.max_size).collect();
        target_with_limits(row, sizes, imported_certificate).map(Some)
    }

    /// Returns all outputs of these jobs, including partial ones.
    pub async fn outputs_of(&mut self, jobs: &[JobId]) -> Result<HashMap<OutputKey, StoredOutput>> {
        let find = "SELECT job_id, number, position, md5, sha256, chunks, deleted FROM given CROSS JOIN outputs
            WHERE job_id = given.id";
        let rows = self.query_set(find, RowSet::of_ids(jobs)).await?;
        rows.iter().map(|row| Ok((read_key(row)?, read_output(row)?))).collect()
    }

    pub async fn outputs_of_loaded(&mut self, jobs: &[Job]) -> Result<HashMap<OutputKey, StoredOutput>> {
        self.outputs_of(&with_outputs(jobs)).await
    }

    /// Returns the keys of the jobs' completely uploaded outputs.
    pub async fn complete_outputs_of(&mut self, jobs: &[Job]) -> Result<Vec<OutputKey>> {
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

    /// Locks the jobs, so that their outputs cannot change once read. Returns the batch of each job that is not purged.
    pub async fn lock_outputs_of(&mut self, jobs: &[JobId]) -> Result<HashMap<JobId, BatchId>> {
        let select = "SELECT jobs.id, batch_id FROM given CROSS JOIN jobs WHERE jobs.id = given.id";
        let lock = self.dialect().lock_in_order(select, "jobs", "jobs.id");
        let rows = self.query_set(&lock, RowSet::of_ids(jobs)).await?;
        rows.iter().map(|row| Ok((row.get("id")?, row.get("batch_id")?))).collect()
    }

    /// Inserts or replaces outputs. No key may be given twice. See also [`Session::count_output`].
    pub async fn store_outputs(&mut self, outputs: &[(OutputKey, &StoredOutput)]) -> Result<()> {
        let set = RowSet::of(outputs)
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

fn target_with_limits(
    row: &Row,
    certified_sizes: Vec<u64>,
    imported_certificate: Option<String>,
) -> Result<UploadTarget> {
    let stored = row.optional::<String>("md5")?.map(|_| read_output(row)).transpose()?;
    let max_size = certified_sizes.iter().copied().fold(0, u64::max);
    Ok(UploadTarget {
        key: read_key(row)?,
        max_size,
        certified_sizes,
        state: row.get("state")?,
        stored,
        imported_certificate,
    })
}

pub(crate) fn with_outputs(jobs: &[Job]) -> Vec<JobId> {
    jobs.iter().filter(|job| !job.layout.outputs.is_empty()).map(|job| job.id).collect()
}

pub(crate) fn read_key(row: &Row) -> Result<OutputKey> {
    Ok((row.instance_key()?, row.get("position")?))
}

pub(crate) fn read_output(row: &Row) -> Result<StoredOutput> {
    Ok(StoredOutput {
        md5: row.get("md5")?,
        sha256: row.optional("sha256")?,
        chunks: row.json("chunks")?,
        deleted: row.get("deleted")?,
    })
}
