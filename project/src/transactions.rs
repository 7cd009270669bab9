//! Helpers for write transactions.

use anyhow::Result;

/// Bulk work commits this many jobs at a time, so that it never holds a running server up for long.
pub const JOBS_PER_COMMIT: usize = 2048;

/// Repeats a transaction while it fails with a conflict. A running server locks the same jobs, and PostgreSQL may abort
/// this transaction to break a deadlock.
pub async fn retry_on_conflict<T, E: Into<anyhow::Error>, F: Future<Output = Result<T, E>>>(
    transaction: impl Fn() -> F,
) -> Result<T> {
    loop {
        match transaction().await.map_err(Into::<anyhow::Error>::into) {
            Err(error) if matches!(error.downcast_ref(), Some(muster_db::Error::Conflict(_))) => {}
            outcome => return outcome,
        }
    }
}
