//! Inserts new batches, jobs and instances for all ways of submitting.

use crate::driver::{Json, RowSet, params};
use crate::files::downloads::{DownloadHolder, DownloadUse};
use crate::{Result, Session};
use muster_protocol::files::JobPayload;
use muster_protocol::{AppId, AssociationId, BatchId, InstanceKey, JobId, SubmissionId, Time};
use muster_validator::{InstanceLimits, Wait};

pub(crate) struct NewJob<'a> {
    pub(crate) id: JobId,
    pub(crate) name: String,
    pub(crate) app: AppId,
    pub(crate) batch: BatchId,
    pub(crate) task: u64,
    pub(crate) submission: SubmissionId,
    pub(crate) quorum: u32,
    pub(crate) replicas: u32,
    pub(crate) limits: InstanceLimits,
    pub(crate) wait: Option<Wait>,
    pub(crate) payload: &'a JobPayload,
}

/// Returns the name for a job that was submitted without one.
pub(crate) fn job_name(app: &str, batch: BatchId, task: u64) -> String {
    format!("{app}_{batch}_{task}")
}

impl Session {
    /// Adds an unpublished batch. The batch is published with its first jobs.
    pub(crate) async fn add_batch(
        &mut self,
        app: AppId,
        association: AssociationId,
        urgency: u8,
        name: Option<&str>,
        boinc_number: Option<i64>,
        now: Time,
    ) -> Result<BatchId> {
        let id = self.reserve_batch_id().await?;
        let insert =
            "INSERT INTO batches (id, app_id, association_id, urgency, next_task, name, boinc_number, created_at)
            VALUES ($1, $2, $3, $4, 0, $5, $6, $7)";
        self.execute(insert, params![id, app, association, urgency, name, boinc_number, now]).await?;
        Ok(id)
    }

    /// Inserts jobs without instances or queue entries. Each job keeps its own inputs from being deleted.
    pub(crate) async fn add_jobs(&mut self, jobs: &[NewJob<'_>]) -> Result<()> {
        let set = RowSet::of(jobs)
            .column("id", |job| job.id)
            .column("name", |job| &job.name)
            .column("task", |job| job.task)
            .column("particulars", |job| Json(job.payload))
            .column("app_id", |job| job.app)
            .column("batch_id", |job| job.batch)
            .column("submission_id", |job| job.submission)
            .column("quorum", |job| job.quorum)
            .column("max_errors", |job| job.limits.max_errors)
            .column("max_successes", |job| job.limits.max_successes)
            .column("max_instances", |job| job.limits.max_instances)
            .column("waits", |job| job.wait.map(Wait::name))
            .column("replicas", |job| job.replicas);
        self.insert("jobs", set).await?;
        let inputs = jobs.iter().flat_map(|job| {
            let holder = DownloadHolder::Job(job.id);
            job.payload.inputs.iter().map(move |file| DownloadUse { holder, batch: Some(job.batch), file })
        });
        self.use_inputs(inputs.collect()).await
    }

    /// Inserts unsent instances, with consecutive ids from `first_id`.
    pub(crate) async fn add_instances(&mut self, first_id: i64, keys: Vec<InstanceKey>) -> Result<()> {
        let numbered: Vec<_> = keys.into_iter().zip(first_id..).collect();
        let set = RowSet::of(&numbered)
            .column("job_id", |(key, _)| key.job)
            .column("number", |(key, _)| key.number)
            .column("id", |(_, id)| *id);
        self.insert("instances", set).await
    }
}
