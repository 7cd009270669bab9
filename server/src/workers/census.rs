//! Keeps the stored census fresh. The servers share it, and one of them takes it at a time.

use muster_project::Project;
use muster_project::error::Result;
use std::time::{Duration, Instant};

/// The shortest time between two censuses. It is also how long the other servers leave a census to the one that began it.
const MIN_PAUSE: Duration = Duration::from_secs(60);
const MAX_PAUSE: Duration = Duration::from_secs(3600);
/// The pause after a census is this many times as long as the census took.
const PAUSE_FACTOR: u32 = 100;

pub(super) async fn take_if_due(project: &Project) -> Result<()> {
    let now = muster_project::now();
    let due = project.database.read().await?.census_due_at().await?;
    if now < due {
        return Ok(());
    }
    let mut session = project.database.write().await?;
    if !session.claim_census(due, now + MIN_PAUSE).await? {
        return Ok(());
    }
    session.commit().await?;
    let started = Instant::now();
    let census = project.database.take_census(now).await?;
    let next_due = muster_project::now() + (PAUSE_FACTOR * started.elapsed()).clamp(MIN_PAUSE, MAX_PAUSE);
    let mut session = project.database.write().await?;
    session.store_census(&census, next_due).await?;
    Ok(session.commit().await?)
}
