//! Reschedules file deletion when the admin sets or shortens a retention period, so that it applies to existing jobs.

use super::context::WorkerContext;
use super::delete::{latest_to_review, retention};
use muster_db::{DueChange, DueRange, WorkerKind};
use muster_project::error::Result;
use muster_project::transactions::{JOBS_PER_COMMIT, retry_on_conflict};
use std::time::Duration;

/// A job due within this margin after the retention periods is left alone. It may be leased or waiting for a retry.
const MARGIN: Duration = Duration::from_secs(86_400);

/// Makes a job due now if its deletion is scheduled later than the current retention periods allow.
pub(super) async fn reschedule_late_deletions(worker: &WorkerContext) -> Result<()> {
    let database = &worker.project.database;
    let retention = retention(worker);
    let longest = retention.after_report.max(retention.after_fetch.unwrap_or_default());
    for app in worker.apps().await? {
        while !worker.stop.is_cancelled() {
            let now = muster_project::now();
            let after = (now + longest + MARGIN, 0);
            let later = DueRange { after, until: latest_to_review(retention), limit: JOBS_PER_COMMIT };
            let jobs =
                database.poll().await?.due_jobs(WorkerKind::DeleteFiles, app.id, &worker.options.filter, later).await?;
            if jobs.is_empty() {
                break;
            }
            let moves = Vec::from_iter(jobs.into_iter().map(|(from, job)| DueChange { subject: job.0, from, to: now }));
            retry_on_conflict(|| async {
                let mut session = database.write().await?;
                session.reschedule(WorkerKind::DeleteFiles, &moves).await?;
                session.commit().await
            })
            .await?;
        }
    }
    Ok(())
}
