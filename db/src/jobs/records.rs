//! Lists a batch's jobs by task number, and their failed instances.

use super::loading::cost_of_job;
use crate::driver::{Row, RowSet, params};
use crate::session::submission_info::{LIMITS_REVISION_COLUMN, SubmissionInfo};
use crate::{Result, Session};
use muster_protocol::files::{JobPayload, Layout};
use muster_protocol::{BatchId, HostId, InstanceKey, JobId, Time, VersionNumber};
use muster_validator::{Cost, Failures, InstanceState, JobAttributes, SentLimits};
use std::sync::Arc;

/// A summary of one job of a batch.
#[derive(Debug)]
pub struct JobRecord {
    pub task: u64,
    pub job: JobId,
    pub name: String,
    pub canonical: Option<u32>,
    pub failures: Failures,
    /// The job's number in its batch's feed, if it is decided.
    pub finish_number: Option<u64>,
    /// Whether the job's outputs are deleted, or about to be.
    pub cleared: bool,
    pub layout: Arc<Layout>,
    pub payload: JobPayload,
}

#[derive(Debug)]
pub struct FailedInstance {
    pub state: InstanceState,
    pub task: u64,
    pub input: Option<String>,
    pub layout: Arc<Layout>,
    pub host: HostId,
    /// The version's number and plan class.
    pub version: Option<(VersionNumber, String)>,
    pub exit_status: i32,
    pub stderr: String,
    pub batch: BatchId,
    pub elapsed_seconds: f64,
    /// The limits that the instance was sent with.
    pub sent_limits: SentLimits,
    /// The job's present cost and attributes.
    pub cost: Cost,
    pub attributes: Arc<JobAttributes>,
    /// Whether the job came from BOINC's tools, and so has a cost of its own.
    pub is_named: bool,
}

pub(super) const RECORD_COLUMNS: &str =
    "task, jobs.id, name, canonical, failures, finish_number, cleared_at, submission_id, particulars";
const FAILURE_COLUMNS: &str =
    "state, task, particulars, submission_id, host_id, versions.number AS version, plan_class, exit_status, stderr,
        batch_id, sent_at, elapsed_seconds";
const FAILURE_JOINS: &str = "JOIN instances ON instances.job_id = jobs.id
    LEFT JOIN instance_logs AS logs ON logs.job_id = jobs.id AND logs.number = instances.number
    LEFT JOIN versions ON versions.id = version_id";
const FAILED: &str = "canonical IS NULL AND state IN ('failed', 'rejected') AND instances.number >= first_instance";

impl Session {
    /// Returns the batch's published jobs from task number `from` on.
    pub async fn job_records(&mut self, batch: BatchId, from: u64, limit: usize) -> Result<Vec<JobRecord>> {
        let find = format!(
            "SELECT {RECORD_COLUMNS} FROM jobs CROSS JOIN submissions WHERE jobs.batch_id = $1 AND task >= $2
            AND submissions.id = submission_id AND state = 'published' ORDER BY task LIMIT $3"
        );
        let rows = self.query(&find, params![batch, from, limit]).await?;
        self.read_job_records(rows).await
    }

    /// Returns the batch's jobs with these task numbers, whether or not they are published.
    pub async fn records_of_tasks(&mut self, batch: BatchId, tasks: &[u64]) -> Result<Vec<JobRecord>> {
        self.records_by(batch, "task", tasks).await
    }

    /// Returns the batch's jobs that have one of the numbers in `column`.
    pub(super) async fn records_by(
        &mut self,
        batch: BatchId,
        column: &'static str,
        numbers: &[u64],
    ) -> Result<Vec<JobRecord>> {
        let find = format!(
            "SELECT {RECORD_COLUMNS} FROM given CROSS JOIN jobs WHERE batch_id = given.batch AND {column} = given.number"
        );
        let set = RowSet::of(numbers).column("number", |number| *number).column("batch", |_| batch);
        let rows = self.query_set(&find, set).await?;
        self.read_job_records(rows).await
    }

    /// Reads rows with the columns [`RECORD_COLUMNS`].
    pub(super) async fn read_job_records(&mut self, rows: Vec<Row>) -> Result<Vec<JobRecord>> {
        let mut jobs = Vec::new();
        for row in rows {
            let layout = self.submission_info(row.get("submission_id")?).await?.layout;
            jobs.push(JobRecord {
                task: row.get("task")?,
                job: row.get("id")?,
                name: row.get("name")?,
                canonical: row.optional("canonical")?,
                failures: Failures(row.get("failures")?),
                finish_number: row.optional("finish_number")?,
                cleared: row.optional::<Time>("cleared_at")?.is_some(),
                layout,
                payload: row.json("particulars")?,
            });
        }
        Ok(jobs)
    }

    /// Returns task numbers and job ids from task number `from` on. With `failed_only`, returns only jobs that failed and
    /// were not cancelled.
    pub async fn job_ids_by_task(
        &mut self,
        batch: BatchId,
        failed_only: bool,
        from: u64,
        limit: usize,
    ) -> Result<Vec<(u64, JobId)>> {
        // `failures` is a mask of bits, and those below `Failures::CANCELLED` add up to 15.
        let filter = if failed_only { "AND failures BETWEEN 1 AND 15" } else { "" };
        let find = format!(
            "SELECT task, id FROM jobs WHERE batch_id = $1 AND task >= $2 {filter}
            AND (SELECT state FROM submissions WHERE submissions.id = submission_id) = 'published' ORDER BY task LIMIT $3"
        );
        let rows = self.query(&find, params![batch, from, limit]).await?;
        rows.iter().map(|row| Ok((row.get("task")?, row.get("id")?))).collect()
    }

    pub async fn jobs_of_tasks(&mut self, batch: BatchId, tasks: &[u64]) -> Result<Vec<JobId>> {
        let find = "SELECT id FROM given CROSS JOIN jobs WHERE batch_id = given.batch AND task = given.number";
        let set = RowSet::of(tasks).column("number", |task| *task).column("batch", |_| batch);
        self.query_set(find, set).await?.iter().map(|row| row.get("id")).collect()
    }

    /// Returns the first failed instances of jobs without a canonical instance, in order of task number.
    pub async fn failed_instances(&mut self, batch: BatchId, limit: usize) -> Result<Vec<FailedInstance>> {
        let find = format!(
            "SELECT {LIMITS_REVISION_COLUMN}, {FAILURE_COLUMNS}
            FROM (SELECT * FROM jobs WHERE batch_id = $1 AND has_errors ORDER BY task LIMIT $2) AS jobs {FAILURE_JOINS}
            WHERE {FAILED} ORDER BY task, instances.number LIMIT $2"
        );
        let rows = self.query(&find, params![batch, limit]).await?;
        self.read_failed(rows).await
    }

    /// Returns the last failed instance of each of these jobs that has no canonical instance.
    pub async fn last_failures(&mut self, jobs: &[JobId]) -> Result<Vec<FailedInstance>> {
        let is_given = self.dialect().in_given_ids();
        let find = format!(
            "SELECT {LIMITS_REVISION_COLUMN}, {FAILURE_COLUMNS} FROM jobs {FAILURE_JOINS}
            WHERE jobs.id {is_given} AND {FAILED} AND instances.number =
            (SELECT max(number) FROM instances AS others WHERE others.job_id = jobs.id AND others.state IN ('failed', 'rejected'))"
        );
        let rows = self.query_set(&find, RowSet::of_ids(jobs)).await?;
        self.read_failed(rows).await
    }

    /// Returns the instance if its host has reported it, whatever its state.
    pub async fn returned_instance(&mut self, key: InstanceKey) -> Result<Option<FailedInstance>> {
        let find = format!(
            "SELECT {LIMITS_REVISION_COLUMN}, {FAILURE_COLUMNS} FROM jobs {FAILURE_JOINS}
            WHERE jobs.id = $1 AND instances.number = $2 AND returned_at IS NOT NULL"
        );
        let rows = self.query(&find, params![key.job, key.number]).await?;
        Ok(self.read_failed(rows).await?.pop())
    }

    async fn read_failed(&mut self, rows: Vec<Row>) -> Result<Vec<FailedInstance>> {
        self.note_limits_revision(rows.first())?;
        let mut failed = Vec::new();
        for row in rows {
            let SubmissionInfo { cost, attributes, layout, .. } =
                self.submission_info(row.get("submission_id")?).await?;
            let payload: JobPayload = row.json("particulars")?;
            let cost = cost_of_job(cost, &payload);
            let replaced = row.optional("sent_at")?.and_then(|sent_at| attributes.replaced_limits(sent_at)).cloned();
            failed.push(FailedInstance {
                state: row.get("state")?,
                task: row.get("task")?,
                batch: row.get("batch_id")?,
                is_named: payload.cost.is_some(),
                input: payload.source,
                elapsed_seconds: row.optional("elapsed_seconds")?.unwrap_or_default(),
                sent_limits: replaced.unwrap_or_else(|| SentLimits::current(&cost, &attributes, &layout)),
                cost,
                attributes,
                layout,
                host: row.get("host_id")?,
                version: row.optional("version")?.zip(row.optional("plan_class")?),
                exit_status: row.optional("exit_status")?.unwrap_or_default(),
                stderr: row.optional("stderr")?.unwrap_or_default(),
            });
        }
        Ok(failed)
    }

    /// Returns the column names of the batch's submitted tables, in order of first appearance.
    pub async fn columns_of(&mut self, batch: BatchId) -> Result<Vec<String>> {
        let find = "SELECT layout FROM submissions WHERE batch_id = $1 AND state = 'published'
            AND layout LIKE '%\"columns\"%' ORDER BY id";
        let mut columns = Vec::new();
        for row in self.query(find, params![batch]).await? {
            let new: Vec<_> =
                row.json::<Layout>("layout")?.columns.into_iter().filter(|column| !columns.contains(column)).collect();
            columns.extend(new);
        }
        Ok(columns)
    }
}
