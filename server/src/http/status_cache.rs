//! Caches the counts that `server_status.php` shows, because counting reads every instance.

use muster_db::{Database, Result, SiteStatus};
use muster_model::App;
use muster_protocol::{AppId, Time};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

const DAY: Duration = Duration::from_secs(86_400);
/// Slow counts are cached for longer: for this factor times the time by which they exceeded `MIN_CACHED_COUNT_TIME`.
const CACHE_TIME_FACTOR: u32 = 20;
/// Counts that take less time than this are not cached.
const MIN_CACHED_COUNT_TIME: Duration = Duration::from_millis(50);

pub(super) struct Counts {
    pub(super) status: SiteStatus,
    pub(super) apps: BTreeMap<AppId, App>,
    pub(super) at: Time,
}

#[derive(Default)]
pub(crate) struct StatusCache {
    /// The latest counts and when they expire.
    cached: Mutex<Option<(Arc<Counts>, Instant)>>,
    refresh_lock: Mutex<()>,
}

impl StatusCache {
    /// Returns the counts. Expired counts are still returned, while a background task refreshes them.
    pub(super) async fn counts(self: &Arc<Self>, database: &Database) -> Result<Arc<Counts>> {
        let Some((counts, until)) = self.cached.lock().await.clone() else { return self.refresh(database).await };
        if until < Instant::now() && self.refresh_lock.try_lock().is_ok() {
            let cache = self.clone();
            let database = database.clone();
            tokio::spawn(async move {
                if let Err(error) = cache.refresh(&database).await {
                    tracing::warn!(%error, "cannot refresh the server status counts");
                }
            });
        }
        Ok(counts)
    }

    async fn refresh(&self, database: &Database) -> Result<Arc<Counts>> {
        let _guard = self.refresh_lock.lock().await;
        if let Some((counts, _)) = self.cached.lock().await.clone().filter(|&(_, until)| Instant::now() < until) {
            return Ok(counts);
        }
        let started = Instant::now();
        let at = muster_project::now();
        let mut session = database.snapshot().await?;
        let counts =
            Arc::new(Counts { status: session.site_status(at - DAY, at).await?, apps: session.apps().await?, at });
        let excess = started.elapsed().checked_sub(MIN_CACHED_COUNT_TIME);
        *self.cached.lock().await = excess.map(|excess| (counts.clone(), Instant::now() + CACHE_TIME_FACTOR * excess));
        Ok(counts)
    }
}
