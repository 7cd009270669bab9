//! Reads the running totals of jobs, instances, users, hosts and credit for the whole project, an app or a batch.

use crate::driver::{Row, params};
use crate::{Result, Session};
use muster_protocol::{AppId, BatchId};
use std::collections::BTreeMap;

// The project's totals as SQL expressions, which the audit compares with the rows.
pub(super) const TOTAL_USERS: &str =
    "coalesce((SELECT amount FROM activity WHERE span = 0 AND start = 0 AND measure = 'users' AND subject = ''), 0)";
pub(super) const TOTAL_HOSTS: &str =
    "coalesce((SELECT amount FROM activity WHERE span = 0 AND start = 0 AND measure = 'hosts' AND subject = ''), 0)";
pub(super) const TOTAL_CREDIT: &str = "((SELECT imported_credit FROM project WHERE id = 1)
    + (SELECT coalesce(sum(total), 0) FROM credit WHERE holder_kind = 'version'))";

/// The numbers of jobs by outcome, the numbers of users and hosts, and the total credit of all users.
pub struct ProjectTotals {
    pub jobs: u64,
    pub validated: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub assimilated: u64,
    pub purged: u64,
    pub users: u64,
    pub hosts: u64,
    pub credit: f64,
}

/// The numbers of unsent and in-progress instances.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub unsent: i64,
    pub in_progress: i64,
}

impl Backlog {
    pub fn of_all(apps: &BTreeMap<AppId, Backlog>) -> Backlog {
        let sum = |count: fn(&Backlog) -> i64| apps.values().map(count).sum();
        Backlog { unsent: sum(|it| it.unsent), in_progress: sum(|it| it.in_progress) }
    }
}

/// The numbers of instances that are not purged, by what became of them.
pub struct InstanceTotals {
    pub unsent: u64,
    pub in_progress: u64,
    pub pending: u64,
    /// Results that differ from their job's other results, even while they wait for a further one.
    pub disagreed: u64,
    pub valid: u64,
    pub invalid: u64,
    pub unverified: u64,
    pub error: u64,
    pub no_reply: u64,
}

pub struct JobsWaiting {
    pub to_validate: u64,
    pub to_assimilate: u64,
}

impl Session {
    pub async fn backlogs(&mut self) -> Result<BTreeMap<AppId, Backlog>> {
        let sum =
            "SELECT app_id, CAST(sum(unsent) AS BIGINT) AS unsent, CAST(sum(in_progress) AS BIGINT) AS in_progress
            FROM batches WHERE unsent + in_progress > 0 GROUP BY app_id";
        let read = |row: &Row| {
            Ok((row.get("app_id")?, Backlog { unsent: row.get("unsent")?, in_progress: row.get("in_progress")? }))
        };
        self.query(sum, params![]).await?.iter().map(read).collect()
    }

    /// Returns how many jobs wait for validation and for assimilation. Each count stops at `limit`.
    pub async fn jobs_waiting(&mut self, limit: u64) -> Result<JobsWaiting> {
        let [validate, assimilate] = ["validate_at", "assimilate_at"].map(|due| {
            format!("(SELECT count(*) FROM (SELECT 1 FROM jobs WHERE {due} IS NOT NULL ORDER BY app_id, {due} LIMIT $1) AS due)")
        });
        let count = format!("SELECT {validate} AS to_validate, {assimilate} AS to_assimilate");
        let row = self.query_row(&count, params![limit]).await?;
        Ok(JobsWaiting { to_validate: row.get("to_validate")?, to_assimilate: row.get("to_assimilate")? })
    }

    /// Returns the project's totals. Only the job counts are restricted by `app`.
    pub async fn project_totals(&mut self, app: Option<AppId>) -> Result<ProjectTotals> {
        let count = format!(
            "SELECT CAST(coalesce(sum(tasks), 0) AS BIGINT) AS jobs,
                CAST(coalesce(sum(validated), 0) AS BIGINT) AS validated,
                CAST(coalesce(sum(failed), 0) AS BIGINT) AS failed,
                CAST(coalesce(sum(cancelled_tasks), 0) AS BIGINT) AS cancelled,
                CAST(coalesce(sum(assimilated), 0) AS BIGINT) AS assimilated,
                CAST(coalesce(sum(purged), 0) AS BIGINT) AS purged,
                {TOTAL_USERS} AS users, {TOTAL_HOSTS} AS hosts, {TOTAL_CREDIT} AS credit
            FROM batches WHERE $1 IS NULL OR app_id = $1"
        );
        let row = self.query_row(&count, params![app]).await?;
        Ok(ProjectTotals {
            jobs: row.get("jobs")?,
            validated: row.get("validated")?,
            failed: row.get("failed")?,
            cancelled: row.get("cancelled")?,
            assimilated: row.get("assimilated")?,
            purged: row.get("purged")?,
            users: row.get("users")?,
            hosts: row.get("hosts")?,
            credit: row.get("credit")?,
        })
    }

    /// Returns the `jobs` count of [`Session::project_totals`].
    pub async fn count_submitted(&mut self, app: AppId) -> Result<u64> {
        let count = "SELECT CAST(coalesce(sum(tasks), 0) AS BIGINT) AS tasks FROM batches WHERE app_id = $1";
        self.query_row(count, params![app]).await?.get("tasks")
    }

    /// Counts the app's unsent instances up to `limit`, so that a long queue costs no more than a short one. A queue
    /// entry counts only if its job still belongs in that queue, which is when their `lane_` columns are equal.
    pub async fn count_unsent(&mut self, app: AppId, limit: u32) -> Result<u32> {
        let count = "SELECT count(*) AS unsent FROM (
                SELECT 1 FROM queues CROSS JOIN queue_entries CROSS JOIN jobs CROSS JOIN instances
                WHERE open AND (SELECT app_id FROM batches WHERE batches.id = queues.batch_id AND NOT cancelled) = $1
                    AND queue_id = queues.id AND jobs.id = queue_entries.job_id
                    AND (jobs.lane_again, jobs.lane_boost, jobs.lane_class, jobs.lane_version, jobs.lane_kind)
                        = (queues.lane_again, queues.lane_boost, queues.lane_class, queues.lane_version, queues.lane_kind)
                    AND instances.job_id = jobs.id AND state = 'unsent' LIMIT $2
            ) AS waiting";
        self.query_row(count, params![app, limit]).await?.get("unsent")
    }

    /// Returns the totals of one batch, or else of one app's batches or of all.
    pub async fn count_instances(&mut self, app: Option<AppId>, batch: Option<BatchId>) -> Result<InstanceTotals> {
        const COLUMNS: [&str; 9] = [
            "unsent",
            "in_progress",
            "pending_instances",
            "disagreed_instances",
            "valid_instances",
            "invalid_instances",
            "unverified_instances",
            "error_instances",
            "no_reply_instances",
        ];
        let sums = COLUMNS.map(|column| format!("CAST(coalesce(sum({column}), 0) AS BIGINT) AS {column}")).join(", ");
        let (condition, values) = match batch {
            Some(batch) => ("id = $1", params![batch]),
            None => ("$1 IS NULL OR app_id = $1", params![app]),
        };
        let row = self.query_row(&format!("SELECT {sums} FROM batches WHERE {condition}"), values).await?;
        Ok(InstanceTotals {
            unsent: row.get("unsent")?,
            in_progress: row.get("in_progress")?,
            pending: row.get("pending_instances")?,
            disagreed: row.get("disagreed_instances")?,
            valid: row.get("valid_instances")?,
            invalid: row.get("invalid_instances")?,
            unverified: row.get("unverified_instances")?,
            error: row.get("error_instances")?,
            no_reply: row.get("no_reply_instances")?,
        })
    }

    /// Sets the total of hosts, some of which never called, and records how much of the users' credit belongs to no
    /// version. An import must end with this.
    pub async fn record_imported_totals(&mut self) -> Result<()> {
        let count = "INSERT INTO activity (span, start, measure, subject, amount)
            VALUES (0, 0, 'hosts', '', (SELECT count(*) FROM hosts WHERE id >= 0))
            ON CONFLICT (span, start, measure, subject) DO UPDATE SET amount = excluded.amount";
        self.execute(count, params![]).await?;
        let record = "UPDATE project SET imported_credit =
            (SELECT coalesce(sum(total), 0) FROM credit WHERE holder_kind = 'user' AND for_app = 0)
            - (SELECT coalesce(sum(total), 0) FROM credit WHERE holder_kind = 'version') WHERE id = 1";
        self.execute(record, params![]).await
    }
}
