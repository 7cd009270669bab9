//! Caches the scheduler's catalog between rounds, and reloads it when its revision changes.

use crate::driver::params;
use crate::jobs::queues::read_lane;
use crate::jobs::task_times::read_task_seconds;
use crate::session::counters::{APPS_REVISION, QUEUES_REVISION};
use crate::session::submission_info::{LIMITS_REVISION_COLUMN, SubmissionInfo};
use crate::{ActivityPeriod, Measure, Result, Session};
use muster_protocol::Time;
use muster_scheduler::{BatchPriorityInputs, Catalog, Queue, QueueRef, Queues, RecentActivity};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// The apps are reloaded after this long, because the versions' statistics change with every valid instance and have no
/// revision.
const MAX_STATISTICS_AGE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct CachedCatalog {
    catalog: Catalog,
    apps_revision: Option<i64>,
    apps_read_at: Time,
    queues_revision: Option<i64>,
}

/// The numbers that change whenever the apps or the open queues do.
#[derive(Clone, Copy)]
pub struct CatalogRevisions {
    apps: i64,
    queues: i64,
}

impl CachedCatalog {
    /// Brings the cache up to date. Call this before the session writes, or a rollback would leave the cache ahead of
    /// the database.
    pub async fn refresh(&mut self, session: &mut Session, revisions: CatalogRevisions, now: Time) -> Result<Catalog> {
        if self.apps_revision != Some(revisions.apps) || now.since(self.apps_read_at) > MAX_STATISTICS_AGE {
            self.catalog.apps = session.apps().await?.into();
            let platforms = session.platforms().await?;
            self.catalog.platforms = Arc::new(platforms.into_iter().map(|(name, _)| name).collect());
            let damaged = session.damaged_downloads().await?;
            self.catalog.damaged_files = Arc::new(damaged.into_iter().map(|file| file.sha256).collect());
            self.catalog.speeds = session.speeds().await?.into();
            self.catalog.activity = session.recent_activity(now).await?;
            self.apps_revision = Some(revisions.apps);
            self.apps_read_at = now;
        }
        if self.queues_revision != Some(revisions.queues) {
            let queues = session.open_queues().await?;
            self.catalog.openings = session.openings(&self.catalog, &queues, now).await?.into();
            self.catalog.queues = queues.into();
            self.catalog.has_share_limits = session.has_share_limits().await?;
            self.queues_revision = Some(revisions.queues);
        }
        Ok(self.catalog.clone())
    }

    /// Notes how long a round took, from which the scheduler judges the server's load.
    pub fn record_round(&mut self, length: Duration) {
        self.catalog.load.record_round(length);
    }
}

impl Session {
    pub async fn catalog_revisions(&self) -> Result<CatalogRevisions> {
        let find = "SELECT (SELECT value FROM counters WHERE name = $1) AS apps,
            (SELECT value FROM counters WHERE name = $2) AS queues";
        let row = self.query_row(find, params![APPS_REVISION, QUEUES_REVISION]).await?;
        Ok(CatalogRevisions { apps: row.get("apps")?, queues: row.get("queues")? })
    }

    /// Loads the catalog for a caller that keeps no cache.
    pub async fn catalog(&mut self) -> Result<Catalog> {
        let revisions = self.catalog_revisions().await?;
        CachedCatalog::default().refresh(self, revisions, Time(0)).await
    }

    async fn recent_activity(&mut self, now: Time) -> Result<RecentActivity> {
        let hosts =
            "SELECT amount FROM activity WHERE span = $1 AND start IN ($2, $3) AND measure = $4 AND subject = ''";
        let day = ActivityPeriod::Day;
        let days =
            self.query(hosts, params![day as i64, day.start(now, 0), day.start(now, 1), Measure::Hosts.name()]).await?;
        let counts = days.iter().map(|row| row.get("amount")).collect::<Result<Vec<u64>>>()?;
        Ok(RecentActivity { hosts: counts.into_iter().max().unwrap_or(0), last_work: self.last_work().await? })
    }

    async fn last_work(&mut self) -> Result<Time> {
        let find =
            "SELECT start FROM activity WHERE span = $1 AND measure || '' IN ($2, $3) ORDER BY start DESC LIMIT 1";
        // The counts of minutes are kept for only a few hours.
        for period in [ActivityPeriod::Minute, ActivityPeriod::Hour] {
            let values = params![period as i64, Measure::Sent.name(), Measure::Returned.name()];
            if let Some(row) = self.query_one(find, values).await? {
                return Ok(period.start(row.get("start")?, -1));
            }
        }
        Ok(Time(0))
    }

    /// Loads the open queues, oldest batch first.
    async fn open_queues(&mut self) -> Result<Queues> {
        let open = format!(
            "SELECT {LIMITS_REVISION_COLUMN}, queues.id, batch_id, submission_id, lane_again, lane_boost, lane_class, lane_version, lane_kind,
                task_micros, app_id, urgency, created_at, paused
            FROM queues LEFT JOIN batches ON batches.id = batch_id AND NOT cancelled
            WHERE open ORDER BY batch_id, queues.id");
        let mut queues = Vec::new();
        let mut priority_inputs = HashMap::new();
        let mut paused = Vec::new();
        let mut task_seconds = HashMap::new();
        let rows = self.query(&open, params![]).await?;
        self.note_limits_revision(rows.first())?;
        for row in rows {
            let Some(app) = row.optional("app_id")? else { continue };
            let id = QueueRef::Stored(row.get("id")?);
            let batch = row.get("batch_id")?;
            let submission = row.get("submission_id")?;
            let lane = read_lane(&row)?;
            let SubmissionInfo { jobs, cost, attributes, layout } = self.submission_info(submission).await?;
            let association = attributes.association();
            let urgency = row.get("urgency")?;
            let submitted_at = row.get("created_at")?;
            priority_inputs.insert(batch, BatchPriorityInputs { association, urgency, submitted_at });
            if row.get::<bool>("paused")? && paused.last() != Some(&batch) {
                paused.push(batch);
            }
            task_seconds.extend(read_task_seconds(&row)?.map(|seconds| (batch, seconds)));
            queues.push(Queue { id, batch, app, submission, jobs, cost, attributes, layout, lane });
        }
        Ok(Queues::new(queues, priority_inputs)
            .with_task_seconds(task_seconds)
            .with_pauses(self.pauses(&paused).await?))
    }
}
