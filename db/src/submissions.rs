//! Writes a submission's jobs out of sight, then publishes them at once or takes them back.

use crate::downloads::Holder;
use crate::seam::{Json, Row, Set, params};
use crate::{Error, Result, Session};
use muster_protocol::files::{Layout, Particulars};
use muster_protocol::{AppId, AssociationId, BatchId, InstanceKey, JobId, QueueId, SubmissionId, Time};
use muster_scheduler::resources::USUAL_URGENCY;
use muster_scheduler::{Entry, Queue};
use muster_validator::{Cost, Job, Lane, Limits, Traits};

/// What all the jobs of a submission share.
#[derive(Clone, Debug)]
pub struct Terms {
    pub app: AppId,
    pub app_name: String,
    pub tasks: u64,
    /// Of a new batch.
    pub urgency: u8,
    pub quorum: u32,
    pub replicas: u32,
    pub limits: Limits,
    pub cost: Cost,
    pub layout: Layout,
    pub traits: Traits,
}

/// A submission with its ids and task numbers set aside.
#[derive(Clone, Debug)]
pub struct Draft {
    pub id: SubmissionId,
    pub batch: BatchId,
    pub first_task: u64,
    pub terms: Terms,
    first_job: i64,
    first_instance: i64,
    queue: QueueId,
}

impl Draft {
    /// Of its `index`th job.
    pub fn job_name(&self, index: u64) -> String {
        format!("{}_{}_{}", self.terms.app_name, self.batch, self.first_task + index)
    }
}

impl Session {
    /// Starts a new batch, or adds to one. `None` if there is no such batch of this app, or it is cancelled.
    pub async fn begin_draft(&mut self, batch: Option<BatchId>, terms: Terms, now: Time) -> Result<Option<Draft>> {
        let id = SubmissionId(self.reserve("submissions", 1).await?);
        let first_job = self.reserve("jobs", terms.tasks).await?;
        let first_instance = self.reserve("instances", terms.tasks * u64::from(terms.replicas)).await?;
        let batch = match batch {
            Some(batch) => batch,
            None => {
                let batch = BatchId(self.reserve("batches", 1).await?);
                let insert = "INSERT INTO batches (id, app_id, association_id, urgency, next_task, created_at)
                    VALUES ($1, $2, $3, $4, 0, $5)";
                self.execute(insert, params![batch, terms.app, terms.traits.association(), terms.urgency, now]).await?;
                batch
            }
        };
        let number = "UPDATE batches SET next_task = next_task + $3 WHERE id = $1 AND app_id = $2 AND NOT cancelled
            RETURNING next_task - $3 AS first";
        let Some(numbered) = self.query_one(number, params![batch, terms.app, terms.tasks]).await? else {
            return Ok(None);
        };
        let insert = "INSERT INTO submissions (id, batch_id, state, first_job_id, jobs, created_at, touched_at, traits,
                layout, fpops_estimate, fpops_bound, memory, disk, seconds_allowed, fixed_credit, input_holders)
            VALUES ($1, $2, 'draft', $3, $4, $5, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
        let mut values = params![id, batch, first_job, terms.tasks, now, Json(&terms.traits), Json(&terms.layout)];
        let Cost { fpops_estimate, fpops_bound, memory, disk, time_allowed, credit } = terms.cost;
        let input_holders = terms.tasks + u64::from(terms.traits.broadcast.is_some());
        values.extend(params![fpops_estimate, fpops_bound, memory, disk, time_allowed, credit, input_holders]);
        self.execute(insert, values).await?;
        self.use_downloads(terms.layout.inputs.iter().map(|input| (Holder::Submission(id), input)).collect()).await?;
        let queue = self.add_queues(&[(id, Lane::default(), batch)]).await?;
        let first_task = numbered.get("first")?;
        Ok(Some(Draft { id, batch, first_task, terms, first_job, first_instance, queue }))
    }

    /// Adds the jobs from the draft's `done`th on. False if the draft has been discarded meanwhile; the session
    /// must then be dropped.
    pub async fn extend_draft(&mut self, draft: &Draft, done: u64, tasks: &[Particulars], now: Time) -> Result<bool> {
        self.add_jobs(draft, done, tasks).await?;
        let entry = |index: i64| Entry { queue: draft.queue, position: index + 1, job: JobId(draft.first_job + index) };
        self.add_entries(&(done as i64..).take(tasks.len()).map(entry).collect::<Vec<_>>()).await?;
        // Last, since its lock would keep another part of the same draft from being written meanwhile.
        let touch = "UPDATE submissions SET touched_at = $2 WHERE id = $1 AND state = 'draft' RETURNING id";
        Ok(self.query_one(touch, params![draft.id, now]).await?.is_some())
    }

    /// Makes and locks one more job of a broadcast. `particulars` is given its task number.
    pub async fn add_broadcast_job(
        &mut self,
        queue: &Queue,
        app_name: &str,
        particulars: impl FnOnce(u64) -> Particulars,
    ) -> Result<Job> {
        let (first_job, first_instance) = (self.reserve("jobs", 1).await?, self.reserve("instances", 1).await?);
        let number =
            "UPDATE batches SET next_task = next_task + 1, tasks = tasks + 1, unsent = unsent + 1 WHERE id = $1
            RETURNING next_task - 1 AS task";
        let first_task = self.query_row(number, params![queue.batch]).await?.get("task")?;
        let hold = "UPDATE submissions SET input_holders = input_holders + 1 WHERE id = $1";
        self.execute(hold, params![queue.submission]).await?;
        let terms = Terms {
            app: queue.app,
            app_name: app_name.into(),
            tasks: 1,
            urgency: USUAL_URGENCY,
            quorum: 1,
            replicas: 1,
            limits: Limits::NO_RETRY,
            cost: queue.cost,
            layout: Layout::clone(&queue.layout),
            traits: Traits::clone(&queue.traits),
        };
        let (id, batch, queue) = (queue.submission, queue.batch, queue.id);
        let draft = Draft { id, batch, first_task, terms, first_job, first_instance, queue };
        self.add_jobs(&draft, 0, &[particulars(first_task)]).await?;
        self.lock_free_jobs(&[JobId(first_job)]).await?.pop().ok_or_else(|| Error::Missing(format!("job {first_job}")))
    }

    async fn add_jobs(&mut self, draft: &Draft, done: u64, tasks: &[Particulars]) -> Result<()> {
        let terms = &draft.terms;
        let tasks: Vec<_> = (done..).zip(tasks).collect();
        let job = |index: u64| JobId(draft.first_job + index as i64);
        let jobs = Set::of(&tasks)
            .column("id", |&(index, _)| job(index))
            .column("name", |(index, _)| draft.job_name(*index))
            .column("task", |(index, _)| draft.first_task + index)
            .column("particulars", |&(_, particulars)| Json(particulars))
            .column("app_id", |_| terms.app)
            .column("batch_id", |_| draft.batch)
            .column("submission_id", |_| draft.id)
            .column("quorum", |_| terms.quorum)
            .column("max_errors", |_| terms.limits.max_errors)
            .column("max_successes", |_| terms.limits.max_successes)
            .column("max_instances", |_| terms.limits.max_instances)
            .column("replicas", |_| terms.replicas);
        self.insert("jobs", jobs).await?;
        let inputs =
            tasks.iter().flat_map(|&(index, task)| task.inputs.iter().map(move |it| (Holder::Job(job(index)), it)));
        self.use_downloads(inputs.collect()).await?;

        let replicas = |job| (0..terms.replicas).map(move |number| InstanceKey { job, number });
        let instances = tasks.iter().flat_map(|&(index, _)| replicas(job(index))).collect();
        self.add_instances(draft.first_instance + (done * u64::from(terms.replicas)) as i64, instances).await
    }

    /// False if the draft has been discarded or its batch cancelled; the session must then be dropped.
    pub async fn publish_draft(&mut self, draft: &Draft) -> Result<bool> {
        let Terms { tasks, traits, replicas, .. } = &draft.terms;
        let publish = "UPDATE submissions SET state = 'published' WHERE id = $1 AND state = 'draft' RETURNING id";
        let published = self.query_one(publish, params![draft.id]).await?;
        self.execute("UPDATE queues SET open = TRUE, last_position = $2 WHERE id = $1", params![draft.queue, *tasks])
            .await?;
        let count = "UPDATE batches SET published = TRUE, tasks = tasks + $2, broadcasts = broadcasts OR $3,
            unsent = unsent + $4 WHERE id = $1 AND NOT cancelled RETURNING id";
        let unsent = tasks * u64::from(*replicas);
        let counted = self.query_one(count, params![draft.batch, *tasks, traits.broadcast.is_some(), unsent]).await?;
        self.enter_tree(traits.association()).await?;
        self.announce_queues().await?;
        Ok(published.is_some() && counted.is_some())
    }

    pub(crate) async fn enter_tree(&mut self, payer: AssociationId) -> Result<()> {
        self.execute("UPDATE associations SET in_tree = TRUE WHERE id = $1 AND NOT in_tree", params![payer]).await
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
            self.stop_using_downloads(&Vec::from_iter(head.iter().copied().map(Holder::Job))).await?;
            let queues = self.query("SELECT id FROM queues WHERE submission_id = $1", params![id]).await?;
            for queue in queues.iter().map(|row: &Row| row.get("id")) {
                self.drop_entries(queue?, head.len()).await?;
            }
            return Ok(true);
        }
        self.execute("DELETE FROM queues WHERE submission_id = $1", params![id]).await?;
        self.stop_using_downloads(&[Holder::Submission(id)]).await?;
        self.execute("DELETE FROM submissions WHERE id = $1", params![id]).await?;
        // A remote submitter's batch is published while it is still empty.
        let unused = "DELETE FROM batches WHERE id = $1 AND NOT published
            AND NOT EXISTS (SELECT 1 FROM submissions WHERE batch_id = $1)";
        self.execute(unused, params![draft.get::<BatchId>("batch_id")?]).await?;
        Ok(false)
    }
}
