//! Finds the jobs that a version is still used for.

use crate::driver::params;
use crate::{Result, Session};
use muster_protocol::{JobId, VersionId};

impl Session {
    /// Returns the jobs that a host is running with the version, or whose unsent instances are bound to it.
    pub async fn jobs_holding(&mut self, version: VersionId) -> Result<Vec<JobId>> {
        let find = "SELECT job_id FROM instances WHERE state = 'in_progress' AND version_id = $1
            UNION SELECT job_id FROM queues CROSS JOIN queue_entries CROSS JOIN jobs
            WHERE open AND queues.lane_version + 0 = $1 AND queue_id = queues.id AND jobs.id = job_id
                AND jobs.lane_version = $1 AND canonical IS NULL AND failures = 0";
        self.query(find, params![version]).await?.iter().map(|row| row.get("job_id")).collect()
    }
}
