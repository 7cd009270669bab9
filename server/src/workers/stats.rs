//! Decays the recent credit of idle accounts, and removes old records of deleted users and hosts.

use super::shift::Shift;
use anyhow::Result;
use muster_db::Payee;
use muster_project::operations::measure_speeds;
use std::time::Duration;

const DAY: Duration = Duration::from_secs(86_400);
const ERASURES_LISTED: Duration = Duration::from_secs(60 * 86_400);
/// Recent credit below this value is not decayed.
const LEAST_DECAYED: f64 = 0.1;
const ACCOUNTS_PER_STEP: usize = 1000;

#[derive(Clone)]
pub struct StatsOrders {
    pub payees: Vec<Payee>,
    /// Totals that changed more recently than this are left alone.
    pub least_age: Duration,
    /// Also measure the speed cap again.
    pub speeds: bool,
}

impl Default for StatsOrders {
    /// `serve` measures speeds by itself, with or without this worker.
    fn default() -> StatsOrders {
        StatsOrders { payees: Payee::ALL.into(), least_age: DAY, speeds: false }
    }
}

pub(super) async fn update(worker: &Shift) -> Result<()> {
    let project = &worker.project;
    let options = &worker.orders.stats;
    let now = muster_project::now();
    for &payee in &options.payees {
        let stale = (LEAST_DECAYED, now - options.least_age);
        let mut after = None;
        while !worker.stop.is_cancelled() {
            let accounts =
                project.database.read().await?.stale_accounts(payee, after, stale, ACCOUNTS_PER_STEP).await?;
            let Some(&last) = accounts.last() else { break };
            let mut session = project.database.write().await?;
            session.decay(&accounts, muster_project::now()).await?;
            worker.commit(session).await?;
            let overall =
                accounts.iter().filter(|account| payee == Payee::Version || account.is_over_all_apps()).count();
            worker.count(["hosts", "teams", "users", "versions"][payee as usize], overall);
            after = Some(last);
        }
    }
    let mut session = project.database.write().await?;
    session.forget_erasures(now - ERASURES_LISTED).await?;
    worker.commit(session).await?;
    if options.speeds && !worker.orders.dry_run { measure_speeds(project).await } else { Ok(()) }
}
