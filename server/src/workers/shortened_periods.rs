//! Brings jobs back before the deleter when the admin sets or shortens a period, so that it applies to them too.

use super::delete::{latest_to_review, retention};
use super::shift::Shift;
use crate::operations::{JOBS_PER_COMMIT, retrying};
use anyhow::Result;
use muster_db::{Stretch, Worker};
use std::time::Duration;

/// A job that is due within this time beyond the periods may be leased, or wait after a failure, and is left alone.
const MARGIN: Duration = Duration::from_secs(86_400);

/// Makes every job due now whose deletion is planned for later than the present periods could put it.
pub(super) async fn review_later_deletions(shift: &Shift) -> Result<()> {
    let database = &shift.project.database;
    let retention = retention(shift);
    let longest = retention.after_report.max(retention.after_fetch.unwrap_or_default());
    for app in shift.apps().await? {
        while !shift.stop.is_cancelled() {
            let now = crate::now();
            let later = Stretch {
                after: (now + longest + MARGIN, 0),
                until: latest_to_review(retention),
                limit: JOBS_PER_COMMIT,
            };
            let jobs =
                database.poll().await?.due_jobs(Worker::DeleteFiles, app.id, &shift.orders.filter, later).await?;
            if jobs.is_empty() {
                break;
            }
            let moves = Vec::from_iter(jobs.into_iter().map(|(planned, job)| (job.0, planned, now)));
            retrying(|| async {
                let mut session = database.write().await?;
                session.reschedule(Worker::DeleteFiles, &moves).await?;
                session.commit().await
            })
            .await?;
        }
    }
    Ok(())
}
