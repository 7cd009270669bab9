//! Gathers a transaction's changes to the totals of stored bytes, and stores them at commit.

use super::Session;
use crate::Result;
use crate::driver::RowSet;
use muster_protocol::{BatchId, SubmitterId};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SpaceOwner {
    Batch(BatchId),
    /// A submitter, who owns the uploaded files that no batch uses.
    Submitter(SubmitterId),
}

impl SpaceOwner {
    fn key(self) -> (&'static str, i64) {
        match self {
            SpaceOwner::Batch(id) => ("batch", id.0),
            SpaceOwner::Submitter(id) => ("submitter", id.0),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct SpaceChange {
    pub(crate) input_bytes: i64,
    pub(crate) output_bytes: i64,
}

/// Pending changes to the totals. A session writes them at commit, so that it locks the totals last and briefly.
pub(crate) type SpaceChanges = BTreeMap<SpaceOwner, SpaceChange>;

impl Session {
    pub(crate) fn count_input(&mut self, owner: SpaceOwner, more_bytes: i64) {
        self.space_changes.entry(owner).or_default().input_bytes += more_bytes;
    }

    pub(crate) async fn store_space_changes(&mut self) -> Result<()> {
        let mut changes = Vec::from_iter(std::mem::take(&mut self.space_changes));
        changes.retain(|(_, change)| *change != SpaceChange::default());
        let set = RowSet::of(&changes)
            .column("owner_kind", |(owner, _)| owner.key().0)
            .column("owner_id", |(owner, _)| owner.key().1)
            .column("input_bytes", |(_, change)| change.input_bytes)
            .column("output_bytes", |(_, change)| change.output_bytes);
        let add = "ON CONFLICT (owner_kind, owner_id) DO UPDATE SET input_bytes = space_used.input_bytes + excluded.input_bytes,
            output_bytes = space_used.output_bytes + excluded.output_bytes";
        self.upsert("space_used", set, add).await
    }
}
