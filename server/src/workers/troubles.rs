//! Stores why a worker could not finish a subject, and schedules a retry or sets the subject aside.

use super::Orders;
use anyhow::Result;
use muster_db::{Session, Trouble, Worker};
use muster_project::Project;
use muster_project::scripts::setback::Setback;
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
    let earlier =
        session.troubles_of(worker, &outcomes.iter().map(|(subject, _)| subject.id).collect::<Vec<_>>()).await?;
    let to_failure = |(Subject { id, name, app }, error): (Subject, Option<Setback>)| {
        let Setback { cause, detail, counts } = error?;
        let earlier = earlier.iter().find(|failure| failure.subject_id == id);
        let (attempts, failures, since) =
            earlier.map_or((0, 0, now), |failure| (failure.attempts, failure.failures, failure.since));
        let pause = FIRST_PAUSE.saturating_mul(3u32.saturating_pow(attempts)).min(LONGEST_PAUSE);
        let attempts = attempts.saturating_add(1);
        let failures = failures + u32::from(counts);
        let retry_at = if failures >= MOST_FAILURES { Time::NEVER } else { now + pause };
        Some(Trouble { worker, subject_id: id, subject: name, app, cause, detail, attempts, failures, since, retry_at })
    };
    let stored_failures: Vec<_> = outcomes.into_iter().filter_map(to_failure).collect();
    session
        .replace_troubles(
            worker,
            &earlier.iter().map(|failure| failure.subject_id).collect::<Vec<_>>(),
            &stored_failures,
        )
        .await?;
    Ok(stored_failures)
}

/// Makes waiting retries due at once. Subjects that are set aside stay so.
pub(super) async fn hurry(project: &Project, worker: Worker, options: &Orders) -> Result<()> {
    let waits = |failure: &Trouble| failure.retry_at != Time::NEVER && covers(options, failure);
    bring_forward(project, worker, waits, false).await.map(drop)
}

/// Clears the failures of the selected subjects, waiting or set aside, and makes them due. Calls `each` on every
/// failure first, and returns their number.
pub async fn retry(project: &Project, options: &Orders, mut each: impl FnMut(&Trouble)) -> Result<u64> {
    let mut seen = 0;
    let mut count = 0;
    for worker in Worker::ALL {
        let chosen = |failure: &Trouble| {
            let is_covered = covers(options, failure);
            if is_covered {
                each(failure);
                seen += 1;
            }
            is_covered && !options.dry_run
        };
        count += bring_forward(project, worker, chosen, true).await?;
    }
    Ok(if options.dry_run { seen } else { count })
}

fn covers(options: &Orders, failure: &Trouble) -> bool {
    let is_job = matches!(failure.worker, Worker::Validate | Worker::Assimilate | Worker::DeleteFiles);
    let admitted = options.filter.admits(failure.subject_id);
    options.app.is_none_or(|app| failure.app == Some(app))
        && if is_job { admitted } else { options.filter == Default::default() }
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
        let mut stored_failures = project.database.read().await?.troubles(worker, after, PAGE).await?;
        let Some(last) = stored_failures.last() else { return Ok(count) };
        after = last.subject_id;
        stored_failures.retain(&mut chosen);
        if stored_failures.is_empty() {
            continue;
        }
        let mut session = project.database.write().await?;
        let now = muster_project::now();
        // A leased subject's due time differs from its failure's `retry_at`, so it is not rescheduled.
        session
            .reschedule(
                worker,
                &stored_failures.iter().map(|failure| (failure.subject_id, failure.retry_at, now)).collect::<Vec<_>>(),
            )
            .await?;
        if forget {
            session.forget_troubles(&stored_failures).await?;
        }
        session.commit().await?;
        count += stored_failures.len() as u64;
    }
}
