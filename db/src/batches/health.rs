//! Finds the batches that are unfinished, and their problems other than failures: differing results and empty outputs.

use super::lifecycle::{SELECT_BATCHES, read_batch};
use crate::driver::params;
use crate::{Batch, Result, Session};
use muster_protocol::{AppId, BatchId, JobId, UserId};
use std::ops::RangeInclusive;

/// [`muster_validator::Job::differing_instances`], as a condition on `instances` and `jobs`.
pub(crate) const IS_DIFFERING: &str = "(instances.state = 'disagreed' OR (instances.state = 'inconclusive'
    AND (SELECT count(*) FROM instances AS peers WHERE peers.job_id = instances.job_id AND peers.state = 'inconclusive')
        >= CASE WHEN jobs.quorum > 2 THEN jobs.quorum ELSE 2 END))";

/// The SHA-256 of no bytes. A statement must spell it out to use the index `outputs_empty`.
const EMPTY_SHA256: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

/// A job that has no answer because its results differ.
pub struct DifferingJob {
    /// The job's task number within its batch.
    pub task: u64,
    pub job: JobId,
    /// How many of its instances differ.
    pub instances: u64,
}

/// A validated output that has no bytes.
pub struct EmptyOutput {
    /// The task number of its job.
    pub task: u64,
    pub name: String,
    pub stderr: String,
}

impl Session {
    /// Returns the batches that still have jobs to send, validate or assimilate.
    pub async fn unfinished_batches(&mut self, app: Option<AppId>) -> Result<Vec<Batch>> {
        let find = format!(
            "{SELECT_BATCHES} AND NOT retired AND (assimilated < tasks OR (broadcasts AND NOT cancelled))
            AND ($1 IS NULL OR app_id = $1) ORDER BY batches.id"
        );
        self.query(&find, params![app]).await?.iter().map(read_batch).collect()
    }

    /// Returns the app's batches in which a job without a canonical instance could still get one. Those of a bank that
    /// their submitter has left cannot.
    pub async fn batches_lacking_canonical(&mut self, app: AppId) -> Result<Vec<BatchId>> {
        let find = "SELECT id FROM batches WHERE app_id = $1 AND published AND NOT cancelled AND NOT retired
            AND validated + cancelled_tasks < tasks AND purged < tasks
            AND association_id NOT IN (SELECT id FROM associations WHERE removed) ORDER BY id";
        self.query(find, params![app]).await?.iter().map(|row| row.get("id")).collect()
    }

    /// Returns whether the user has ever existed. A deleted account counts, since its results remain.
    pub async fn user_ever_existed(&mut self, user: UserId) -> Result<bool> {
        Ok(self.query_one("SELECT id FROM users WHERE id = $1", params![user]).await?.is_some())
    }

    /// Returns the jobs in the range `tasks` whose results differ, in order of task number.
    pub async fn differing_jobs(
        &mut self,
        batch: BatchId,
        tasks: RangeInclusive<u64>,
        limit: usize,
    ) -> Result<Vec<DifferingJob>> {
        let find = format!(
            "SELECT task, id, (SELECT count(*) FROM instances
                WHERE instances.job_id = jobs.id AND instances.number >= first_instance AND {IS_DIFFERING}) AS answers
            FROM jobs WHERE batch_id = $1 AND task BETWEEN $2 AND $3 AND has_disagreement ORDER BY task LIMIT $4"
        );
        let mut found = Vec::new();
        for row in self.query(&find, params![batch, *tasks.start(), *tasks.end(), limit]).await? {
            found.push(DifferingJob { task: row.get("task")?, job: row.get("id")?, instances: row.get("answers")? });
        }
        Ok(found)
    }

    /// Counts a batch's empty validated outputs up to `max_count`, and returns the first `limit` of them.
    pub async fn empty_outputs(
        &mut self,
        batch: BatchId,
        max_count: u64,
        limit: usize,
    ) -> Result<(u64, Vec<EmptyOutput>)> {
        // Within a batch, job ids rise with task numbers.
        let [first_job, last_job] = ["ASC", "DESC"]
            .map(|order| format!("(SELECT id FROM jobs WHERE batch_id = $1 ORDER BY task {order} LIMIT 1)"));
        let empty = format!(
            "SELECT job_id, number, position FROM outputs
            WHERE sha256 = '{EMPTY_SHA256}' AND job_id BETWEEN {first_job} AND {last_job}
                AND (SELECT batch_id = $1 AND canonical = outputs.number FROM jobs WHERE jobs.id = outputs.job_id)
            ORDER BY job_id, number, position LIMIT $2"
        );
        let count = format!("SELECT count(*) AS outputs FROM ({empty}) AS found");
        let count = self.query_row(&count, params![batch, max_count]).await?.get("outputs")?;
        let mut first = Vec::new();
        if count > 0 {
            let find = format!(
                "SELECT task, submission_id, position, (SELECT stderr FROM instance_logs AS logs
                    WHERE logs.job_id = jobs.id AND logs.number = canonical) AS stderr
                FROM ({empty}) AS found CROSS JOIN jobs WHERE jobs.id = found.job_id ORDER BY task, position"
            );
            for row in self.query(&find, params![batch, limit]).await? {
                let layout = self.submission_info(row.get("submission_id")?).await?.layout;
                let output = layout.outputs.get(row.get::<u32>("position")? as usize);
                first.push(EmptyOutput {
                    task: row.get("task")?,
                    name: output.map(|output| output.name.clone()).unwrap_or_default(),
                    stderr: row.optional("stderr")?.unwrap_or_default(),
                });
            }
        }
        Ok((count, first))
    }
}
