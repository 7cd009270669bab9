//! Makes workers that remove files or add to the archives wait while a backup is being taken.

use super::shift::Shift;
use muster_db::{Result, Session};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(500);

/// Waits until no backup is running. Returns false if the worker was stopped first.
pub(super) async fn await_backups(worker: &Shift) -> Result<bool> {
    let mut has_warned = !worker.is_one_pass();
    while is_held(worker, &mut worker.project.database.poll().await?).await? {
        if !std::mem::replace(&mut has_warned, true) {
            worker.observer.warn(format_args!("{} waits for a backup to end", worker.worker));
        }
        if worker.stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) async fn is_held(worker: &Shift, session: &mut Session) -> Result<bool> {
    Ok(!worker.orders.dry_run && session.are_files_held(muster_project::now()).await?)
}
