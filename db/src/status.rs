//! Counts of the whole project, of one app or of one batch.

use crate::seam::params;
use crate::{Error, Result, Session};
use muster_protocol::{AppId, BatchId};
use muster_validator::InstanceState;
use std::collections::HashMap;

pub struct Status {
    pub jobs: u64,
    pub validated: u64,
    pub failed: u64,
    pub assimilated: u64,
    pub purged: u64,
    pub users: u64,
    pub hosts: u64,
    pub credit: f64,
}

impl Session {
    /// Only the counts of jobs depend on `app`.
    pub async fn status(&mut self, app: Option<AppId>) -> Result<Status> {
        let count = "SELECT CAST(coalesce(sum(tasks), 0) AS BIGINT) AS jobs,
                CAST(coalesce(sum(validated), 0) AS BIGINT) AS validated,
                CAST(coalesce(sum(failed), 0) AS BIGINT) AS failed,
                CAST(coalesce(sum(assimilated), 0) AS BIGINT) AS assimilated,
                CAST(coalesce(sum(purged), 0) AS BIGINT) AS purged,
                (SELECT count(*) FROM users WHERE NOT deleted) AS users,
                (SELECT count(*) FROM hosts) AS hosts,
                (SELECT coalesce(sum(total), 0) FROM credit WHERE holder_kind = 'user' AND for_app = 0) AS credit
            FROM batches WHERE $1 IS NULL OR app_id = $1";
        let row = self.query_one(count, params![app]).await?.ok_or(Error::NoProject)?;
        Ok(Status {
            jobs: row.get("jobs")?,
            validated: row.get("validated")?,
            failed: row.get("failed")?,
            assimilated: row.get("assimilated")?,
            purged: row.get("purged")?,
            users: row.get("users")?,
            hosts: row.get("hosts")?,
            credit: row.get("credit")?,
        })
    }

    /// Reads every instance that it counts.
    pub async fn count_instances(
        &mut self,
        app: Option<AppId>,
        batch: Option<BatchId>,
    ) -> Result<HashMap<InstanceState, u64>> {
        let count = "SELECT instances.state, count(*) AS instances
            FROM batches CROSS JOIN jobs CROSS JOIN submissions CROSS JOIN instances
            WHERE ($1 IS NULL OR batches.app_id = $1) AND ($2 IS NULL OR batches.id = $2)
                AND jobs.batch_id = batches.id AND submissions.id = submission_id AND submissions.state = 'published'
                AND job_id = jobs.id
            GROUP BY instances.state";
        let rows = self.query(count, params![app, batch]).await?;
        rows.iter().map(|row| Ok((row.get("state")?, row.get("instances")?))).collect()
    }
}
