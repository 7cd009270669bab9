//! Keeps the failure of a worker as a whole for `status`, until the worker next succeeds.

use super::shift::Shift;
use super::troubles::{self, Subject};
use crate::setback::Setback;
use muster_db::{Error, Result};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The id of no job, app or message.
const WHOLE_WORKER: i64 = 0;
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

/// The earliest time at which a shift's success takes a breakdown away.
pub(super) struct NextLook(Mutex<Instant>);

impl NextLook {
    pub(super) fn now() -> NextLook {
        NextLook(Instant::now().into())
    }

    fn time(&self) -> MutexGuard<'_, Instant> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn put_off(&self, by: Duration) {
        let mut time = self.time();
        *time = (*time).max(Instant::now() + by + BETWEEN_LOOKS);
    }
}

/// For a worker in `serve`. What else it achieves before it is back at what failed, `again_in` from now at the latest,
/// does not show that this is mended.
pub(super) async fn log_failure(shift: &Shift, why: &anyhow::Error, again_in: Duration) {
    tracing::error!("{} failed and will be tried again: {why:#}", shift.worker);
    shift.next_look.put_off(again_in);
    note_failure(shift, why).await;
}

pub(super) async fn note_failure(shift: &Shift, why: &anyhow::Error) {
    // The note would wait as long again for the database, and fail too.
    if !matches!(why.downcast_ref(), Some(Error::Unavailable(_))) {
        note(shift, Some(Setback::passing(why, why.root_cause()))).await;
    }
}

/// Cheap enough for every step, since it seldom asks the database.
pub(super) async fn note_success(shift: &Shift) {
    let is_time = Instant::now() >= *shift.next_look.time();
    if is_time {
        shift.next_look.put_off(Duration::ZERO);
        note(shift, None).await;
    }
}

async fn note(shift: &Shift, setback: Option<Setback>) {
    // A run with an export of its own says nothing of the project's.
    if shift.orders.dump == Default::default()
        && !shift.stop.is_cancelled()
        && let Err(why) = store(shift, setback).await
    {
        tracing::debug!("cannot note how {} fares: {why}", shift.worker);
    }
}

async fn store(shift: &Shift, setback: Option<Setback>) -> Result<()> {
    let database = &shift.project.database;
    if setback.is_none() && database.poll().await?.troubles_of(shift.worker, &[WHOLE_WORKER]).await?.is_empty() {
        return Ok(());
    }
    let (mut session, subject) =
        (database.write().await?, Subject { id: WHOLE_WORKER, name: String::new(), app: None });
    troubles::note(&mut session, shift.worker, vec![(subject, setback)], crate::now()).await?;
    shift.commit(session).await
}
