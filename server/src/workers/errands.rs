//! The loop of a worker, and its errands: work with scripts or files, which runs outside any transaction.

use super::breakdowns;
use super::shift::Shift;
use anyhow::Result;
use futures::FutureExt;
use muster_db::Error;
use muster_protocol::Time;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// How soon work is noticed that no bell announced: a deadline, or another process's doing.
const POLL: Duration = Duration::from_millis(500);
/// A worker that has just had work lets more gather, so that it does not add a commit to every scheduler round.
const GATHERING: Duration = Duration::from_millis(150);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// After this long, what a worker had in hand when it was killed is taken up by another.
pub(super) const LEASE: Duration = Duration::from_secs(20);
const RENEWAL: Duration = Duration::from_secs(5);
/// Work stops this long before its lease would end.
const LEASE_MARGIN: Duration = Duration::from_secs(2);
const OVERTAKEN_AFTER: Duration = Duration::from_secs(2);
const MOST_OVERTAKEN: usize = 8;
/// How long an errand may go on after a stop.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Found {
    Nothing,
    Some,
    /// As much as could be taken, so there may well be more.
    Plenty,
}

pub(super) trait Duty: Send {
    fn step(&mut self, shift: &Arc<Shift>, errands: &mut Errands) -> impl Future<Output = Result<Found>> + Send;
}

/// Each app, or variety of message, has its own share of them, so that one's slow script holds up no other.
#[derive(Default)]
pub(super) struct Errands {
    running: JoinSet<Result<()>>,
    /// The owner of each, and when it began.
    started: HashMap<task::Id, (String, Instant)>,
}

impl Errands {
    pub(super) fn are_over(&self) -> bool {
        self.running.is_empty()
    }

    pub(super) fn running_for(&self, owner: &str) -> usize {
        self.started.values().filter(|it| it.0 == owner).count()
    }

    /// How many more may start if `at_once` are to run. Those that take long are overtaken, since they may hang.
    pub(super) fn room_for(&self, owner: &str, at_once: usize) -> usize {
        let fresh = self.started.values().filter(|it| it.0 == owner && it.1.elapsed() < OVERTAKEN_AFTER).count();
        at_once.saturating_sub(fresh).min((at_once + MOST_OVERTAKEN).saturating_sub(self.running_for(owner)))
    }

    pub(super) fn start(&mut self, owner: &str, errand: impl Future<Output = Result<()>> + Send + 'static) {
        self.started.insert(self.running.spawn(errand).id(), (owner.into(), Instant::now()));
    }

    /// `None` if none is running.
    async fn next(&mut self) -> Option<Result<()>> {
        let finished = self.running.join_next_with_id().await?;
        let (id, outcome) = finished.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
        self.started.remove(&id);
        Some(outcome)
    }
}

/// Runs until its pass is over, or else until it is stopped.
pub(super) async fn run(shift: &Arc<Shift>, mut duty: impl Duty) -> Result<()> {
    let (mut errands, mut outcome) = (Errands::default(), Ok(()));
    while !shift.stop.is_cancelled() {
        let turn = async {
            while let Some(finished) = errands.next().now_or_never().flatten() {
                finished?;
            }
            let found = duty.step(shift, &mut errands).await?;
            rest(shift, &mut errands, found).await
        };
        match turn.await {
            Ok(true) if shift.is_one_pass() => {}
            Ok(true) => breakdowns::note_success(shift).await,
            Ok(false) => break,
            Err(why) if is_conflict(&why) => {}
            Err(why) if shift.is_one_pass() => {
                outcome = Err(why);
                break;
            }
            Err(why) => {
                // What an errand failed on is due again only when its lease ends.
                breakdowns::log_failure(shift, &why, LEASE).await;
                shift.stop.run_until_cancelled(sleep(PAUSE_AFTER_FAILURE)).await;
            }
        }
    }
    while let Some(finished) = errands.next().await {
        outcome = outcome.and(finished);
    }
    outcome
}

/// The transaction lost a race, and can simply be run again.
pub(super) fn is_conflict(why: &anyhow::Error) -> bool {
    matches!(why.downcast_ref(), Some(Error::Conflict(_)))
}

/// Waits until there may be more to do. False if there will not be.
async fn rest(shift: &Shift, errands: &mut Errands, found: Found) -> Result<bool> {
    match found {
        Found::Plenty => return Ok(true),
        Found::Some if shift.is_one_pass() => return Ok(true),
        Found::Nothing if shift.is_one_pass() && errands.are_over() => return Ok(false),
        Found::Some => sleep(GATHERING).await,
        Found::Nothing => {}
    }
    tokio::select! {
        Some(finished) = errands.next() => finished?,
        () = shift.bells.rung(shift.worker) => {}
        () = sleep(POLL) => {}
        () = shift.stop.cancelled() => {}
    }
    Ok(true)
}

/// Takes one subject that was due at `due`. Returns when the lease ends, unless another worker was quicker.
pub(super) async fn lease(shift: &Shift, subject: i64, due: Time) -> Result<Option<Time>> {
    let (mut session, until) = (shift.project.database.write().await?, crate::now() + LEASE);
    let moved = session.reschedule(shift.worker, &[(subject, due, until)]).await?;
    session.commit().await?;
    Ok((moved == 1).then_some(until))
}

/// Renews the lease on `subjects` for as long as `work` takes, and gives it back if the worker is stopped first.
/// If the lease cannot be renewed in time, `work` is dropped, which kills its scripts before another worker starts them.
/// With what `work` gives comes the time at which the lease then ends.
pub(super) async fn holding<T>(
    shift: &Shift,
    subjects: &[i64],
    mut until: Time,
    work: impl Future<Output = T>,
) -> Result<Option<(T, Time)>> {
    let move_to = async |from, to| {
        let mut session = shift.project.database.write().await?;
        session.reschedule(shift.worker, &subjects.iter().map(|&id| (id, from, to)).collect::<Vec<_>>()).await?;
        shift.commit(session).await
    };
    let over = shift.stop.cancelled().then(|()| sleep(GRACE));
    let ended = CancellationToken::new();
    let lease_end = AtomicI64::new(until.0);
    let lapsing = async {
        while Time(lease_end.load(Ordering::Relaxed)) > crate::now() + LEASE_MARGIN {
            sleep(POLL).await;
        }
        tracing::warn!(worker = shift.worker.name(), "stopping work whose lease could not be renewed");
    };
    let working = async {
        let _end = ended.drop_guard_ref();
        tokio::select! { biased; done = work => Some(done), () = over => None, () = lapsing => None }
    };
    let renewing = async {
        while ended.run_until_cancelled(sleep(RENEWAL)).await.is_some() {
            let later = crate::now() + LEASE;
            until = move_to(until, later).await.map_or(until, |()| later);
            lease_end.store(until.0, Ordering::Relaxed);
        }
    };
    let (done, ()) = tokio::join!(working, renewing);
    if done.is_none() {
        move_to(until, crate::now()).await?;
    }
    Ok(done.map(|done| (done, until)))
}
