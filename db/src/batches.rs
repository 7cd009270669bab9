//! Batches as their submitters see them.

use crate::seam::{Row, Set, params};
use crate::{Result, Session};
use muster_protocol::files::{Layout, Particulars};
use muster_protocol::{BatchId, HostId, JobId, QueueId, SubmitterId, Time};
use muster_scheduler::BatchTerms;
use muster_validator::Failures;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Batch {
    pub id: BatchId,
    pub app: String,
    pub terms: BatchTerms,
    pub submitter_id: SubmitterId,
    pub submitter: String,
    pub bank: String,
    /// Above every task number in use.
    pub next_task: u64,
    pub tasks: u64,
    pub validated: u64,
    pub failed: u64,
    pub assimilated: u64,
    /// Instances, as with `in_progress`.
    pub unsent: u64,
    pub in_progress: u64,
    pub purged: u64,
    /// Nobody waits for its outputs any more.
    pub retired: bool,
    /// It gains a task whenever a host of its broadcast calls for the first time.
    pub broadcasts: bool,
    pub cancelled: bool,
    pub created_at: Time,
    /// Given by remote submission, as are the next two.
    pub name: Option<String>,
    pub expires_at: Option<Time>,
    /// It was made empty, for jobs that come later.
    pub awaits_jobs: bool,
}

#[derive(Debug)]
pub struct TaskRecord {
    pub task: u64,
    pub job: JobId,
    pub name: String,
    pub canonical: Option<u32>,
    pub failures: Failures,
    /// Its outputs are deleted, or about to be.
    pub cleared: bool,
    pub layout: Arc<Layout>,
    pub particulars: Particulars,
}

#[derive(Debug)]
pub struct FailedInstance {
    pub task: u64,
    pub host: HostId,
    pub exit_status: i32,
    pub stderr: String,
}

pub(crate) const BATCHES: &str =
    "SELECT batches.id, apps.name, association_id, urgency, submitter_id, submitters.name AS submitter,
        banks.name AS bank, next_task, tasks, validated, failed, assimilated, purged, retired, broadcasts, cancelled,
        unsent, in_progress, batches.created_at, batches.name AS batch_name, expires_at, awaits_jobs
    FROM batches JOIN apps ON apps.id = app_id JOIN associations ON associations.id = association_id
    JOIN submitters ON submitters.id = submitter_id JOIN banks ON banks.id = bank_id WHERE published";

impl Session {
    pub async fn batches(&mut self, of: Option<SubmitterId>, after: BatchId, limit: usize) -> Result<Vec<Batch>> {
        let find =
            format!("{BATCHES} AND batches.id > $1 AND ($3 IS NULL OR submitter_id = $3) ORDER BY batches.id LIMIT $2");
        self.query(&find, params![after, limit, of]).await?.iter().map(read_batch).collect()
    }

    /// Newest first.
    pub async fn batches_before(&mut self, before: BatchId, limit: usize) -> Result<Vec<Batch>> {
        let find = format!("{BATCHES} AND batches.id < $1 ORDER BY batches.id DESC LIMIT $2");
        self.query(&find, params![before, limit]).await?.iter().map(read_batch).collect()
    }

    pub async fn batch(&mut self, id: BatchId) -> Result<Option<Batch>> {
        let find = format!("{BATCHES} AND batches.id = $1");
        self.query_one(&find, params![id]).await?.as_ref().map(read_batch).transpose()
    }

    /// The published tasks from number `from` on.
    pub async fn tasks(&mut self, batch: BatchId, from: u64, limit: usize) -> Result<Vec<TaskRecord>> {
        let find = "SELECT task, jobs.id, name, canonical, failures, cleared_at, submission_id, particulars
            FROM jobs CROSS JOIN submissions WHERE jobs.batch_id = $1 AND task >= $2
            AND submissions.id = submission_id AND state = 'published' ORDER BY task LIMIT $3";
        let mut tasks = Vec::new();
        for row in self.query(find, params![batch, from, limit]).await? {
            let layout = self.commons(row.get("submission_id")?).await?.layout;
            tasks.push(TaskRecord {
                task: row.get("task")?,
                job: row.get("id")?,
                name: row.get("name")?,
                canonical: row.maybe("canonical")?,
                failures: Failures(row.get("failures")?),
                cleared: row.maybe::<Time>("cleared_at")?.is_some(),
                layout,
                particulars: row.json("particulars")?,
            });
        }
        Ok(tasks)
    }

    /// The number and the job of tasks from `from` on: all, or those that were given up other than by cancelling.
    pub async fn task_jobs(
        &mut self,
        batch: BatchId,
        given_up: bool,
        from: u64,
        limit: usize,
    ) -> Result<Vec<(u64, JobId)>> {
        let filter = if given_up { "AND failures BETWEEN 1 AND 15" } else { "" };
        let find = format!(
            "SELECT task, id FROM jobs WHERE batch_id = $1 AND task >= $2 {filter}
            AND (SELECT state FROM submissions WHERE submissions.id = submission_id) = 'published' ORDER BY task LIMIT $3"
        );
        self.query(&find, params![batch, from, limit])
            .await?
            .iter()
            .map(|row| Ok((row.get("task")?, row.get("id")?)))
            .collect()
    }

    /// The failed instances of the first tasks that have some and no answer.
    pub async fn failed_instances(&mut self, batch: BatchId, limit: usize) -> Result<Vec<FailedInstance>> {
        let find = "SELECT task, host_id, exit_status, stderr FROM jobs
            JOIN instances ON instances.job_id = jobs.id AND state = 'failed' AND instances.number >= first_instance
            LEFT JOIN instance_logs AS logs ON logs.job_id = jobs.id AND logs.number = instances.number
            WHERE batch_id = $1 AND canonical IS NULL ORDER BY task LIMIT $2";
        let failure = |row: &Row| {
            Ok(FailedInstance {
                task: row.get("task")?,
                host: row.get("host_id")?,
                exit_status: row.get("exit_status")?,
                stderr: row.maybe("stderr")?.unwrap_or_default(),
            })
        };
        self.query(find, params![batch, limit]).await?.iter().map(failure).collect()
    }

    /// From its commit on, nothing of the batch is sent. Its jobs are still to be cancelled.
    pub async fn mark_cancelled(&mut self, batch: BatchId) -> Result<()> {
        let cancel = "UPDATE batches SET cancelled = TRUE WHERE id = $1 AND NOT cancelled RETURNING id";
        if self.query_one(cancel, params![batch]).await?.is_some() {
            let find = "SELECT id FROM submissions WHERE batch_id = $1 AND state = 'published' AND jobs = 0";
            let broadcasts = self.query(find, params![batch]).await?;
            let holds = broadcasts.iter().map(|row| Ok((row.get("id")?, 1))).collect::<Result<Vec<_>>>()?;
            self.release_shared_inputs(&holds).await?;
        }
        self.announce_queues().await
    }

    pub async fn set_urgency(&mut self, batch: BatchId, urgency: u8) -> Result<()> {
        self.execute("UPDATE batches SET urgency = $2 WHERE id = $1", params![batch, urgency]).await?;
        self.announce_queues().await
    }

    pub async fn jobs_of_tasks(&mut self, batch: BatchId, tasks: &[u64]) -> Result<Vec<JobId>> {
        let find = "SELECT id FROM given CROSS JOIN jobs WHERE batch_id = given.batch AND task = given.number";
        let set = Set::of(tasks).column("number", |task| *task).column("batch", |_| batch);
        self.query_set(find, set).await?.iter().map(|row| row.get("id")).collect()
    }

    /// The names of its tasks' cells, in the order in which they first came.
    pub async fn columns_of(&mut self, batch: BatchId) -> Result<Vec<String>> {
        let find = "SELECT layout FROM submissions WHERE batch_id = $1 AND state = 'published'
            AND layout LIKE '%\"columns\"%' ORDER BY id";
        let mut columns = Vec::new();
        for row in self.query(find, params![batch]).await? {
            let new: Vec<_> =
                row.json::<Layout>("layout")?.columns.into_iter().filter(|it| !columns.contains(it)).collect();
            columns.extend(new);
        }
        Ok(columns)
    }

    pub async fn mark_retired(&mut self, batch: BatchId) -> Result<()> {
        self.execute("UPDATE batches SET retired = TRUE WHERE id = $1", params![batch]).await
    }

    /// Removes up to `limit` entries from a cancelled batch's queues. Returns whether any may be left.
    pub async fn clear_queues(&mut self, batch: BatchId, limit: usize) -> Result<bool> {
        let open = "SELECT id FROM queues WHERE batch_id = $1 AND open LIMIT 1 FOR UPDATE";
        let Some(row) = self.query_one(open, params![batch]).await? else { return Ok(false) };
        let queue: QueueId = row.get("id")?;
        self.drop_entries(queue, limit).await?;
        self.close_empty_queues(&[queue]).await?;
        Ok(true)
    }
}

pub(crate) fn read_batch(row: &Row) -> Result<Batch> {
    Ok(Batch {
        id: row.get("id")?,
        app: row.get("name")?,
        terms: BatchTerms {
            association: row.get("association_id")?,
            urgency: row.get("urgency")?,
            submitted_at: row.get("created_at")?,
        },
        submitter_id: row.get("submitter_id")?,
        submitter: row.get("submitter")?,
        bank: row.get("bank")?,
        next_task: row.get("next_task")?,
        tasks: row.get("tasks")?,
        validated: row.get("validated")?,
        failed: row.get("failed")?,
        assimilated: row.get("assimilated")?,
        unsent: row.get("unsent")?,
        in_progress: row.get("in_progress")?,
        purged: row.get("purged")?,
        retired: row.get("retired")?,
        broadcasts: row.get("broadcasts")?,
        cancelled: row.get("cancelled")?,
        created_at: row.get("created_at")?,
        name: row.maybe("batch_name")?,
        expires_at: row.maybe("expires_at")?,
        awaits_jobs: row.get("awaits_jobs")?,
    })
}
