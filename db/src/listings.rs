//! Users and instances, a page at a time.

use crate::seam::{Row, params};
use crate::users::{USER_COLUMNS, WITH_CREDIT, read_user};
use crate::{Result, Session};
use muster_protocol::{BatchId, HostId, InstanceKey, Resource, Time, UserId, VersionNumber};
use muster_scheduler::User;
use muster_validator::InstanceState;

pub struct UserListing {
    pub user: User,
    pub admin: bool,
}

#[derive(Clone, Copy, Default)]
pub struct InstanceFilter {
    pub batch: Option<BatchId>,
    pub host: Option<HostId>,
}

pub struct InstanceListing {
    pub key: InstanceKey,
    pub id: i64,
    pub job_name: String,
    pub batch: BatchId,
    pub task: u64,
    pub state: InstanceState,
    pub host: Option<HostId>,
    pub user: Option<UserId>,
    pub version: Option<VersionNumber>,
    pub plan_class: String,
    pub resource: Option<Resource>,
    pub exit_status: Option<i32>,
    pub elapsed_seconds: Option<f64>,
    pub flops_estimate: f64,
    pub sent_at: Option<Time>,
    pub returned_at: Option<Time>,
    pub credit: f64,
}

pub(crate) const INSTANCE_COLUMNS: &str = "job_id, instances.number, instances.id, name, jobs.batch_id, task,
    instances.state, host_id, user_id, versions.number AS version, plan_class, resource, exit_status, elapsed_seconds,
    flops_estimate, sent_at, returned_at, credit";

impl Session {
    pub async fn users(&mut self, after: UserId, limit: usize) -> Result<Vec<UserListing>> {
        // Without a bound of its own, PostgreSQL would merge the credit from its first row on.
        let find = format!(
            "SELECT {USER_COLUMNS}, admin FROM users CROSS JOIN credit
            WHERE id > $1 AND holder_id > $1 AND NOT deleted AND {WITH_CREDIT}
            ORDER BY id LIMIT $2"
        );
        let user = |row: &Row| Ok(UserListing { user: read_user(row)?, admin: row.get("admin")? });
        self.query(&find, params![after, limit]).await?.iter().map(user).collect()
    }

    /// Its job's name and its number. Ids have no index, so this reads every instance.
    pub async fn instance_with_id(&mut self, id: i64) -> Result<Option<(String, u32)>> {
        let find =
            "SELECT name, number FROM instances CROSS JOIN jobs WHERE instances.id = $1 AND jobs.id = job_id LIMIT 1";
        self.query_one(find, params![id]).await?.map(|row| Ok((row.get("name")?, row.get("number")?))).transpose()
    }

    pub async fn instances(
        &mut self,
        filter: InstanceFilter,
        after: Option<InstanceKey>,
        limit: usize,
    ) -> Result<Vec<InstanceListing>> {
        let find = format!(
            "SELECT {INSTANCE_COLUMNS}
            FROM instances CROSS JOIN jobs CROSS JOIN submissions LEFT JOIN versions ON versions.id = version_id
            WHERE (job_id, instances.number) > ($1, $2) AND jobs.id = job_id
                AND submissions.id = submission_id AND submissions.state = 'published'
                AND ($3 IS NULL OR jobs.batch_id = $3) AND ($4 IS NULL OR host_id = $4)
            ORDER BY job_id, instances.number LIMIT $5"
        );
        let (job, number) = after.map_or((0, 0), |key| (key.job.0, key.number));
        self.query(&find, params![job, number, filter.batch, filter.host, limit])
            .await?
            .iter()
            .map(read_instance_listing)
            .collect()
    }
}

pub(crate) fn read_instance_listing(row: &Row) -> Result<InstanceListing> {
    Ok(InstanceListing {
        key: row.instance_key()?,
        id: row.get("id")?,
        job_name: row.get("name")?,
        batch: row.get("batch_id")?,
        task: row.get("task")?,
        state: row.get("state")?,
        host: row.maybe("host_id")?,
        user: row.maybe("user_id")?,
        version: row.maybe("version")?,
        plan_class: row.maybe("plan_class")?.unwrap_or_default(),
        resource: row.maybe("resource")?,
        exit_status: row.maybe("exit_status")?,
        elapsed_seconds: row.maybe("elapsed_seconds")?,
        flops_estimate: row.maybe("flops_estimate")?.unwrap_or(0.0),
        sent_at: row.maybe("sent_at")?,
        returned_at: row.maybe("returned_at")?,
        credit: row.get("credit")?,
    })
}
