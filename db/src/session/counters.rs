//! Named counters, which allocate ids, serve as locks, and tell servers that their catalog is out of date.

use crate::driver::params;
use crate::{Result, Session};

pub(crate) const APPS_REVISION: &str = "apps_revision";
pub(crate) const QUEUES_REVISION: &str = "queues_revision";
const LIMITS_REVISION: &str = "limits_revision";
const EXPORT_REVISION: &str = "export_revision";

impl Session {
    /// Takes `count` consecutive numbers from a counter and returns the first. The counter stays locked.
    pub(crate) async fn reserve(&mut self, counter: &str, count: u64) -> Result<i64> {
        let advance = "UPDATE counters SET value = value + $2 WHERE name = $1 RETURNING value - $2 + 1 AS first";
        self.query_row(advance, params![counter, count]).await?.get("first")
    }

    /// Uses the counter as a mutex: waits for transactions that hold it, and blocks others until this one ends.
    pub(crate) async fn lock_counter(&mut self, counter: &str) -> Result<()> {
        self.reserve(counter, 0).await.map(drop)
    }

    /// Makes every server read the apps, platforms and speeds again.
    pub async fn bump_apps_revision(&mut self) -> Result<()> {
        self.reserve(APPS_REVISION, 1).await.map(drop)
    }

    /// Makes every server read the open queues again.
    pub(crate) async fn bump_queues_revision(&mut self) -> Result<()> {
        self.reserve(QUEUES_REVISION, 1).await.map(drop)
    }

    /// Makes every server read the submissions' limits and layouts again. The session must load no job afterwards, or a
    /// rollback would leave this process's cache ahead of the database.
    pub async fn bump_limits_revision(&mut self) -> Result<()> {
        self.bump_queues_revision().await?;
        self.reserve(LIMITS_REVISION, 1).await.map(drop)
    }

    /// Returns a number that changes whenever an app or a version is added or changed.
    pub async fn apps_revision(&mut self) -> Result<i64> {
        self.counter(APPS_REVISION).await
    }

    /// Makes every server write the statistics export again soon.
    pub async fn bump_export_revision(&mut self) -> Result<()> {
        self.reserve(EXPORT_REVISION, 1).await.map(drop)
    }

    pub async fn export_revision(&mut self) -> Result<i64> {
        self.counter(EXPORT_REVISION).await
    }

    pub async fn next_job_id(&mut self) -> Result<i64> {
        Ok(self.counter("jobs").await? + 1)
    }

    async fn counter(&mut self, name: &str) -> Result<i64> {
        self.query_row("SELECT value FROM counters WHERE name = $1", params![name]).await?.get("value")
    }
}
