//! Stores why a worker could not finish a subject, and schedules a retry or sets the subject aside, which
//! means that it waits for `muster retry`.

use super::WorkerOptions;
use muster_db::{DueChange, Session, StoredFailure, WorkerKind};
use muster_project::Project;
use muster_project::error::Result;
use muster_project::scripts::worker_error::WorkerError;
use muster_protocol::{AppId, Time};
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_secs(600);
const MAX_FAILURES: u32 = 6;
const PAGE_SIZE: usize = 1000;
pub(super) const BEFORE_ALL_IDS: i64 = -1;

/// What a worker failed on: a job, an app's generator, a trickle message, a daemon, or its whole run.
pub(super) struct Subject {
    pub(super) id: i64,
    pub(super) name: String,
    pub(super) app: Option<AppId>,
}

/// Stores a failure for each subject that had an error, and clears it for the others. Returns the stored failures.
pub(super) async fn record(
    session: &mut Session,
    worker: WorkerKind,
    outcomes: Vec<(Subject, Option<WorkerError>)>,
    now: Time,
) -> muster_db::Result<Vec<StoredFailure>> {
    let earlier =
        session.failures_of(worker, &outcomes.iter().map(|(subject, _)| subject.id).collect::<Vec<_>>()).await?;
    let to_failure = |(Subject { id: subject_id, name: subject, app }, error): (Subject, Option<WorkerError>)| {
        let WorkerError { cause, detail, counts_as_failure } = error?;
        let earlier = earlier.iter().find(|failure| failure.subject_id == subject_id);
        let (attempts, failures, since) =
            earlier.map_or((0, 0, now), |failure| (failure.attempts, failure.failures, failure.since));
        let pause = FIRST_PAUSE.saturating_mul(3u32.saturating_pow(attempts)).min(MAX_PAUSE);
        let attempts = attempts.saturating_add(1);
        let failures = failures + u32::from(counts_as_failure);
        let retry_at = if failures >= MAX_FAILURES { Time::NEVER } else { now + pause };
        Some(StoredFailure { worker, subject_id, subject, app, cause, detail, attempts, failures, since, retry_at })
    };
    let stored_failures: Vec<_> = outcomes.into_iter().filter_map(to_failure).collect();
    let replaced: Vec<_> = earlier.iter().map(|failure| failure.subject_id).collect();
    session.replace_failures(worker, &replaced, &stored_failures).await?;
    Ok(stored_failures)
}

/// Makes waiting retries due at once. Subjects that are set aside stay so.
pub(super) async fn make_retries_due(project: &Project, worker: WorkerKind, options: &WorkerOptions) -> Result<()> {
    let waits = |failure: &StoredFailure| failure.retry_at != Time::NEVER && is_selected(options, failure);
    let forget = false;
    bring_forward(project, worker, waits, forget).await.map(drop)
}

/// Clears the failures of the selected subjects, waiting or set aside, and makes them due. Calls `each` on every
/// failure first, and returns their number.
pub async fn retry(project: &Project, options: &WorkerOptions, mut each: impl FnMut(&StoredFailure)) -> Result<u64> {
    let mut seen = 0;
    let mut count = 0;
    for worker in WorkerKind::ALL {
        let chosen = |failure: &StoredFailure| {
            let is_covered = is_selected(options, failure);
            if is_covered {
                each(failure);
                seen += 1;
            }
            is_covered && !options.dry_run
        };
        let forget = true;
        count += bring_forward(project, worker, chosen, forget).await?;
    }
    Ok(if options.dry_run { seen } else { count })
}

fn is_selected(options: &WorkerOptions, failure: &StoredFailure) -> bool {
    let is_job = matches!(failure.worker, WorkerKind::Validate | WorkerKind::Assimilate | WorkerKind::DeleteFiles);
    let admitted = options.filter.matches(failure.subject_id);
    options.app.is_none_or(|app| failure.app == Some(app))
        && if is_job { admitted } else { options.filter == Default::default() }
}

/// Makes the chosen failures' subjects due now, and returns their number. With `forget`, also deletes the failures.
async fn bring_forward(
    project: &Project,
    worker: WorkerKind,
    mut chosen: impl FnMut(&StoredFailure) -> bool,
    forget: bool,
) -> Result<u64> {
    let mut after = BEFORE_ALL_IDS;
    let mut count = 0;
    loop {
        let mut stored_failures = project.database.read().await?.stored_failures(worker, after, PAGE_SIZE).await?;
        let Some(last) = stored_failures.last() else { return Ok(count) };
        after = last.subject_id;
        stored_failures.retain(&mut chosen);
        if stored_failures.is_empty() {
            continue;
        }
        let mut session = project.database.write().await?;
        let now = muster_project::now();
        // A leased subject's due time differs from its failure's `retry_at`, so it is not rescheduled.
        let changes = stored_failures.iter().map(|failure| DueChange {
            subject: failure.subject_id,
            from: failure.retry_at,
            to: now,
        });
        session.reschedule(worker, &Vec::from_iter(changes)).await?;
        if forget {
            session.delete_failures(&stored_failures).await?;
        }
        session.commit().await?;
        count += stored_failures.len() as u64;
    }
}
