//! Reads a batch's jobs with their validated outputs, and records that they were fetched.

use crate::Project;
use crate::error::{Result, ensure};
use crate::index::IndexRow;
use crate::task_run::TaskRun;
use crate::transactions::retry_on_conflict;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::stream::BoxStream;
use muster_db::{Batch, JobRecord, Session, StoredOutput, Submitter};
use muster_protocol::{BatchId, InstanceKey};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

pub(in crate::operations) const JOBS_PER_PAGE: usize = 500;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FetchedTask {
    pub task: u64,
    /// `unfinished`, `validated`, `failed` or `cancelled`.
    pub state: String,
    pub input: Option<String>,
    pub arguments: Vec<String>,
    pub cells: BTreeMap<String, String>,
    /// The canonical instance's outputs. Optional outputs that it did not write are left out.
    pub outputs: Vec<FetchedOutput>,
    /// For a validated task: the names of the optional outputs that its answer lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent_outputs: Vec<String>,
    /// For a task with no answer: the outputs of the instances that disagree.
    #[serde(default)]
    pub differing_outputs: Vec<FetchedOutput>,
    /// For a task with no answer: why its last attempt failed, and that attempt's stderr. Null if none has failed.
    pub failure: Option<String>,
    #[serde(flatten)]
    pub run: TaskRun,
    /// What the program wrote to stderr in that run. Absent unless the request asks for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FetchedOutput {
    pub name: String,
    pub size: u64,
    /// Null only if the project has lost its record of the output.
    pub sha256: Option<String>,
    pub deleted: bool,
    /// Whether the output is a folder or a pattern. Its content is then a gzipped tar file, in which paths start at the
    /// folder, or for a pattern at the task's folder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub packed: bool,
    /// For a differing output: the number of its instance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<u32>,
    /// The file in base64, if the request asks for contents and the file is small.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    #[serde(skip)]
    pub stored: Option<StoredOutput>,
}

impl From<&FetchedTask> for IndexRow {
    fn from(task: &FetchedTask) -> IndexRow {
        IndexRow {
            task: task.task,
            state: task.state.clone(),
            input: task.input.clone(),
            arguments: task.arguments.clone(),
            cells: task.cells.clone(),
            run: task.run.clone(),
        }
    }
}

impl FetchedOutput {
    /// Returns the file's bytes, if they came with its page.
    pub fn decode_content(&self) -> Option<Bytes> {
        BASE64_STANDARD.decode(self.content.as_ref()?).ok().map(Bytes::from)
    }
}

pub async fn read_job_records(
    project: &Project,
    batch: BatchId,
    from: u64,
    limit: usize,
) -> Result<Vec<(JobRecord, Vec<FetchedOutput>)>> {
    let mut session = project.database.snapshot().await?;
    let records = session.job_records(batch, from, limit).await?;
    with_outputs(&mut session, records).await
}

/// Pairs each job with its validated outputs.
pub(in crate::operations) async fn with_outputs(
    session: &mut Session,
    records: Vec<JobRecord>,
) -> Result<Vec<(JobRecord, Vec<FetchedOutput>)>> {
    let validated: Vec<_> =
        records.iter().filter(|record| record.canonical.is_some()).map(|record| record.job).collect();
    let mut stored = session.outputs_of(&validated).await?;
    let with_outputs = |record: JobRecord| {
        let outputs = record.layout.outputs.iter().zip(0..).filter_map(|(output, position)| {
            let instance = InstanceKey { job: record.job, number: record.canonical? };
            let stored = stored.remove(&(instance, position)).filter(|upload| upload.sha256.is_some());
            let (size, sha256, deleted) = stored
                .as_ref()
                .map(|upload| (upload.size(), upload.sha256.clone(), upload.deleted))
                .unwrap_or_default();
            if stored.is_none() && output.optional {
                return None;
            }
            let packed = output.packed;
            Some(FetchedOutput {
                name: output.name.clone(),
                size,
                sha256,
                deleted,
                packed,
                instance: None,
                content: None,
                stored,
            })
        });
        let outputs = outputs.collect();
        (record, outputs)
    };
    Ok(records.into_iter().map(with_outputs).collect())
}

/// Marks the validated jobs among `tasks` as fetched and, with `delete`, releases their outputs. A fetch by anyone but
/// the batch's submitter changes nothing.
pub async fn mark_fetched(
    project: &Project,
    submitter: &Submitter,
    batch: &Batch,
    tasks: &[u64],
    delete: bool,
) -> Result<()> {
    if submitter.id != batch.submitter_id {
        ensure!(
            !delete,
            Forbidden,
            "batch {} belongs to {owner}, and only they can have its outputs deleted by a fetch; leave out `delete`, or \
             on the project's machine add --as {owner}",
            batch.id,
            owner = batch.submitter
        );
        return Ok(());
    }
    for tasks in crate::distinct(tasks.iter().copied()).chunks(JOBS_PER_PAGE) {
        let mark = || async {
            let mut session = project.database.write().await?;
            let ids = session.jobs_of_tasks(batch.id, tasks).await?;
            let mut jobs = session.lock_jobs(&ids).await?;
            let now = crate::now();
            for job in jobs.iter_mut().filter(|job| job.progress.canonical.is_some()) {
                if job.retention.fetched_at.is_none() {
                    job.mark_fetched(now);
                }
                if delete && !job.retention.outputs_released {
                    job.release_outputs(now);
                }
            }
            session.store_jobs(&jobs, &project.config(), now).await?;
            session.commit().await
        };
        retry_on_conflict(mark).await?;
    }
    Ok(())
}

impl Project {
    pub fn read_output(&self, output: &StoredOutput) -> BoxStream<'static, Result<Bytes>> {
        self.files.read_chunks(output.chunks.clone())
    }
}
