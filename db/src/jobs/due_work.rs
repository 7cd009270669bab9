//! Finds the work that is due for each worker. A worker that continues outside the transaction moves the due time ahead
//! as a lease, so that no other worker takes the same work meanwhile.

use crate::driver::{Row, RowSet, Value, params};
use crate::{Result, Session, WorkerKind};
use muster_protocol::{AppId, BatchId, JobId, Time};
use std::ops::RangeInclusive;

/// Which of an app's jobs a worker takes.
#[derive(Clone, Debug, PartialEq)]
pub struct JobFilter {
    pub ids: RangeInclusive<i64>,
    /// A divisor and a remainder. The worker takes the jobs whose id leaves that remainder.
    pub modulus: (u32, u32),
    pub batch: Option<BatchId>,
    pub retired_only: bool,
}

impl JobFilter {
    /// Returns whether the job's id passes the filter. The batch conditions are not checked.
    pub fn matches(&self, job: i64) -> bool {
        let (divisor, remainder) = self.modulus;
        self.ids.contains(&job) && job % i64::from(divisor) == i64::from(remainder)
    }
}

impl Default for JobFilter {
    fn default() -> JobFilter {
        JobFilter { ids: 0..=i64::MAX, modulus: (1, 0), batch: None, retired_only: false }
    }
}

/// A range of due work, ordered by due time and then by id.
#[derive(Clone, Copy, Debug)]
pub struct DueRange {
    pub after: (Time, i64),
    pub until: Time,
    pub limit: usize,
}

impl DueRange {
    pub const START: (Time, i64) = (Time(i64::MIN), 0);
}

/// A `JobFilter` as an SQL condition. The `+ 0` makes the planner use the index of due times, not the range of ids.
const FILTER_CONDITION: &str = "jobs.app_id = $1 AND jobs.id + 0 BETWEEN $2 AND $3 AND jobs.id % $4 = $5
    AND ($6 IS NULL OR batch_id = $6) AND (NOT $7 OR (SELECT retired FROM batches WHERE batches.id = batch_id))";

fn filter_params(app: AppId, filter: &JobFilter) -> Vec<Value> {
    let JobFilter { ids, modulus: (divisor, remainder), batch, retired_only } = filter;
    params![app, *ids.start(), *ids.end(), *divisor, *remainder, *batch, *retired_only]
}

/// A change to when a job, an app's generator or a trickle is due.
#[derive(Clone, Copy)]
pub struct DueChange {
    pub subject: i64,
    pub from: Time,
    pub to: Time,
}

/// The parts of the SQL that finds a worker's due jobs.
struct JobSchedule {
    /// The tables, and the start of a `WHERE` clause.
    source: &'static str,
    /// The column of due times.
    time: &'static str,
    /// The job id column of the index on the due times.
    id: &'static str,
}

fn job_schedule(worker: WorkerKind) -> JobSchedule {
    match worker.schedule() {
        Some((_, time)) => JobSchedule { source: "jobs WHERE TRUE", time, id: "jobs.id" },
        None => JobSchedule {
            source: "instances CROSS JOIN jobs WHERE state = 'in_progress' AND jobs.id = job_id",
            time: "expires_at",
            id: "job_id",
        },
    }
}

impl Session {
    /// Returns due jobs without locking them. For the transitioner, a job appears once for each overdue instance.
    pub async fn due_jobs(
        &mut self,
        worker: WorkerKind,
        app: AppId,
        filter: &JobFilter,
        range: DueRange,
    ) -> Result<Vec<(Time, JobId)>> {
        let JobSchedule { source, time, id } = job_schedule(worker);
        let find = format!(
            "SELECT {time} AS due_at, {id} AS id FROM {source} AND {FILTER_CONDITION}
            AND {time} <= $8 AND ({time}, {id}) > ($9, $10) ORDER BY {time}, {id} LIMIT $11"
        );
        let mut values = filter_params(app, filter);
        let (after_time, after_id) = range.after;
        values.extend(params![range.until, after_time, after_id, range.limit]);
        self.query(&find, values).await?.iter().map(|row: &Row| Ok((row.get("due_at")?, row.get("id")?))).collect()
    }

    pub async fn count_due_jobs(
        &mut self,
        worker: WorkerKind,
        app: AppId,
        filter: &JobFilter,
        until: Time,
    ) -> Result<u64> {
        let JobSchedule { source, time, .. } = job_schedule(worker);
        let mut values = filter_params(app, filter);
        values.extend(params![until]);
        let count = format!("SELECT count(*) AS jobs FROM {source} AND {FILTER_CONDITION} AND {time} <= $8");
        self.query_row(&count, values).await?.get("jobs")
    }

    /// Changes due times, and returns how many changed. A row that no longer has the old time is skipped.
    pub async fn reschedule(&mut self, worker: WorkerKind, changes: &[DueChange]) -> Result<usize> {
        let Some((table, column)) = worker.schedule() else { return Ok(0) };
        let or_fail = self.dialect().or_fail();
        let update = format!(
            "UPDATE {or_fail} {table} SET {column} = given.later FROM given
            WHERE {table}.id = given.subject AND coalesce({column} = given.earlier, FALSE) RETURNING id"
        );
        let set = RowSet::of(changes)
            .column("subject", |change| change.subject)
            .column("earlier", |change| change.from)
            .column("later", |change| change.to);
        Ok(self.query_set(&update, set).await?.len())
    }

    /// When the app's generator may next be run.
    pub async fn generator_due_at(&mut self, app: AppId) -> Result<Time> {
        self.query_row("SELECT generate_at FROM apps WHERE id = $1", params![app]).await?.get("generate_at")
    }
}
