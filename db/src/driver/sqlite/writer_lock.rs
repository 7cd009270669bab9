//! Makes processes take turns at SQLite's write lock.
//!
//! SQLite grants its lock to whoever asks while it is free, and a busy server asks again at once, so a command could
//! wait forever. A writer therefore holds a second lock, on a file, while it waits for SQLite's lock.

use crate::{Error, Result};
use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;

/// The lock file. The mutex keeps this process's tasks apart, since they all share the one handle.
pub(super) struct WriterLock(Mutex<File>);

/// Releases the file lock when it is dropped.
pub(super) struct WriterGuard<'a>(MutexGuard<'a, File>);

impl WriterLock {
    pub(super) fn open(database: &Path) -> Result<WriterLock> {
        let path = database.with_added_extension("turn");
        let file = File::options().create(true).append(true).open(&path);
        Ok(WriterLock(file.map_err(|error| Error::Unavailable(format!("{}: {error}", path.display())))?.into()))
    }

    pub(super) async fn acquire(&self, timeout: Duration) -> Result<WriterGuard<'_>> {
        let deadline = Instant::now() + timeout;
        let file = self.0.lock().await;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(WriterGuard(file)),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::Unavailable("another process keeps the database locked".into()));
                }
                Err(error) => return Err(Error::Unavailable(format!("cannot take the write lock: {error}"))),
            }
        }
    }
}

impl Drop for WriterGuard<'_> {
    fn drop(&mut self) {
        // Unlocking a file that is open and locked does not fail.
        let _ = self.0.unlock();
    }
}
