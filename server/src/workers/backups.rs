//! Makes workers that remove files or add to the archives wait while a backup is being taken.

use super::context::WorkerContext;
use muster_db::{Result, Session};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Waits until no backup is running. Returns false if the worker was stopped first.
pub(super) async fn await_backups(worker: &WorkerContext) -> Result<bool> {
    let mut should_warn = worker.is_one_pass();
    while is_backup_running(worker, &mut worker.project.database.poll().await?).await? {
        if std::mem::take(&mut should_warn) {
            worker.observer.warn(format_args!("{} waits for a backup to end", worker.kind));
        }
        if worker.stop.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL)).await.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) async fn is_backup_running(worker: &WorkerContext, session: &mut Session) -> Result<bool> {
    Ok(!worker.options.dry_run && session.are_files_held(muster_project::now()).await?)
}
