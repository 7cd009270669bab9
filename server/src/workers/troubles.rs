//! Stores why a worker could not finish a subject, and schedules a retry or sets the subject aside.

use super::Orders;
use crate::Project;
use crate::setback::Setback;
use anyhow::Result;
use muster_db::{Session, Trouble, Worker};
use muster_protocol::{AppId, Time};
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const MOST_FAILURES: u32 = 6;
const PAGE: usize = 1000;

pub(super) struct Subject {
    pub(super) id: i64,
    pub(super) name: String,
    pub(super) app: Option<AppId>,
}

/// Stores a failure for each subject that had an error, and clears it for the others. Returns the stored failures.
pub(super) async fn note(
    session: &mut Session,
    worker: Worker,
    outcomes: Vec<(Subject, Option<Setback>)>,
    now: Time,
) -> muster_db::Result<Vec<Trouble>> {
    let earlier = session.troubles_of(worker, &outcomes.iter().map(|it| it.0.id).collect::<Vec<_>>()).await?;
    let trouble = |(Subject { id, name, app }, setback): (Subject, Option<Setback>)| {
        let Setback { cause, detail, counts } = setback?;
        let earlier = earlier.iter().find(|it| it.subject_id == id);
        let (attempts, failures, since) = earlier.map_or((0, 0, now), |it| (it.attempts, it.failures, it.since));
        let pause = FIRST_PAUSE.saturating_mul(3u32.saturating_pow(attempts)).min(LONGEST_PAUSE);
        let attempts = attempts.saturating_add(1);
        let failures = failures + u32::from(counts);
        let retry_at = if failures >= MOST_FAILURES { Time::NEVER } else { now + pause };
        Some(Trouble { worker, subject_id: id, subject: name, app, cause, detail, attempts, failures, since, retry_at })
    };
    let troubles: Vec<_> = outcomes.into_iter().filter_map(trouble).collect();
    session.replace_troubles(worker, &earlier.iter().map(|it| it.subject_id).collect::<Vec<_>>(), &troubles).await?;
    Ok(troubles)
}

/// Makes waiting retries due at once. Subjects that are set aside stay so.
pub(super) async fn hurry(project: &Project, worker: Worker, orders: &Orders) -> Result<()> {
    let waits = |trouble: &Trouble| trouble.retry_at != Time::NEVER && covers(orders, trouble);
    bring_forward(project, worker, waits, false).await.map(drop)
}

/// Clears the failures of the selected subjects, waiting or set aside, and makes them due. Calls `each` on every
/// failure first, and returns their number.
pub async fn retry(project: &Project, orders: &Orders, mut each: impl FnMut(&Trouble)) -> Result<u64> {
    let mut seen = 0;
    let mut count = 0;
    for worker in Worker::ALL {
        let chosen = |trouble: &Trouble| {
            let is_covered = covers(orders, trouble);
            if is_covered {
                each(trouble);
                seen += 1;
            }
            is_covered && !orders.dry_run
        };
        count += bring_forward(project, worker, chosen, true).await?;
    }
    Ok(if orders.dry_run { seen } else { count })
}

fn covers(orders: &Orders, trouble: &Trouble) -> bool {
    let is_job = matches!(trouble.worker, Worker::Validate | Worker::Assimilate | Worker::DeleteFiles);
    let admitted = orders.filter.admits(trouble.subject_id);
    orders.app.is_none_or(|app| trouble.app == Some(app))
        && if is_job { admitted } else { orders.filter == Default::default() }
}

async fn bring_forward(
    project: &Project,
    worker: Worker,
    mut chosen: impl FnMut(&Trouble) -> bool,
    forget: bool,
) -> Result<u64> {
    let mut after = -1;
    let mut count = 0;
    loop {
        let mut troubles = project.database.read().await?.troubles(worker, after, PAGE).await?;
        let Some(last) = troubles.last() else { return Ok(count) };
        after = last.subject_id;
        troubles.retain(&mut chosen);
        if troubles.is_empty() {
            continue;
        }
        let mut session = project.database.write().await?;
        let now = crate::now();
        // A leased subject's due time differs from its failure's `retry_at`, so it is not rescheduled.
        session
            .reschedule(worker, &troubles.iter().map(|it| (it.subject_id, it.retry_at, now)).collect::<Vec<_>>())
            .await?;
        if forget {
            session.forget_troubles(&troubles).await?;
        }
        session.commit().await?;
        count += troubles.len() as u64;
    }
}
