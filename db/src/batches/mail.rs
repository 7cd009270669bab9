//! Keeps track of the batches whose submitters are yet to be mailed about their end or their pause.

use super::lifecycle::{SELECT_BATCHES, read_batch};
use crate::driver::{Row, RowSet, params};
use crate::{Batch, Result, Session};
use muster_protocol::{BatchId, SubmitterId, Time};

/// What a batch's submitter has yet to be told. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MailState {
    Nothing = 0,
    EndOrPause = 1,
    /// They have been told of the batch's pause.
    End = 2,
}

/// A batch whose submitter has yet to be told of its end.
pub struct WatchedBatch {
    pub batch: Batch,
    pub state: MailState,
    /// Whether a pause is recorded for the batch or a version of its app. Some hosts may be exempt from it.
    pub has_pause: bool,
}

pub struct MailSettings {
    pub is_wanted: bool,
    /// The time before which the submitter gets no mail.
    pub not_before: Time,
}

impl Session {
    /// Notes that the batches have new or reopened jobs. Only those of submitters with an account are watched.
    pub(crate) async fn watch_batches(&mut self, batches: &[BatchId]) -> Result<()> {
        let watch = format!(
            "UPDATE batches SET mail_state = {} FROM given WHERE batches.id = given.id AND EXISTS (
                SELECT 1 FROM associations CROSS JOIN submitter_accounts AS accounts
                WHERE associations.id = batches.association_id AND accounts.submitter_id = associations.submitter_id)",
            MailState::EndOrPause as i64
        );
        self.execute_set(&watch, RowSet::of_ids(batches)).await
    }

    /// Returns the watched batches in order of id.
    pub async fn watched_batches(&mut self) -> Result<Vec<WatchedBatch>> {
        let find = format!(
            "SELECT watched.*, mail_state, (batches.paused OR EXISTS (
                SELECT 1 FROM versions WHERE versions.paused AND versions.app_id = batches.app_id)) AS has_pause
            FROM ({SELECT_BATCHES} AND mail_state > 0) AS watched
            LEFT JOIN batches ON batches.id = watched.id ORDER BY watched.id"
        );
        let read = |row: &Row| {
            let is_pause_told = row.get::<i64>("mail_state")? == MailState::End as i64;
            let state = if is_pause_told { MailState::End } else { MailState::EndOrPause };
            Ok(WatchedBatch { batch: read_batch(row)?, state, has_pause: row.get("has_pause")? })
        };
        self.query(&find, params![]).await?.iter().map(read).collect()
    }

    /// Stores the batches' new states. A batch that has gained or reopened jobs since it was read is left as it is.
    pub async fn store_mail_states(&mut self, changes: &[(&Batch, MailState)]) -> Result<()> {
        let store = "UPDATE batches SET mail_state = new_state FROM given
            WHERE batches.id = given.id AND tasks = seen_tasks AND assimilated >= seen_assimilated";
        let set = RowSet::of(changes)
            .column("id", |(batch, _)| batch.id)
            .column("seen_tasks", |(batch, _)| batch.jobs)
            .column("seen_assimilated", |(batch, _)| batch.assimilated)
            .column("new_state", |&(_, state)| state as i64);
        self.execute_set(store, set).await
    }

    pub async fn mail_settings(&mut self, submitter: SubmitterId) -> Result<MailSettings> {
        let find = "SELECT wants_mail, no_mail_before FROM submitters WHERE id = $1";
        let row = self.query_row(find, params![submitter]).await?;
        Ok(MailSettings { is_wanted: row.get("wants_mail")?, not_before: row.get("no_mail_before")? })
    }

    pub async fn set_wants_mail(&mut self, submitter: SubmitterId, is_wanted: bool) -> Result<()> {
        self.execute("UPDATE submitters SET wants_mail = $2 WHERE id = $1", params![submitter, is_wanted]).await
    }

    /// Moves [`MailSettings::not_before`]. Returns false if it is no longer `from`.
    pub async fn postpone_mail(&mut self, submitter: SubmitterId, from: Time, to: Time) -> Result<bool> {
        let postpone = "UPDATE submitters SET no_mail_before = $3 WHERE id = $1 AND no_mail_before = $2 RETURNING id";
        Ok(self.query_one(postpone, params![submitter, from, to]).await?.is_some())
    }
}
