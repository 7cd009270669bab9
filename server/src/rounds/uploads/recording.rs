//! A round that records the progress of uploads.

use crate::rounds::Round;
use muster_db::{Database, OutputKey, OutputLock, Result, StoredOutput};
use std::collections::BTreeSet;

pub(crate) struct RecordingRound(pub(crate) Database);

/// A compare-and-swap on an output's row: it is set to `to` only if it still equals `from`.
pub(crate) struct OutputUpdate {
    pub(super) key: OutputKey,
    pub(super) from: Option<StoredOutput>,
    pub(super) to: StoredOutput,
    /// The output of the same job whose chunks `to` shares.
    pub(super) twin: Option<OutputKey>,
}

pub(crate) enum UpdateOutcome {
    Done,
    /// Another upload of the same output changed the row first, or the job was purged. Holds the current row.
    Conflict(Option<StoredOutput>),
    /// The twin has changed, or the deleter may be removing its chunks.
    CannotShare,
}

impl Round for RecordingRound {
    const NAME: &str = "upload";
    type Input = OutputUpdate;
    type Output = UpdateOutcome;

    async fn run(&mut self, updates: &[OutputUpdate]) -> Result<Vec<Option<UpdateOutcome>>> {
        let mut session = self.0.write().await?;
        let jobs: BTreeSet<_> = updates.iter().map(|update| update.key.0.job).collect();
        let jobs = Vec::from_iter(jobs);
        let keys = Vec::from_iter(updates.iter().flat_map(|update| update.twin.into_iter().chain([update.key])));
        // The read shares a round trip with the lock, and starts once that is held.
        let (locks, current) =
            tokio::try_join!(biased; session.lock_outputs_of(&jobs), session.outputs_with_keys(&keys))?;
        let mut seen = BTreeSet::new();
        let mut changes = Vec::new();
        let mut outcomes = Vec::new();
        for OutputUpdate { key, from, to, twin } in updates {
            if !seen.insert(key) {
                // A second update of the same output waits for the next round.
                outcomes.push(None);
                continue;
            }
            let cannot_share = |lock: OutputLock| {
                twin.is_some_and(|twin| !lock.protects(twin.0.number) || current.get(&twin) != Some(to))
            };
            outcomes.push(Some(match (current.get(key), locks.get(&key.0.job)) {
                (_, Some(&lock)) if cannot_share(lock) => UpdateOutcome::CannotShare,
                (found, Some(lock)) if found == from.as_ref() => {
                    session.count_output(lock.batch, key.1, found, to);
                    changes.push((*key, to));
                    UpdateOutcome::Done
                }
                (found, _) => UpdateOutcome::Conflict(found.cloned()),
            }));
        }
        session.store_outputs(&changes).await?;
        session.commit().await?;
        Ok(outcomes)
    }
}
