//! Lists, renames and removes batches. A removed batch keeps its row, which its jobs need until they are purged.

use super::lifecycle::{SELECT_BATCHES, read_batch};
use crate::driver::params;
use crate::{Batch, Result, Session};
use muster_protocol::{BatchId, SubmitterId, Time};

/// Which batches to list. Every condition that is given must hold.
#[derive(Clone, Copy, Default)]
pub struct BatchConditions<'a> {
    pub submitter: Option<SubmitterId>,
    pub name: Option<&'a str>,
    pub app: Option<&'a str>,
    pub submitted_since: Option<Time>,
}

impl Session {
    /// Returns the batches with ids above `after` that meet the conditions and are not removed, oldest first.
    pub async fn matching_batches(
        &mut self,
        conditions: BatchConditions<'_>,
        after: BatchId,
        limit: usize,
    ) -> Result<Vec<Batch>> {
        let BatchConditions { submitter, name, app, submitted_since } = conditions;
        // The index of names is used only by a plain comparison.
        let has_name = if name.is_some() { "batches.name = $4" } else { "$4 IS NULL" };
        let find = format!(
            "{SELECT_BATCHES} AND NOT batches.removed AND batches.id > $1 AND ($3 IS NULL OR submitter_id = $3)
            AND {has_name} AND ($5 IS NULL OR apps.name = $5) AND batches.created_at >= $6 ORDER BY batches.id LIMIT $2"
        );
        let values = params![after, limit, submitter, name, app, submitted_since.unwrap_or(Time(i64::MIN))];
        self.query(&find, values).await?.iter().map(read_batch).collect()
    }

    pub async fn rename_batch(&mut self, batch: BatchId, name: &str) -> Result<()> {
        self.execute("UPDATE batches SET name = $2 WHERE id = $1", params![batch, name]).await
    }

    /// Removes a retired batch from every listing, and frees its name.
    pub async fn mark_removed(&mut self, batch: BatchId) -> Result<()> {
        self.execute("UPDATE batches SET removed = TRUE, name = NULL WHERE id = $1 AND retired", params![batch]).await
    }
}
