//! Reads a batch's jobs with their validated outputs, a page at a time.

use super::differing_outputs;
use super::failures::FailureCause;
use crate::Project;
use crate::error::{Result, ensure};
use crate::transactions::retry_on_conflict;
use bytes::Bytes;
use futures::stream::BoxStream;
use muster_db::{Batch, JobRecord, StoredOutput, Submitter};
use muster_protocol::{BatchId, InstanceKey};
use muster_validator::Failures;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

pub(in crate::operations) const JOBS_PER_PAGE: usize = 500;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FetchedPage {
    /// The names of the tasks' cells, in order. Only the page that starts at task 0 has them.
    pub columns: Vec<String>,
    /// The page's tasks. The list is empty after the last task.
    pub tasks: Vec<FetchedTask>,
}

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
    #[serde(skip)]
    pub stored: Option<StoredOutput>,
}

pub async fn fetch_page(project: &Project, batch: BatchId, from: u64) -> Result<FetchedPage> {
    let columns = if from == 0 { project.database.read().await?.columns_of(batch).await? } else { Vec::new() };
    let records = read_job_records(project, batch, from, JOBS_PER_PAGE).await?;
    let last = records.last().map_or(from, |(record, _)| record.task);
    let failed = project.database.read().await?.last_failures(batch, from..=last).await?;
    let mut failures = BTreeMap::from_iter(
        failed.into_iter().map(|failure| (failure.task, FailureCause::of(failure).describe_example())),
    );
    let mut differing = differing_outputs(project, batch, from..=last).await?;
    let task = |(record, outputs): (JobRecord, Vec<_>)| FetchedTask {
        task: record.task,
        absent_outputs: absent_outputs(&record, &outputs),
        state: state(&record).into(),
        input: record.payload.source,
        arguments: record.payload.arguments,
        cells: record.layout.columns.iter().cloned().zip(record.payload.cells).collect(),
        outputs,
        differing_outputs: differing.remove(&record.task).unwrap_or_default(),
        failure: failures.remove(&record.task),
    };
    Ok(FetchedPage { columns, tasks: records.into_iter().map(task).collect() })
}

fn absent_outputs(record: &JobRecord, present: &[FetchedOutput]) -> Vec<String> {
    let declared = record.layout.outputs.iter().map(|output| &output.name);
    let is_absent = |name: &&String| record.canonical.is_some() && present.iter().all(|output| output.name != **name);
    declared.filter(is_absent).cloned().collect()
}

pub async fn read_job_records(
    project: &Project,
    batch: BatchId,
    from: u64,
    limit: usize,
) -> Result<Vec<(JobRecord, Vec<FetchedOutput>)>> {
    let mut session = project.database.snapshot().await?;
    let records = session.job_records(batch, from, limit).await?;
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
            Some(FetchedOutput { name: output.name.clone(), size, sha256, deleted, packed, instance: None, stored })
        });
        let outputs = outputs.collect();
        (record, outputs)
    };
    Ok(records.into_iter().map(with_outputs).collect())
}

fn state(record: &JobRecord) -> &'static str {
    match record.failures {
        _ if record.canonical.is_some() => "validated",
        failures if failures.has(Failures::CANCELLED) => "cancelled",
        failures if failures.any() => "failed",
        _ => "unfinished",
    }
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
