//! A round that records how far uploads have come.

use crate::rounds::Round;
use muster_db::{Database, OutputKey, Result, StoredOutput};
use std::collections::BTreeSet;

pub(crate) struct Recording(pub(crate) Database);

/// Replaces an output's row, if it is still what the upload last saw.
pub(crate) struct Advance {
    pub(super) key: OutputKey,
    pub(super) from: Option<StoredOutput>,
    pub(super) to: StoredOutput,
}

pub(crate) enum Recorded {
    Done,
    /// Another upload of the same output got there first and left this, or its job was purged.
    Overtaken(Option<StoredOutput>),
}

impl Round for Recording {
    const NAME: &str = "upload";
    type Input = Advance;
    type Output = Recorded;

    async fn run(&mut self, advances: &[Advance]) -> Result<Vec<Option<Recorded>>> {
        let mut session = self.0.write().await?;
        let jobs: BTreeSet<_> = advances.iter().map(|advance| advance.key.0.job).collect();
        let jobs = Vec::from_iter(jobs);
        let batches = session.lock_outputs_of(&jobs).await?;
        let current = session.outputs_of(&jobs).await?;
        let (mut seen, mut changes, mut outcomes) = (BTreeSet::new(), Vec::new(), Vec::new());
        for Advance { key, from, to } in advances {
            outcomes.push(seen.insert(key).then(|| match (current.get(key), batches.get(&key.0.job)) {
                (found, Some(&batch)) if found == from.as_ref() => {
                    session.count_output(batch, found, to);
                    changes.push((*key, to));
                    Recorded::Done
                }
                (found, _) => Recorded::Overtaken(found.cloned()),
            }));
        }
        session.store_outputs(&changes).await?;
        session.commit().await?;
        Ok(outcomes)
    }
}
