//! Decays the recent credit of idle accounts, and removes old records of deleted users and hosts.

use super::context::WorkerContext;
use muster_db::CreditHolder;
use muster_project::error::Result;
use muster_project::operations::measure_speeds;
use std::time::Duration;

const DAY: Duration = Duration::from_secs(86_400);
const ERASURE_RETENTION: Duration = Duration::from_secs(60 * 86_400);
/// Recent credit below this value is not decayed.
const MIN_DECAYED_CREDIT: f64 = 0.1;
const ACCOUNTS_PER_STEP: usize = 1000;

#[derive(Clone)]
pub struct StatsOptions {
    /// Whose credit to decay.
    pub holders: Vec<CreditHolder>,
    /// Totals that changed more recently than this are left alone.
    pub min_age: Duration,
    /// Also measure the speed cap again.
    pub speeds: bool,
}

impl Default for StatsOptions {
    /// `serve` measures speeds by itself, with or without this worker.
    fn default() -> StatsOptions {
        StatsOptions { holders: CreditHolder::ALL.into(), min_age: DAY, speeds: false }
    }
}

pub(super) async fn update(worker: &WorkerContext) -> Result<()> {
    let project = &worker.project;
    let options = &worker.options.stats;
    let now = muster_project::now();
    for &holder in &options.holders {
        let stale = (MIN_DECAYED_CREDIT, now - options.min_age);
        let mut after = None;
        while !worker.stop.is_cancelled() {
            let accounts =
                project.database.read().await?.stale_accounts(holder, after, stale, ACCOUNTS_PER_STEP).await?;
            let Some(&last) = accounts.last() else { break };
            let mut session = project.database.write().await?;
            session.decay_recent_credit(&accounts, muster_project::now()).await?;
            worker.commit(session).await?;
            let overall =
                accounts.iter().filter(|account| holder == CreditHolder::Version || account.is_over_all_apps()).count();
            worker.count(["hosts", "teams", "users", "versions"][holder as usize], overall);
            after = Some(last);
        }
    }
    let mut session = project.database.write().await?;
    session.delete_old_erasures(now - ERASURE_RETENTION).await?;
    worker.commit(session).await?;
    if options.speeds && !worker.options.dry_run { measure_speeds(project).await } else { Ok(()) }
}
