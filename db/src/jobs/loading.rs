//! Locks and loads jobs with their instances. A job's lock covers its instances and outputs.

use super::queues::read_lane;
use crate::driver::{Row, RowSet, params};
use crate::session::submission_info::{LIMITS_REVISION_COLUMN, SubmissionInfo};
use crate::{Result, Session};
use muster_protocol::boinc_properties::ExactCost;
use muster_protocol::files::JobPayload;
use muster_protocol::{BatchId, JobId};
use muster_validator::{
    Assignment, Cost, Effects, Failures, Instance, InstanceLimits, Job, JobProgress, Membership, RetentionState,
    Returned, Times,
};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub(super) const COLUMNS: &str = "jobs.id, jobs.name, app_id, batch_id, submission_id, quorum, max_errors, max_successes,
    max_instances, replicas, lane_again, lane_boost, lane_class, lane_version, lane_kind, first_instance, canonical, failures,
    validate_at, assimilate_at, assimilated, fetched_at, outputs_released, inputs_released, cleared_at, delete_at, waits,
    particulars";

impl Session {
    /// Locks and loads jobs by name, omitting unknown names. No name may be given twice.
    pub async fn lock_jobs_named(&mut self, names: &[&str]) -> Result<Vec<Job>> {
        let select = format!(
            "SELECT {COLUMNS}, {LIMITS_REVISION_COLUMN} FROM given CROSS JOIN jobs WHERE jobs.name = given.name"
        );
        let find = self.dialect().lock_in_order(select, "jobs", "jobs.id");
        let rows = self.query_set(&find, RowSet::of(names).column("name", |name| *name)).await?;
        self.complete_jobs(rows).await
    }

    /// Locks and loads jobs, skipping those that another transaction has locked.
    pub async fn lock_or_skip_jobs(&mut self, ids: &[JobId]) -> Result<Vec<Job>> {
        let select =
            format!("SELECT {COLUMNS}, {LIMITS_REVISION_COLUMN} FROM given CROSS JOIN jobs WHERE jobs.id = given.id");
        let find = self.dialect().lock_or_skip(select, "jobs");
        let rows = self.query_set(&find, RowSet::of_ids(ids)).await?;
        self.complete_jobs(rows).await
    }

    /// Locks and loads jobs, omitting purged ones.
    pub async fn lock_jobs(&mut self, ids: &[JobId]) -> Result<Vec<Job>> {
        let select =
            format!("SELECT {COLUMNS}, {LIMITS_REVISION_COLUMN} FROM given CROSS JOIN jobs WHERE jobs.id = given.id");
        let find = self.dialect().lock_in_order(select, "jobs", "jobs.id");
        let rows = self.query_set(&find, RowSet::of_ids(ids)).await?;
        self.complete_jobs(rows).await
    }

    pub async fn purged_among(&self, ids: &[JobId]) -> Result<HashSet<JobId>> {
        let find = "SELECT id FROM given WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = given.id)";
        self.query_set(find, RowSet::of_ids(ids)).await?.iter().map(|row| row.get("id")).collect()
    }

    /// Locks and loads the published jobs of a batch whose task numbers lie in `tasks`.
    pub async fn lock_jobs_by_task(&mut self, batch: BatchId, tasks: std::ops::Range<u64>) -> Result<Vec<Job>> {
        let select = format!(
            "SELECT {COLUMNS}, {LIMITS_REVISION_COLUMN} FROM jobs WHERE batch_id = $1 AND task >= $2 AND task < $3
            AND (SELECT state FROM submissions WHERE submissions.id = submission_id) = 'published'
            ORDER BY task"
        );
        let find = self.dialect().lock(select, "jobs");
        let rows = self.query(&find, params![batch, tasks.start, tasks.end]).await?;
        self.complete_jobs(rows).await
    }

    async fn complete_jobs(&mut self, rows: Vec<Row>) -> Result<Vec<Job>> {
        let jobs = self.read_jobs(rows).await?;
        jobs.iter().for_each(|job| self.loaded.remember(job));
        Ok(jobs)
    }

    /// Builds jobs from their locked rows. Instances are read by a separate statement, which starts after the locks are
    /// held and so sees everything that the previous lock holders wrote.
    pub(super) async fn read_jobs(&self, rows: Vec<Row>) -> Result<Vec<Job>> {
        self.note_limits_revision(rows.first())?;
        let mut jobs = Vec::with_capacity(rows.len());
        for row in rows {
            let info = self.submission_info(row.get("submission_id")?).await?;
            jobs.push(read_job(&row, info)?);
        }
        let find =
            "SELECT job_id, number, state, host_id, user_id, version_id, resource, cores, devices, speedup, memory,
            expected_seconds, upload_token, group_place, group_size, group_disk, group_time_limit,
            sent_at, expires_at, flops_estimate, claimed_flops, core_cap, returned_at, client_state, exit_status,
            elapsed_seconds, cpu_seconds, measured_seconds, measured_cpu_seconds, peak_memory, credit
            FROM given CROSS JOIN instances WHERE job_id = given.id";
        let index_by_id: HashMap<_, _> = jobs.iter().enumerate().map(|(index, job)| (job.id, index)).collect();
        let ids = Vec::from_iter(jobs.iter().map(|job| job.id));
        self.for_each_row_of_set(find, RowSet::of_ids(&ids), |row| {
            if let Some(&index) = index_by_id.get(&row.get("job_id")?) {
                jobs[index].instances.push(read_instance(&row)?);
            }
            Ok(())
        })
        .await?;
        for job in &mut jobs {
            job.instances.sort_unstable_by_key(|instance| instance.number);
        }
        Ok(jobs)
    }
}

/// Returns the cost of a job, given that of its submission.
pub(super) fn cost_of_job(shared: Cost, payload: &JobPayload) -> Cost {
    let Some(ExactCost { fpops_estimate, fpops_bound, disk, credit }) = payload.cost else { return shared };
    Cost { fpops_estimate, fpops_bound, disk, credit, ..shared }
}

fn read_job(row: &Row, SubmissionInfo { cost, attributes, layout, .. }: SubmissionInfo) -> Result<Job> {
    let payload: Arc<JobPayload> = row.json("particulars")?;
    Ok(Job {
        id: row.get("id")?,
        name: row.get("name")?,
        app: row.get("app_id")?,
        batch: row.get("batch_id")?,
        submission: row.get("submission_id")?,
        cost: cost_of_job(cost, &payload),
        attributes,
        limits: InstanceLimits {
            max_errors: row.get("max_errors")?,
            max_successes: row.get("max_successes")?,
            max_instances: row.get("max_instances")?,
        },
        layout,
        payload,
        progress: JobProgress {
            quorum: row.get("quorum")?,
            replicas: row.get("replicas")?,
            lane: read_lane(row)?,
            first_instance: row.get("first_instance")?,
            canonical: row.optional("canonical")?,
            failures: Failures(row.get("failures")?),
            validate_at: row.optional("validate_at")?,
            assimilate_at: row.optional("assimilate_at")?,
            assimilated: row.get("assimilated")?,
            wait: row.optional("waits")?,
        },
        retention: RetentionState {
            fetched_at: row.optional("fetched_at")?,
            outputs_released: row.get("outputs_released")?,
            inputs_released: row.get("inputs_released")?,
            cleared_at: row.optional("cleared_at")?,
            delete_at: row.optional("delete_at")?,
        },
        instances: Vec::new(),
        effects: Effects::default(),
    })
}

fn read_instance(row: &Row) -> Result<Instance> {
    let assignment = |sent_at| -> Result<_> {
        Ok(Assignment {
            host: row.get("host_id")?,
            user: row.get("user_id")?,
            version: row.optional("version_id")?,
            resource: row.get("resource")?,
            cores: row.get("cores")?,
            devices: row.get("devices")?,
            speedup: row.get("speedup")?,
            memory: row.get("memory")?,
            expected_seconds: row.get("expected_seconds")?,
            upload_token: row.get("upload_token")?,
            sent_at,
            expires_at: row.get("expires_at")?,
            flops_estimate: row.get("flops_estimate")?,
            claimed_flops: row.get("claimed_flops")?,
            core_cap: row.get("core_cap")?,
            group: match row.optional("group_place")? {
                Some(place) => Some(Membership {
                    place,
                    size: row.get("group_size")?,
                    disk: row.get("group_disk")?,
                    time_limit: row.optional("group_time_limit")?,
                }),
                None => None,
            },
        })
    };
    Ok(Instance {
        number: row.get("number")?,
        state: row.get("state")?,
        assignment: row.optional("sent_at")?.map(assignment).transpose()?,
        returned: read_returned(row)?,
        credit: row.get("credit")?,
    })
}

pub(super) fn read_returned(row: &Row) -> Result<Option<Returned>> {
    let Some(at) = row.optional("returned_at")? else { return Ok(None) };
    let measured = row.optional("measured_seconds")?.zip(row.optional("measured_cpu_seconds")?);
    Ok(Some(Returned {
        at,
        client_state: row.get("client_state")?,
        exit_status: row.get("exit_status")?,
        elapsed_seconds: row.get("elapsed_seconds")?,
        cpu_seconds: row.get("cpu_seconds")?,
        measured: measured.map(|(elapsed_seconds, cpu_seconds)| Times { elapsed_seconds, cpu_seconds }),
        peak_memory: row.optional("peak_memory")?,
    }))
}
