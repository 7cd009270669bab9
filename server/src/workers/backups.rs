//! Makes workers that remove files or add to the archives wait while a backup is being taken.

use super::shift::Shift;
use muster_db::{Result, Session};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(500);

/// Waits until no backup is running. Returns false if the worker was stopped first.
pub(super) async fn await_backups(shift: &Shift) -> Result<bool> {
    let mut has_told = !shift.is_one_pass();
    while is_held(shift, &mut shift.project.database.poll().await?).await? {
        if !std::mem::replace(&mut has_told, true) {
            shift.observer.warn(format_args!("{} waits for a backup to end", shift.worker));
        }
        if shift.stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) async fn is_held(shift: &Shift, session: &mut Session) -> Result<bool> {
    Ok(!shift.orders.dry_run && session.are_files_held(crate::now()).await?)
}
