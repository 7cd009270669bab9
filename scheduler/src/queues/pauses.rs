//! Tracks the versions that are paused, in one batch or in all, because their first instances were all bad, and the
//! batches that their submitters have paused.

use muster_protocol::{BatchId, HostId, VersionId};
use muster_validator::Pause;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Default)]
pub struct Pauses {
    pub in_batches: BTreeMap<BatchId, BTreeMap<VersionId, Pause>>,
    pub everywhere: BTreeMap<VersionId, Pause>,
    /// The batches that their submitters have paused.
    pub suspended: BTreeSet<BatchId>,
}

impl Pauses {
    /// Whether the host may not be sent the batch's jobs with this version.
    pub(crate) fn withholds(&self, batch: BatchId, version: VersionId, host: HostId) -> bool {
        let in_batch = self.in_batches.get(&batch).and_then(|versions| versions.get(&version));
        in_batch.into_iter().chain(self.everywhere.get(&version)).any(|pause| pause.applies_to(host))
    }
}
