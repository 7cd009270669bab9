//! Reads where a job ran and what it used.

use super::loading::read_returned;
use crate::driver::RowSet;
use crate::{Result, Session};
use muster_protocol::{HostId, InstanceKey, JobId, VersionNumber};
use muster_validator::Returned;
use std::collections::HashMap;

/// The reported instance that stands for a job.
#[derive(Debug)]
pub struct JobRun {
    pub instance: InstanceKey,
    pub host: HostId,
    /// The version's number and platform. `None` if the volunteer supplied the program.
    pub version: Option<(VersionNumber, String)>,
    pub returned: Returned,
}

impl Session {
    /// Returns each job's canonical instance, or else its last failed one, or else the last one that was reported.
    pub async fn runs_of(&mut self, jobs: &[JobId]) -> Result<HashMap<JobId, JobRun>> {
        let find = "SELECT job_id, instances.number, host_id, versions.number AS version, platform, returned_at,
                client_state, exit_status, elapsed_seconds, cpu_seconds, measured_seconds, measured_cpu_seconds, peak_memory
            FROM given CROSS JOIN jobs CROSS JOIN instances LEFT JOIN versions ON versions.id = version_id
            WHERE jobs.id = given.id AND job_id = jobs.id AND instances.number = coalesce(canonical, (
                SELECT others.number FROM instances AS others
                WHERE others.job_id = jobs.id AND others.number >= first_instance AND others.returned_at IS NOT NULL
                ORDER BY others.state IN ('failed', 'rejected') DESC, others.number DESC LIMIT 1))";
        let mut runs = HashMap::new();
        for row in self.query_set(find, RowSet::of_ids(jobs)).await? {
            let Some(returned) = read_returned(&row)? else { continue };
            let instance = row.instance_key()?;
            let version = row.optional("version")?.zip(row.optional("platform")?);
            runs.insert(instance.job, JobRun { instance, host: row.get("host_id")?, version, returned });
        }
        Ok(runs)
    }
}
