//! Lists instances for display, a page at a time.

use super::sent_instances::INDEX_CONDITIONS;
use crate::batches::health::IS_DIFFERING;
use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::{BatchId, HostId, InstanceKey, Resource, Time, UserId, VersionNumber};
use muster_validator::InstanceState;
use std::collections::HashMap;

pub struct InstanceListing {
    pub key: InstanceKey,
    pub id: i64,
    pub job_name: String,
    pub batch: BatchId,
    pub task: u64,
    pub state: InstanceState,
    /// Whether the instance's result differs from the job's other results and no majority was found.
    pub is_differing: bool,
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

const INSTANCE_COLUMNS: &str = "job_id, instances.number, instances.id, name, jobs.batch_id, task,
    instances.state, host_id, user_id, versions.number AS version, plan_class, resource, exit_status, elapsed_seconds,
    flops_estimate, sent_at, returned_at, credit";

impl Session {
    /// Returns the job name and instance number for an instance id. Ids have no index, so this reads every instance
    /// unless the instance was made along with its job.
    pub async fn instance_with_id(&mut self, id: i64) -> Result<Option<(String, u32)>> {
        let find = |jobs: &str| {
            format!(
                "SELECT name, number FROM instances CROSS JOIN jobs
                WHERE instances.id = $1 AND {jobs} AND jobs.id = job_id + 0 LIMIT 1"
            )
        };
        let likely_job = self.job_made_with_instance(id).await?;
        let mut row = self.query_one(&find("job_id = $2"), params![id, likely_job]).await?;
        if row.is_none() {
            row = self.query_one(&find("TRUE"), params![id]).await?;
        }
        row.map(|row| Ok((row.get("name")?, row.get("number")?))).transpose()
    }

    /// Finds by bisection the last job whose first instance has at most this id. Ids rise with job ids, but for those
    /// of instances that were made later than their jobs, so the answer is only a guess.
    async fn job_made_with_instance(&mut self, id: i64) -> Result<i64> {
        let first_from = "SELECT id FROM instances WHERE job_id >= $1 ORDER BY job_id, number LIMIT 1";
        let mut low = 0;
        let mut high = self.next_job_id().await?;
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            match self.query_one(first_from, params![middle]).await? {
                Some(row) if row.get::<i64>("id")? <= id => low = middle,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// Returns the instances in the order given, omitting unknown keys.
    pub async fn instance_listings(&mut self, keys: &[InstanceKey]) -> Result<Vec<InstanceListing>> {
        let find = format!(
            "SELECT {INSTANCE_COLUMNS}, {IS_DIFFERING} AS is_differing FROM given CROSS JOIN instances CROSS JOIN jobs
            LEFT JOIN versions ON versions.id = version_id
            WHERE job_id = given.job AND instances.number = given.number AND jobs.id = job_id"
        );
        let set = RowSet::of(keys).column("job", |key| key.job).column("number", |key| key.number);
        let rows = self.query_set(&find, set).await?;
        let mut listings = rows.iter().map(read_instance_listing).collect::<Result<Vec<_>>>()?;
        let places: HashMap<_, _> = keys.iter().zip(0_usize..).collect();
        listings.sort_by_cached_key(|listing| places[&listing.key]);
        Ok(listings)
    }

    /// Returns the instances of the next `max_jobs` published jobs that have any, after the job of `after`. One batch's
    /// jobs are in order of task number, and otherwise they are in order of id.
    pub async fn instances(
        &mut self,
        batch: Option<BatchId>,
        after: Option<&InstanceListing>,
        max_jobs: usize,
    ) -> Result<Vec<InstanceListing>> {
        let (order, in_batch, position) = match batch {
            Some(_) => ("task", "batch_id = $3", after.map_or(-1, |last| last.task.cast_signed())),
            None => ("jobs.id", "$3 IS NULL", after.map_or(-1, |last| last.key.job.0)),
        };
        let find = format!(
            "SELECT {INSTANCE_COLUMNS}, {IS_DIFFERING} AS is_differing FROM (
                SELECT id, name, batch_id, task, quorum FROM jobs WHERE {in_batch} AND {order} > $1
                    AND (SELECT state FROM submissions WHERE submissions.id = submission_id) = 'published'
                    AND (SELECT 1 FROM instances WHERE job_id = jobs.id LIMIT 1) IS NOT NULL
                ORDER BY {order} LIMIT $2
            ) AS jobs CROSS JOIN instances LEFT JOIN versions ON versions.id = version_id
            WHERE job_id = jobs.id + 0 ORDER BY {order}, instances.number"
        );
        let rows = self.query(&find, params![position, max_jobs, batch]).await?;
        rows.iter().map(read_instance_listing).collect()
    }

    /// Returns the keys of all instances that were sent to the host, in order.
    pub async fn instances_of_host(&mut self, host: HostId) -> Result<Vec<InstanceKey>> {
        let parts =
            INDEX_CONDITIONS.map(|part| format!("SELECT job_id, number FROM instances WHERE host_id = $1 AND {part}"));
        let rows = self.query(&parts.join(" UNION ALL "), params![host]).await?;
        let mut keys = rows.iter().map(Row::instance_key).collect::<Result<Vec<_>>>()?;
        keys.sort_unstable();
        Ok(keys)
    }
}

fn read_instance_listing(row: &Row) -> Result<InstanceListing> {
    Ok(InstanceListing {
        key: row.instance_key()?,
        id: row.get("id")?,
        job_name: row.get("name")?,
        batch: row.get("batch_id")?,
        task: row.get("task")?,
        state: row.get("state")?,
        is_differing: row.get("is_differing")?,
        host: row.optional("host_id")?,
        user: row.optional("user_id")?,
        version: row.optional("version")?,
        plan_class: row.optional("plan_class")?.unwrap_or_default(),
        resource: row.optional("resource")?,
        exit_status: row.optional("exit_status")?,
        elapsed_seconds: row.optional("elapsed_seconds")?,
        flops_estimate: row.optional("flops_estimate")?.unwrap_or(0.0),
        sent_at: row.optional("sent_at")?,
        returned_at: row.optional("returned_at")?,
        credit: row.get("credit")?,
    })
}
