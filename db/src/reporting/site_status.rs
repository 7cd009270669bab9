//! Computes the counts of BOINC's status page. This reads every instance, so the caller should cache the result.

use crate::driver::{Row, params};
use crate::{Result, Session};
use muster_protocol::{AppId, Time};
use std::collections::BTreeMap;

pub struct SiteStatus {
    pub to_validate: u64,
    pub to_assimilate: u64,
    pub to_delete: u64,
    pub instances_to_delete: u64,
    /// The earliest deadline of an instance that is in progress.
    pub next_expiry: Option<Time>,
    pub users: CreditStats,
    pub hosts: CreditStats,
    pub apps: BTreeMap<AppId, AppActivity>,
}

pub struct CreditStats {
    pub with_recent_credit: u64,
    pub with_credit: u64,
    pub new: u64,
    pub recent_credit: f64,
}

#[derive(Default)]
pub struct AppActivity {
    pub unsent: u64,
    pub in_progress: u64,
    /// The run times of the app's recent valid instances.
    pub run_times: Option<RunTimes>,
    pub users: u64,
}

/// Run times in seconds.
#[derive(Clone, Copy)]
pub struct RunTimes {
    pub mean: f64,
    pub min: f64,
    pub max: f64,
}

impl Session {
    /// Computes the status. New users and hosts, and recent instances, are those after `since`.
    pub async fn site_status(&mut self, since: Time, now: Time) -> Result<SiteStatus> {
        let count = "SELECT (SELECT count(*) FROM jobs WHERE validate_at IS NOT NULL) AS to_validate,
            (SELECT count(*) FROM jobs WHERE assimilate_at IS NOT NULL) AS to_assimilate,
            (SELECT count(*) FROM jobs WHERE delete_at <= $1) AS to_delete,
            (SELECT count(*) FROM jobs CROSS JOIN instances WHERE delete_at <= $1 AND job_id = jobs.id
                AND returned_at IS NOT NULL) AS instances_to_delete,
            (SELECT min(expires_at) FROM instances WHERE state = 'in_progress') AS next_expiry";
        let row = self.query_row(count, params![now]).await?;
        Ok(SiteStatus {
            to_validate: row.get("to_validate")?,
            to_assimilate: row.get("to_assimilate")?,
            to_delete: row.get("to_delete")?,
            instances_to_delete: row.get("instances_to_delete")?,
            next_expiry: row.optional("next_expiry")?,
            users: self.credit_stats("user", since).await?,
            hosts: self.credit_stats("host", since).await?,
            apps: self.app_activity(since).await?,
        })
    }

    async fn credit_stats(&mut self, kind: &str, since: Time) -> Result<CreditStats> {
        let count = format!(
            "SELECT count(*) FILTER (WHERE recent > 1) AS with_recent, count(*) FILTER (WHERE total > 1) AS with_credit,
                coalesce(sum(recent), 0) AS recent, (SELECT count(*) FROM {kind}s WHERE created_at > $1) AS new
            FROM credit WHERE holder_kind = '{kind}' AND for_app = 0"
        );
        let row = self.query_row(&count, params![since]).await?;
        let with_recent_credit = row.get("with_recent")?;
        let with_credit = row.get("with_credit")?;
        Ok(CreditStats { with_recent_credit, with_credit, new: row.get("new")?, recent_credit: row.get("recent")? })
    }

    async fn app_activity(&mut self, since: Time) -> Result<BTreeMap<AppId, AppActivity>> {
        let recent = "FILTER (WHERE instances.state = 'valid' AND returned_at > $1)";
        let count = format!(
            "SELECT app_id, count(*) FILTER (WHERE instances.state = 'unsent') AS unsent,
                count(*) FILTER (WHERE instances.state = 'in_progress') AS in_progress,
                avg(elapsed_seconds) {recent} AS mean, min(elapsed_seconds) {recent} AS least,
                max(elapsed_seconds) {recent} AS most, count(DISTINCT user_id) {recent} AS users
            FROM jobs CROSS JOIN submissions CROSS JOIN instances
            WHERE submissions.id = submission_id AND submissions.state = 'published' AND job_id = jobs.id GROUP BY app_id"
        );
        let activity = |row: &Row| {
            let mean = row.optional("mean")?;
            let min = row.optional("least")?;
            let max = row.optional("most")?;
            let run_times = mean.zip(min).zip(max).map(|((mean, min), max)| RunTimes { mean, min, max });
            let unsent = row.get("unsent")?;
            let in_progress = row.get("in_progress")?;
            let users = row.get("users")?;
            Ok((row.get("app_id")?, AppActivity { unsent, in_progress, run_times, users }))
        };
        self.query(&count, params![since]).await?.iter().map(activity).collect()
    }
}
