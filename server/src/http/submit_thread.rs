//! Runs a submission on a thread of its own, so that a large one blocks no other request.

use muster_project::error::Result;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

/// Limits how many submissions are processed at once, which bounds the memory that they take.
static SUBMIT_PERMITS: Semaphore = Semaphore::const_new(4);

/// Runs `submitting` to its end even if the caller disconnects, because the caller may retry with the same key.
pub(super) async fn on_submit_thread<T: Send + 'static>(
    submitting: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let permit = SUBMIT_PERMITS.acquire().await?;
    let run = move || {
        let _permit = permit;
        Handle::current().block_on(submitting)
    };
    Ok(spawn_blocking(run).await?)
}
