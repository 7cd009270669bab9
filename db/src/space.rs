//! Keeps running totals of the bytes that each batch and submitter stores, so that finding them needs no scan.

use crate::driver::{Row, RowSet, params};
use crate::{Result, Session, StoredOutput};
use muster_protocol::{AppId, BatchId, SubmitterId};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpaceUsed {
    pub input_bytes: u64,
    pub output_bytes: u64,
}

impl SpaceUsed {
    pub fn total_bytes(self) -> u64 {
        self.input_bytes + self.output_bytes
    }
}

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
    input_bytes: i64,
    output_bytes: i64,
}

/// Pending changes to the totals. A session writes them at commit, so that it locks the totals last and briefly.
pub(crate) type SpaceChanges = BTreeMap<SpaceOwner, SpaceChange>;

const SUMS: &str = "CAST(coalesce(sum(input_bytes), 0) AS BIGINT) AS input_bytes,
    CAST(coalesce(sum(output_bytes), 0) AS BIGINT) AS output_bytes";

impl Session {
    /// Counts an output's change in size. Call this for every row passed to [`Session::store_outputs`], with the row
    /// that it replaces.
    pub fn count_output(&mut self, batch: BatchId, before: Option<&StoredOutput>, after: &StoredOutput) {
        let bytes = |output: &StoredOutput| if output.deleted { 0 } else { output.size().cast_signed() };
        let change = self.space_changes.entry(SpaceOwner::Batch(batch)).or_default();
        change.output_bytes += bytes(after) - before.map_or(0, bytes);
    }

    pub(crate) fn count_input(&mut self, owner: SpaceOwner, more_bytes: i64) {
        self.space_changes.entry(owner).or_default().input_bytes += more_bytes;
    }

    pub(crate) async fn store_space_changes(&mut self) -> Result<()> {
        let mut changes = Vec::from_iter(std::mem::take(&mut self.space_changes));
        changes.retain(|(_, change)| *change != SpaceChange::default());
        if changes.is_empty() {
            return Ok(());
        }
        let set = RowSet::of(&changes)
            .column("owner_kind", |(owner, _)| owner.key().0)
            .column("owner_id", |(owner, _)| owner.key().1)
            .column("input_bytes", |(_, change)| change.input_bytes)
            .column("output_bytes", |(_, change)| change.output_bytes);
        let add = "ON CONFLICT (owner_kind, owner_id) DO UPDATE SET input_bytes = space_used.input_bytes + excluded.input_bytes,
            output_bytes = space_used.output_bytes + excluded.output_bytes";
        self.upsert("space_used", set, add).await
    }

    /// Returns the space used by an app's batches or, without `app`, by the whole project, including programs and
    /// staged files.
    pub async fn space(&mut self, app: Option<AppId>) -> Result<SpaceUsed> {
        let sum = format!(
            "SELECT {SUMS} FROM space_used
            WHERE $1 IS NULL OR (owner_kind = 'batch' AND owner_id IN (SELECT id FROM batches WHERE app_id = $1))"
        );
        read_space(&self.query_row(&sum, params![app]).await?)
    }

    /// Returns the space used by the submitter's batches, including drafts, and by their uploads that no batch uses.
    pub async fn space_of(&mut self, submitter: SubmitterId) -> Result<SpaceUsed> {
        let sum = format!(
            "SELECT {SUMS} FROM (
                SELECT input_bytes, output_bytes FROM space_used WHERE owner_kind = 'submitter' AND owner_id = $1
                UNION ALL SELECT input_bytes, output_bytes FROM associations CROSS JOIN batches CROSS JOIN space_used
                WHERE submitter_id = $1 AND association_id = associations.id AND owner_kind = 'batch' AND owner_id = batches.id
            ) AS parts"
        );
        read_space(&self.query_row(&sum, params![submitter]).await?)
    }
}

/// Reads the byte totals from a row. A null counts as 0.
pub(crate) fn read_space(row: &Row) -> Result<SpaceUsed> {
    let bytes = |column| Ok::<_, crate::Error>(row.optional::<i64>(column)?.unwrap_or(0).max(0).cast_unsigned());
    Ok(SpaceUsed { input_bytes: bytes("input_bytes")?, output_bytes: bytes("output_bytes")? })
}
