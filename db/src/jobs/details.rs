//! Reads and stores the job details that scripts and archives need but scheduling and validation do not.

use crate::driver::{RowSet, params};
use crate::{Result, Session};
use muster_protocol::{AppId, InstanceKey, JobId, Time};
use muster_validator::Job;
use std::collections::{BTreeMap, HashMap};

#[derive(Debug, Default)]
pub struct JobDetails {
    pub task: u64,
    pub submitted_at: Time,
    /// The job's instances, by instance number.
    pub instances: BTreeMap<u32, InstanceDetails>,
}

#[derive(Debug, Default)]
pub struct InstanceDetails {
    pub id: i64,
    pub stderr: String,
}

impl Session {
    pub async fn store_logs(&mut self, logs: &[&(InstanceKey, String)]) -> Result<()> {
        let set = RowSet::of(logs)
            .column("job_id", |(key, _)| key.job)
            .column("number", |(key, _)| key.number)
            .column("stderr", |(_, stderr)| stderr);
        self.insert("instance_logs", set).await
    }

    /// Returns the stderr of each instance that has any.
    pub async fn logs_of(&mut self, keys: &[InstanceKey]) -> Result<HashMap<InstanceKey, String>> {
        let find = "SELECT job_id, number, stderr FROM given CROSS JOIN instance_logs WHERE job_id = given.job AND number = given.place";
        let set = RowSet::of(keys).column("job", |key| key.job).column("place", |key| key.number);
        let rows = self.query_set(find, set).await?;
        rows.iter().map(|row| Ok((row.instance_key()?, row.get("stderr")?))).collect()
    }

    pub async fn instance_ids(&mut self, jobs: &[Job]) -> Result<HashMap<InstanceKey, i64>> {
        let find = "SELECT job_id, number, id FROM given CROSS JOIN instances WHERE job_id = given.job";
        let rows = self.query_set(find, RowSet::of(jobs).column("job", |job| job.id)).await?;
        rows.iter().map(|row| Ok((row.instance_key()?, row.get("id")?))).collect()
    }

    /// Returns jobs that have a canonical instance. Jobs that still have its outputs come first, and among them those
    /// that also have an invalid or rejected instance's outputs. This reads all of the app's jobs.
    pub async fn validated_jobs(&mut self, app: AppId, limit: usize) -> Result<Vec<JobId>> {
        let find = "SELECT id FROM jobs WHERE app_id = $1 AND canonical IS NOT NULL ORDER BY
            EXISTS (SELECT 1 FROM outputs WHERE job_id = jobs.id AND number = canonical AND NOT deleted) DESC,
            EXISTS (SELECT 1 FROM instances CROSS JOIN outputs
                WHERE instances.job_id = jobs.id AND state IN ('invalid', 'rejected')
                    AND outputs.job_id = jobs.id AND outputs.number = instances.number AND NOT deleted) DESC,
            id DESC LIMIT $2";
        self.query(find, params![app, limit]).await?.iter().map(|row| row.get("id")).collect()
    }

    pub async fn details_of(&mut self, jobs: &[JobId]) -> Result<HashMap<JobId, JobDetails>> {
        let find = "SELECT jobs.id AS job, task, created_at, instances.number, instances.id, stderr
            FROM given CROSS JOIN jobs CROSS JOIN submissions CROSS JOIN instances
            LEFT JOIN instance_logs AS logs ON logs.job_id = instances.job_id AND logs.number = instances.number
            WHERE jobs.id = given.job_id AND submissions.id = submission_id AND instances.job_id = jobs.id";
        let mut all = HashMap::<_, JobDetails>::new();
        for row in self.query_set(find, RowSet::of(jobs).column("job_id", |id| *id)).await? {
            let details = all.entry(row.get("job")?).or_default();
            details.task = row.get("task")?;
            details.submitted_at = row.get("created_at")?;
            let instance = InstanceDetails { id: row.get("id")?, stderr: row.optional("stderr")?.unwrap_or_default() };
            details.instances.insert(row.get("number")?, instance);
        }
        Ok(all)
    }
}
