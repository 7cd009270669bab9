//! Writes a submission's jobs as a *draft*, which is neither counted nor sent, then publishes or discards them all.

use super::inserts::{NewJob, job_name};
use super::queues::QueueSpec;
use crate::driver::{Json, params};
use crate::files::downloads::{DownloadHolder, DownloadUse};
use crate::{Result, Session};
use muster_protocol::files::{JobPayload, Layout};
use muster_protocol::{AppId, BatchId, InstanceKey, JobId, QueueId, SubmissionId, Time};
use muster_scheduler::QueueEntry;
use muster_validator::{Cost, InstanceLimits, JobAttributes, Lane, Wait};

/// The specification that all jobs of a submission share.
#[derive(Clone, Debug)]
pub struct SubmissionSpec {
    pub app: AppId,
    pub app_name: String,
    pub jobs: u64,
    /// The urgency to use if a new batch is created. `batch_name` and `first_task` also apply only to a new batch.
    pub urgency: u8,
    pub batch_name: Option<String>,
    pub first_task: u64,
    pub quorum: u32,
    pub replicas: u32,
    pub limits: InstanceLimits,
    pub cost: Cost,
    pub layout: Layout,
    pub attributes: JobAttributes,
}

/// An unpublished submission whose ids and task numbers are reserved.
#[derive(Clone, Debug)]
pub struct Draft {
    pub id: SubmissionId,
    pub batch: BatchId,
    pub first_task: u64,
    pub spec: SubmissionSpec,
    first_job: i64,
    first_instance: i64,
    queue: QueueId,
}

impl Draft {
    /// Returns the name of the draft's job at `index`.
    pub fn job_name(&self, index: u64) -> String {
        job_name(&self.spec.app_name, self.batch, self.first_task + index)
    }

    pub(crate) fn job_ids(&self) -> std::ops::Range<i64> {
        self.first_job..self.first_job + self.spec.jobs.cast_signed()
    }

    /// Returns how many instances each job starts with. A stage's jobs get theirs when they are released.
    fn first_instances(&self) -> u32 {
        if self.spec.attributes.has_parents { 0 } else { self.spec.replicas }
    }

    fn job<'a>(&self, index: u64, payload: &'a JobPayload) -> NewJob<'a> {
        NewJob {
            id: JobId(self.first_job + index as i64),
            name: self.job_name(index),
            app: self.spec.app,
            batch: self.batch,
            task: self.first_task + index,
            submission: self.id,
            quorum: self.spec.quorum,
            replicas: self.spec.replicas,
            limits: self.spec.limits,
            wait: self.spec.attributes.has_parents.then_some(Wait::Waiting),
            payload,
        }
    }
}

impl Session {
    /// Starts a draft in a new or an existing batch. Returns `None` if the app has no such batch, or the batch is
    /// cancelled or retired.
    pub async fn begin_draft(
        &mut self,
        batch: Option<BatchId>,
        spec: SubmissionSpec,
        now: Time,
    ) -> Result<Option<Draft>> {
        let id = SubmissionId(self.reserve("submissions", 1).await?);
        let first_job = self.reserve("jobs", spec.jobs).await?;
        let first_instance = self.reserve("instances", spec.jobs * u64::from(spec.replicas)).await?;
        let numbers = spec.jobs + if batch.is_none() { spec.first_task } else { 0 };
        let batch = match batch {
            Some(batch) => batch,
            None => {
                let association = spec.attributes.association();
                let name = spec.batch_name.as_deref();
                self.add_batch(spec.app, association, spec.urgency, name, None, now).await?
            }
        };
        let number = "UPDATE batches SET next_task = next_task + $3 WHERE id = $1 AND app_id = $2
            AND NOT cancelled AND NOT retired AND NOT (SELECT apps.removed FROM apps WHERE apps.id = $2)
            RETURNING next_task";
        let Some(numbered) = self.query_one(number, params![batch, spec.app, numbers]).await? else {
            return Ok(None);
        };
        let insert = "INSERT INTO submissions (id, batch_id, state, first_job_id, jobs, created_at, touched_at, traits,
                layout, fpops_estimate, fpops_bound, memory, disk, seconds_allowed, fixed_credit, input_holders)
            VALUES ($1, $2, 'draft', $3, $4, $5, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
        let mut values = params![id, batch, first_job, spec.jobs, now, Json(&spec.attributes), Json(&spec.layout)];
        let Cost { fpops_estimate, fpops_bound, memory, disk, time_allowed, credit } = spec.cost;
        // Each job holds the shared inputs, and so does a broadcast until it is cancelled.
        let input_holders = spec.jobs + u64::from(spec.attributes.broadcast.is_some());
        values.extend(params![fpops_estimate, fpops_bound, memory, disk, time_allowed, credit, input_holders]);
        self.execute(insert, values).await?;
        let holder = DownloadHolder::Submission(id);
        let uses = spec.layout.inputs.iter().map(|file| DownloadUse { holder, batch: Some(batch), file });
        self.use_inputs(uses.collect()).await?;
        let queue = self.add_queues(&[QueueSpec { submission: id, lane: Lane::default(), batch }]).await?;
        let first_task = numbered.get::<u64>("next_task")? - spec.jobs;
        Ok(Some(Draft { id, batch, first_task, spec, first_job, first_instance, queue }))
    }

    /// Adds jobs to the draft, starting at index `done`. Returns false if the draft has been discarded meanwhile; the
    /// session must then be dropped.
    pub async fn extend_draft(&mut self, draft: &Draft, done: u64, payloads: &[JobPayload], now: Time) -> Result<bool> {
        let jobs: Vec<_> = (done..).zip(payloads).map(|(index, payload)| draft.job(index, payload)).collect();
        self.add_jobs(&jobs).await?;
        let replicas = draft.first_instances();
        let instances = jobs.iter().flat_map(|job| (0..replicas).map(|number| InstanceKey { job: job.id, number }));
        self.add_instances(draft.first_instance + (done * u64::from(replicas)) as i64, instances.collect()).await?;
        let entries = jobs.iter().zip(done as i64 + 1..).filter(|_| replicas > 0);
        let entries: Vec<_> =
            entries.map(|(job, position)| QueueEntry { queue: draft.queue, position, job: job.id }).collect();
        self.add_entries(&entries).await?;
        // This update comes last, because its lock keeps other parts of the same draft from being written meanwhile.
        let touch = "UPDATE submissions SET touched_at = $2 WHERE id = $1 AND state = 'draft' RETURNING id";
        Ok(self.query_one(touch, params![draft.id, now]).await?.is_some())
    }

    /// Publishes the draft. Returns false if it has been discarded or its batch is cancelled or retired; the session
    /// must then be dropped.
    pub async fn publish_draft(&mut self, draft: &Draft) -> Result<bool> {
        let SubmissionSpec { jobs, attributes, .. } = &draft.spec;
        let publish = "UPDATE submissions SET state = 'published' WHERE id = $1 AND state = 'draft' RETURNING id";
        let published = self.query_one(publish, params![draft.id]).await?;
        if attributes.has_parents {
            self.publish_stage(draft.id).await?;
        } else {
            let open = "UPDATE queues SET open = TRUE, last_position = $2 WHERE id = $1";
            self.execute(open, params![draft.queue, *jobs]).await?;
        }
        let count = "UPDATE batches SET published = TRUE, tasks = tasks + $2, broadcasts = broadcasts OR $3,
            unsent = unsent + $4 WHERE id = $1 AND NOT cancelled AND NOT retired RETURNING id";
        let unsent = jobs * u64::from(draft.first_instances());
        let counted =
            self.query_one(count, params![draft.batch, *jobs, attributes.broadcast.is_some(), unsent]).await?;
        self.watch_batches(&[draft.batch]).await?;
        self.add_to_share_tree(attributes.association()).await?;
        self.bump_queues_revision().await?;
        Ok(published.is_some() && counted.is_some())
    }

    /// Unpublished submissions that nobody has written to since `time`.
    pub async fn drafts_idle_since(&mut self, time: Time) -> Result<Vec<SubmissionId>> {
        let find = "SELECT id FROM submissions WHERE state <> 'published' AND touched_at < $1";
        self.query(find, params![time]).await?.iter().map(|row| row.get("id")).collect()
    }

    /// Removes up to `limit` jobs of an unpublished submission. Returns whether any of it is left.
    pub async fn discard_draft(&mut self, id: SubmissionId, limit: usize) -> Result<bool> {
        let claim = "UPDATE submissions SET state = 'discarded' WHERE id = $1 AND state <> 'published'
            RETURNING first_job_id, jobs, batch_id";
        let Some(draft) = self.query_one(claim, params![id]).await? else { return Ok(false) };
        let first: i64 = draft.get("first_job_id")?;
        let head = "SELECT id FROM jobs WHERE id >= $1 AND id < $2 ORDER BY id LIMIT $3";
        let head = self.query(head, params![first, first + draft.get::<i64>("jobs")?, limit]).await?;
        let head = head.iter().map(|row| row.get("id")).collect::<Result<Vec<JobId>>>()?;
        if let Some(&last) = head.last() {
            self.execute("DELETE FROM instances WHERE job_id BETWEEN $1 AND $2", params![first, last]).await?;
            self.execute("DELETE FROM jobs WHERE id BETWEEN $1 AND $2", params![first, last]).await?;
            self.stop_using_downloads(&Vec::from_iter(head.iter().copied().map(DownloadHolder::Job))).await?;
            let queues = self.query("SELECT id FROM queues WHERE submission_id = $1", params![id]).await?;
            for queue in queues {
                self.drop_entries(queue.get("id")?, head.len()).await?;
            }
            return Ok(true);
        }
        self.remove_stage(id).await?;
        self.execute("DELETE FROM queues WHERE submission_id = $1", params![id]).await?;
        self.stop_using_downloads(&[DownloadHolder::Submission(id)]).await?;
        self.execute("DELETE FROM submissions WHERE id = $1", params![id]).await?;
        // A remote submitter's batch is published while it is still empty.
        let unused = "DELETE FROM batches WHERE id = $1 AND NOT published
            AND NOT EXISTS (SELECT 1 FROM submissions WHERE batch_id = $1)";
        self.execute(unused, params![draft.get::<BatchId>("batch_id")?]).await?;
        Ok(false)
    }
}
