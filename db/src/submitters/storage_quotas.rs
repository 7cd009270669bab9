//! Stores submitters' storage quotas, and holds back the jobs of a submitter who has exceeded the quota.

use super::shares::read_submitter;
use crate::driver::params;
use crate::{Result, Session, Submitter};
use muster_model::ShareLimits;
use muster_protocol::SubmitterId;

impl Session {
    /// Sets a submitter's quota. `bytes` has the meaning of [`Submitter::max_storage`].
    pub async fn set_max_storage(&mut self, submitter: SubmitterId, bytes: Option<u64>) -> Result<()> {
        self.execute("UPDATE submitters SET max_storage = $2 WHERE id = $1", params![submitter, bytes]).await
    }

    /// Returns the submitters who have jobs to send (an `open` queue), or a limit on sending them (`caps_running`).
    pub async fn sending_submitters(&mut self) -> Result<Vec<Submitter>> {
        let find = "SELECT * FROM submitters WHERE id IN (
            SELECT submitter_id FROM queues CROSS JOIN batches CROSS JOIN associations
            WHERE open AND batches.id = batch_id + 0 AND associations.id = association_id + 0
            UNION SELECT submitter_id FROM associations WHERE caps_running)";
        self.query(find, params![]).await?.iter().map(read_submitter).collect()
    }

    /// Stops sending a submitter's jobs, by noting the quota on each of their associations (one for each of their
    /// banks). `None` resumes sending.
    pub async fn hold_for_storage(&mut self, submitter: SubmitterId, exceeded_quota: Option<u64>) -> Result<()> {
        // Storing an association takes this lock, so no other change to the limits is overwritten here.
        self.lock_counter("associations").await?;
        for association in self.associations_of(submitter).await?.into_values() {
            let limits = ShareLimits { exceeded_storage_quota: exceeded_quota, ..association.limits };
            self.store_association(submitter, association.bank, association.shares, &limits).await?;
        }
        Ok(())
    }
}
