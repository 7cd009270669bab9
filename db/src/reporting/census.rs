//! Takes and stores the census: the figures of BOINC's status page that need every job, user and host to be read.

use crate::driver::{Json, Row, params};
use crate::{CreditHolder, Database, Result, Session};
use muster_protocol::{AppId, Time, UserId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const DAY: Duration = Duration::from_secs(86_400);
/// How many jobs, users or hosts one session reads. Short sessions hold up neither a checkpoint nor a shutdown.
const ROWS_PER_STEP: usize = 2000;

/// This type and those in it are stored as JSON, so their keys are part of the stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct Census {
    pub taken_at: Time,
    pub to_validate: u64,
    pub to_assimilate: u64,
    pub to_delete: u64,
    pub instances_to_delete: u64,
    pub users: CreditStats,
    pub hosts: CreditStats,
    pub apps: BTreeMap<AppId, RecentRuns>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CreditStats {
    pub with_recent_credit: u64,
    pub with_credit: u64,
    /// How many were created in the day before the census.
    pub new: u64,
    pub recent_credit: f64,
}

/// An app's valid instances that were returned in the day before the census.
#[derive(Serialize, Deserialize)]
pub struct RecentRuns {
    pub instances: u64,
    pub total_seconds: f64,
    pub min_seconds: f64,
    pub max_seconds: f64,
    pub users: u64,
}

/// The ids above `after`, up to and including `last`.
#[derive(Clone, Copy, Default)]
struct IdRange {
    after: i64,
    last: i64,
}

impl Database {
    /// Takes a census, which is slow on a large project. It lets other tasks run between its steps.
    pub async fn take_census(&self, now: Time) -> Result<Census> {
        let mut census = Census { taken_at: now, ..Census::default() };
        let mut app_users = BTreeSet::new();
        let mut range = IdRange::default();
        while let Some(mut session) = self.next_step("jobs", &mut range).await? {
            session.count_waiting_jobs(range, &mut census).await?;
            session.count_recent_runs(range, &mut census, &mut app_users).await?;
        }
        census.users = self.credit_stats(CreditHolder::User, now - DAY).await?;
        census.hosts = self.credit_stats(CreditHolder::Host, now - DAY).await?;
        Ok(census)
    }

    /// Moves `range` to the table's next rows, and returns a session to read them with. Returns `None` at the end.
    async fn next_step(&self, table: &str, range: &mut IdRange) -> Result<Option<Session>> {
        tokio::task::yield_now().await;
        let session = self.poll().await?;
        let find =
            format!("SELECT max(id) AS last FROM (SELECT id FROM {table} WHERE id > $1 ORDER BY id LIMIT $2) AS step");
        let row = session.query_row(&find, params![range.last, ROWS_PER_STEP]).await?;
        let Some(last) = row.optional("last")? else { return Ok(None) };
        *range = IdRange { after: range.last, last };
        Ok(Some(session))
    }

    async fn credit_stats(&self, holder: CreditHolder, since: Time) -> Result<CreditStats> {
        let table = format!("{}s", holder.name());
        let count = format!(
            "SELECT count(*) FILTER (WHERE recent > 1) AS with_recent, count(*) FILTER (WHERE total > 1) AS with_credit,
                coalesce(sum(recent), 0) AS recent,
                (SELECT count(*) FROM {table} WHERE id > $1 AND id <= $2 AND created_at > $3) AS new
            FROM credit WHERE holder_kind = $4 AND holder_id > $1 AND holder_id <= $2 AND for_app = 0"
        );
        let mut stats = CreditStats::default();
        let mut range = IdRange::default();
        while let Some(session) = self.next_step(&table, &mut range).await? {
            let row = session.query_row(&count, params![range.after, range.last, since, holder.name()]).await?;
            stats.with_recent_credit += row.get::<u64>("with_recent")?;
            stats.with_credit += row.get::<u64>("with_credit")?;
            stats.new += row.get::<u64>("new")?;
            stats.recent_credit += row.get::<f64>("recent")?;
        }
        Ok(stats)
    }
}

impl Session {
    async fn count_waiting_jobs(&mut self, range: IdRange, census: &mut Census) -> Result<()> {
        let count = "SELECT count(validate_at) AS to_validate, count(assimilate_at) AS to_assimilate,
                count(*) FILTER (WHERE delete_at <= $3) AS to_delete,
                CAST(coalesce(sum(CASE WHEN delete_at <= $3 THEN
                    (SELECT count(returned_at) FROM instances WHERE job_id = jobs.id) END), 0) AS BIGINT) AS instances
            FROM jobs WHERE id > $1 AND id <= $2";
        let row = self.query_row(count, params![range.after, range.last, census.taken_at]).await?;
        census.to_validate += row.get::<u64>("to_validate")?;
        census.to_assimilate += row.get::<u64>("to_assimilate")?;
        census.to_delete += row.get::<u64>("to_delete")?;
        census.instances_to_delete += row.get::<u64>("instances")?;
        Ok(())
    }

    /// Adds to the apps' recent runs. `app_users` holds the users who have been counted for each app.
    async fn count_recent_runs(
        &mut self,
        range: IdRange,
        census: &mut Census,
        app_users: &mut BTreeSet<(AppId, UserId)>,
    ) -> Result<()> {
        let sum = "SELECT (SELECT app_id FROM jobs WHERE jobs.id = job_id) AS app_id, user_id, count(*) AS instances,
                sum(elapsed_seconds) AS total, min(elapsed_seconds) AS least, max(elapsed_seconds) AS most
            FROM instances WHERE job_id > $1 AND job_id <= $2 AND state = 'valid' AND returned_at > $3 GROUP BY 1, 2";
        for row in self.query(sum, params![range.after, range.last, census.taken_at - DAY]).await? {
            let app = row.get("app_id")?;
            let runs = census.apps.entry(app).or_insert(RecentRuns::NONE);
            runs.add(&row)?;
            runs.users += u64::from(app_users.insert((app, row.get("user_id")?)));
        }
        Ok(())
    }

    /// Returns when a server should next take a census.
    pub async fn census_due_at(&mut self) -> Result<Time> {
        self.query_row("SELECT census_due_at FROM project WHERE id = 1", params![]).await?.get("census_due_at")
    }

    /// Keeps other servers from taking a census until `until`. Returns false if it is no longer due at `due`.
    pub async fn claim_census(&mut self, due: Time, until: Time) -> Result<bool> {
        let claim = "UPDATE project SET census_due_at = $2 WHERE id = 1 AND census_due_at = $1 RETURNING id";
        Ok(self.query_one(claim, params![due, until]).await?.is_some())
    }

    pub async fn store_census(&mut self, census: &Census, next_due: Time) -> Result<()> {
        let store = "UPDATE project SET census = $1, census_due_at = $2 WHERE id = 1";
        self.execute(store, params![Json(census), next_due]).await
    }

    pub(super) async fn stored_census(&mut self) -> Result<Option<Census>> {
        self.query_row("SELECT census FROM project WHERE id = 1", params![]).await?.json("census")
    }
}

impl RecentRuns {
    const NONE: RecentRuns =
        RecentRuns { instances: 0, total_seconds: 0.0, min_seconds: f64::MAX, max_seconds: 0.0, users: 0 };

    fn add(&mut self, row: &Row) -> Result<()> {
        self.instances += row.get::<u64>("instances")?;
        self.total_seconds += row.get::<f64>("total")?;
        self.min_seconds = self.min_seconds.min(row.get("least")?);
        self.max_seconds = self.max_seconds.max(row.get("most")?);
        Ok(())
    }
}
