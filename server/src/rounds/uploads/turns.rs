//! Makes equal uploads of one job take turns, so that the later one can share the chunks of the earlier.

use muster_db::{OutputKey, StoredOutput};
use muster_protocol::JobId;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use tokio::sync::OwnedMutexGuard;

/// A job, the position of an output, the output's SHA-256 and the MD5 that its sender declared.
type Content = (JobId, u32, String, String);
type Stored = Option<(OutputKey, StoredOutput)>;

#[derive(Default)]
pub(super) struct Turns(Mutex<HashMap<Content, Weak<tokio::sync::Mutex<Stored>>>>);

impl Turns {
    /// Waits for the equal uploads that came earlier. Each has all its bytes, so none waits for a sender. The guard holds
    /// the output that an earlier turn has stored.
    pub(super) async fn take(&self, key: OutputKey, sha256: &str, md5: &str) -> OwnedMutexGuard<Stored> {
        self.queue((key.0.job, key.1, sha256.to_owned(), md5.to_owned())).lock_owned().await
    }

    fn queue(&self, content: Content) -> Arc<tokio::sync::Mutex<Stored>> {
        let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Ended queues are removed here, because an upload may be dropped while it waits for its turn.
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let known = queues.entry(content).or_default();
        let queue = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&queue);
        queue
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use muster_protocol::InstanceKey;

    #[tokio::test]
    async fn uploads_that_are_dropped_while_they_wait_do_not_pile_up() {
        let turns = Turns::default();
        for job in 0..1000 {
            let take = || turns.take((InstanceKey { job: JobId(job), number: 0 }, 0), "sha256", "md5");
            let first = take().await;
            let mut second = Box::pin(take());
            assert!(second.as_mut().now_or_never().is_none());
            drop((first, second));
        }
        assert!(turns.0.lock().unwrap().len() < 100);
    }
}
