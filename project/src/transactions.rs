//! Helpers for write transactions.

use crate::error::{ProjectError, Result};
use backon::{ExponentialBuilder, Retryable};
use futures::TryFutureExt;
use std::time::Duration;

/// Bulk work commits this many jobs at a time, so that it never holds a running server up for long.
pub const JOBS_PER_COMMIT: usize = 2048;

/// How many rounds of scheduler requests one server runs side by side, if its database allows several writers.
pub const MAX_CONCURRENT_ROUNDS: usize = 3;

/// Returns the delays before a transaction that lost a race is run again. They never run out, since every conflict
/// lets another transaction through.
pub fn conflict_backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(1))
        .with_max_delay(Duration::from_millis(8))
        .with_jitter()
        .with_jitter_seed(rand::random())
        .without_max_times()
}

/// Repeats a transaction while it fails with a conflict. A running server locks the same jobs, and PostgreSQL may abort
/// this transaction to break a deadlock.
pub async fn retry_on_conflict<T, E: Into<ProjectError>, F: Future<Output = Result<T, E>>>(
    transaction: impl Fn() -> F,
) -> Result<T> {
    (|| transaction().err_into()).retry(conflict_backoff()).when(ProjectError::is_lost_race).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[tokio::test]
    async fn only_a_conflict_is_retried_and_however_often_it_recurs() {
        let attempts = Cell::new(0);
        let outcome = retry_on_conflict(|| async {
            attempts.set(attempts.get() + 1);
            let error = if attempts.get() < 30 { muster_db::Error::Conflict } else { muster_db::Error::Statement };
            Err::<(), _>(error(String::new()))
        });
        assert!(!outcome.await.unwrap_err().is_lost_race());
        assert_eq!(attempts.get(), 30);
    }
}
