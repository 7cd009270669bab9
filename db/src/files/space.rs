//! Keeps running totals of the bytes that each batch and submitter stores, so that finding them needs no scan.

use crate::driver::{Row, params};
use crate::session::space_changes::SpaceOwner;
use crate::{Result, Session, StoredOutput};
use muster_protocol::group::RESULTS_POSITION;
use muster_protocol::{AppId, BatchId, SubmitterId};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SpaceUsed {
    pub input_bytes: u64,
    pub output_bytes: u64,
}

impl SpaceUsed {
    pub fn total_bytes(self) -> u64 {
        self.input_bytes + self.output_bytes
    }
}

const SUMS: &str = "CAST(coalesce(sum(input_bytes), 0) AS BIGINT) AS input_bytes,
    CAST(coalesce(sum(output_bytes), 0) AS BIGINT) AS output_bytes";

impl Session {
    /// Counts an output's change in size. Call this for every row passed to [`Session::store_outputs`], with the row
    /// that it replaces. A group's upload counts only once it is split into outputs.
    pub fn count_output(&mut self, batch: BatchId, position: u32, before: Option<&StoredOutput>, after: &StoredOutput) {
        if position == RESULTS_POSITION {
            return;
        }
        let bytes = |output: &StoredOutput| if output.deleted { 0 } else { output.size().cast_signed() };
        let change = self.space_changes.entry(SpaceOwner::Batch(batch)).or_default();
        change.output_bytes += bytes(after) - before.map_or(0, bytes);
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
