//! Makes equal uploads of one job take turns, so that the later one can share the chunks of the earlier.

use muster_db::{OutputKey, StoredOutput};
use muster_protocol::JobId;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use tokio::sync::OwnedMutexGuard;

/// A job, the position of an output, the output's SHA-256 and the MD5 that its sender declared.
type Content = (JobId, u32, String, String);
type Stored = Option<(OutputKey, StoredOutput)>;

#[derive(Default)]
pub(super) struct Turns(Mutex<HashMap<Content, Weak<tokio::sync::Mutex<Stored>>>>);

pub(super) struct Turn<'a> {
    turns: &'a Turns,
    content: Content,
    /// The output that an earlier turn has stored.
    pub(super) stored: OwnedMutexGuard<Stored>,
}

impl Turns {
    /// Waits for the equal uploads that came earlier. Each has all its bytes, so none waits for a sender.
    pub(super) async fn take(&self, (instance, position): OutputKey, sha256: &str, md5: &str) -> Turn<'_> {
        let content = (instance.job, position, sha256.to_owned(), md5.to_owned());
        let queue = {
            let mut queues = self.queues();
            let known = queues.entry(content.clone()).or_default();
            let queue = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&queue);
            queue
        };
        Turn { turns: self, content, stored: queue.lock_owned().await }
    }

    fn queues(&self) -> MutexGuard<'_, HashMap<Content, Weak<tokio::sync::Mutex<Stored>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queues = self.turns.queues();
        if Arc::strong_count(OwnedMutexGuard::mutex(&self.stored)) == 1 {
            queues.remove(&self.content);
        }
    }
}
