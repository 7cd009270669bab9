//! The workers that `serve` runs now and then and not all the time, and how it runs each.

use super::shift::Shift;
use super::troubles::{self, Subject};
use super::{ArchiveOrders, Orders, PurgeOrders};
use crate::operations::measure_speeds;
use crate::setback::Setback;
use crate::{Project, export};
use anyhow::Result;
use muster_db::{Payee, Worker};
use std::sync::Arc;
use std::time::Duration;

pub(super) const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);
/// How soon a change to the dump's period is noticed.
const DUMP_POLL: Duration = Duration::from_secs(10);
const ERASURES_LISTED: Duration = Duration::from_secs(60 * 86_400);
/// Recent credit below this is left to stand.
const LEAST_DECAYED: f64 = 0.1;
const ACCOUNTS_PER_STEP: usize = 1000;

#[derive(Clone)]
pub struct StatsOrders {
    pub payees: Vec<Payee>,
    /// Totals that changed more recently are left alone.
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

pub(super) enum Plan {
    Wait(Duration),
    /// With a pause it is one pass, and that pause follows.
    Run(Box<Orders>, Option<Duration>),
}

pub(super) fn plan(project: &Project, worker: Worker) -> Plan {
    let upkeep = project.config().upkeep;
    match worker {
        Worker::Purge => {
            let archive = upkeep.archives.then_some(ArchiveOrders { gzip: true, daily: true, jobs_per_file: None });
            let orders =
                Orders { purge: PurgeOrders { least_age: upkeep.keep_finished, archive }, ..Orders::default() };
            Plan::Run(orders.into(), Some((upkeep.keep_finished / 24).clamp(Duration::from_secs(2), HOUR)))
        }
        Worker::UpdateStats => Plan::Run(Box::default(), Some(HOUR)),
        Worker::Dump => match export::age(project).and_then(|age| upkeep.dump_period.checked_sub(age)) {
            Some(left) => Plan::Wait(left.min(DUMP_POLL)),
            None => Plan::Run(Box::default(), Some(Duration::ZERO)),
        },
        _ => Plan::Run(Box::default(), None),
    }
}

/// Keeps a failure of the worker as a whole for `status`, until the worker next succeeds. A run with an export of its
/// own says nothing of the project's, and the workers that `serve` never ends would not take the note away.
pub(super) async fn noting_failure(shift: &Shift, work: impl Future<Output = Result<()>>) -> Result<()> {
    let outcome = work.await;
    let setback = outcome.as_ref().err().map(|why| Setback::passing(why, why.root_cause()));
    let is_noted = matches!(shift.worker, Worker::DeleteFiles | Worker::Purge | Worker::UpdateStats | Worker::Dump);
    if is_noted
        && shift.orders.dump == Default::default()
        && !shift.stop.is_cancelled()
        && let Err(why) = note(shift, setback).await
    {
        tracing::debug!("cannot note how {} ended: {why}", shift.worker);
    }
    outcome
}

async fn note(shift: &Shift, setback: Option<Setback>) -> muster_db::Result<()> {
    let (database, subject) = (&shift.project.database, Subject { id: 0, name: String::new(), app: None });
    if setback.is_none() && database.read().await?.troubles_of(shift.worker, &[subject.id]).await?.is_empty() {
        return Ok(());
    }
    let mut session = database.write().await?;
    troubles::note(&mut session, shift.worker, vec![(subject, setback)], crate::now()).await?;
    shift.commit(session).await
}

pub(super) async fn update_stats(shift: &Shift) -> Result<()> {
    let (project, orders, now) = (&shift.project, &shift.orders.stats, crate::now());
    for &payee in &orders.payees {
        let (stale, mut after) = ((LEAST_DECAYED, now - orders.least_age), None);
        while !shift.stop.is_cancelled() {
            let accounts =
                project.database.read().await?.stale_accounts(payee, after, stale, ACCOUNTS_PER_STEP).await?;
            let Some(&last) = accounts.last() else { break };
            let mut session = project.database.write().await?;
            session.decay(&accounts, crate::now()).await?;
            shift.commit(session).await?;
            let overall =
                accounts.iter().filter(|account| payee == Payee::Version || account.is_over_all_apps()).count();
            shift.count(["hosts", "teams", "users", "versions"][payee as usize], overall);
            after = Some(last);
        }
    }
    let mut session = project.database.write().await?;
    session.forget_erasures(now - ERASURES_LISTED).await?;
    shift.commit(session).await?;
    if orders.speeds && !shift.orders.dry_run { measure_speeds(project).await } else { Ok(()) }
}

/// On a thread of its own, since it compresses for as long as it runs.
pub(super) async fn dump(shift: &Arc<Shift>) -> Result<()> {
    let (shift, runtime) = (shift.clone(), tokio::runtime::Handle::current());
    tokio::task::spawn_blocking(move || {
        let Shift { project, orders, observer, stop, .. } = &*shift;
        let counts = runtime.block_on(export::dump(project, &orders.dump, orders.dry_run, &**observer, stop))?;
        counts.into_iter().for_each(|(thing, count)| shift.count(thing, count as usize));
        Ok(())
    })
    .await?
}
