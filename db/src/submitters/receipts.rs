//! Receipts, by which a repeated submission is recognised.

use crate::driver::params;
use crate::{Result, Session};
use muster_protocol::{SubmitterId, Time};

pub struct Receipt {
    pub request_digest: String,
    pub reply: String,
}

impl Session {
    pub async fn receipt(&mut self, submitter: SubmitterId, key: &str, now: Time) -> Result<Option<Receipt>> {
        let find = "SELECT request_digest, reply FROM receipts WHERE submitter_id = $1 AND submission_key = $2
            AND (expires_at IS NULL OR expires_at > $3)";
        let row = self.query_one(find, params![submitter, key, now]).await?;
        row.map(|row| Ok(Receipt { request_digest: row.get("request_digest")?, reply: row.get("reply")? })).transpose()
    }

    /// Adds a receipt. Returns false if the key already has a receipt that has not expired.
    pub async fn add_receipt(
        &mut self,
        submitter: SubmitterId,
        key: &str,
        receipt: &Receipt,
        now: Time,
        expires_at: Time,
    ) -> Result<bool> {
        let add = "INSERT INTO receipts (submitter_id, submission_key, request_digest, reply, created_at, expires_at)
            VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (submitter_id, submission_key)
            DO UPDATE SET request_digest = $3, reply = $4, created_at = $5, expires_at = $6
            WHERE receipts.expires_at <= $5 RETURNING submitter_id";
        let values = params![submitter, key, &receipt.request_digest, &receipt.reply, now, expires_at];
        Ok(self.query_one(add, values).await?.is_some())
    }

    /// Removes the expired receipts. Those that have no expiry yet get `default_expiry`.
    pub async fn expire_receipts(&mut self, now: Time, default_expiry: Time) -> Result<()> {
        self.execute("UPDATE receipts SET expires_at = $1 WHERE expires_at IS NULL", params![default_expiry]).await?;
        self.execute("DELETE FROM receipts WHERE expires_at <= $1", params![now]).await
    }
}
