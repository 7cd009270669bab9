//! Reads a batch's tasks with their validated outputs, a page at a time.

use crate::Project;
use anyhow::Result;
use bytes::Bytes;
use futures::stream::BoxStream;
use muster_db::{StoredOutput, TaskRecord};
use muster_protocol::{BatchId, InstanceKey, JobId};

const TASKS_PER_PAGE: usize = 500;

pub struct FetchedTask {
    pub record: TaskRecord,
    /// The canonical instance's, by name, less optional ones that it lacks. One is `None` only if the database has lost its row.
    pub outputs: Vec<(String, Option<StoredOutput>)>,
}

pub struct TaskPages<'a> {
    project: &'a Project,
    batch: BatchId,
    next_task: u64,
}

impl<'a> TaskPages<'a> {
    pub fn new(project: &'a Project, batch: BatchId) -> TaskPages<'a> {
        TaskPages { project, batch, next_task: 0 }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<FetchedTask>>> {
        let mut session = self.project.database.snapshot().await?;
        let records = session.tasks(self.batch, self.next_task, TASKS_PER_PAGE).await?;
        let Some(last) = records.last() else { return Ok(None) };
        self.next_task = last.task + 1;
        let validated: Vec<_> = records.iter().filter(|it| it.canonical.is_some()).map(|it| it.job).collect();
        let mut stored = session.outputs_of(&validated).await?;
        let with_outputs = |record: TaskRecord| {
            let outputs = record.layout.outputs.iter().zip(0..).filter_map(|(output, position)| {
                let instance = InstanceKey { job: record.job, number: record.canonical? };
                let whole = stored.remove(&(instance, position)).filter(|it| it.sha256.is_some());
                (whole.is_some() || !output.optional).then(|| (output.name.clone(), whole))
            });
            FetchedTask { outputs: outputs.collect(), record }
        };
        Ok(Some(records.into_iter().map(with_outputs).collect()))
    }
}

/// From now on the outputs of these jobs count as collected.
pub async fn mark_fetched(project: &Project, jobs: &[JobId]) -> Result<()> {
    let mark = async || {
        let mut session = project.database.write().await?;
        let mut jobs = session.lock_jobs(jobs).await?;
        jobs.retain(|job| job.keeping.fetched_at.is_none());
        jobs.iter_mut().for_each(|job| job.mark_fetched(crate::now()));
        session.store_jobs(&jobs).await?;
        session.commit().await
    };
    Ok(super::retrying(mark).await?)
}

impl Project {
    pub fn read_output(&self, output: &StoredOutput) -> BoxStream<'static, Result<Bytes>> {
        self.files.read_chunks(output.chunks.clone())
    }
}
