//! Receipts, by which a repeated submission is recognised.

use crate::seam::params;
use crate::{Result, Session};
use muster_protocol::{SubmitterId, Time};

pub struct Receipt {
    pub request_digest: String,
    pub reply: String,
}

impl Session {
    pub async fn receipt(&mut self, submitter: SubmitterId, key: &str) -> Result<Option<Receipt>> {
        let find = "SELECT request_digest, reply FROM receipts WHERE submitter_id = $1 AND submission_key = $2";
        let row = self.query_one(find, params![submitter, key]).await?;
        row.map(|row| Ok(Receipt { request_digest: row.get("request_digest")?, reply: row.get("reply")? })).transpose()
    }

    /// False if there is one for that key already.
    pub async fn add_receipt(
        &mut self,
        submitter: SubmitterId,
        key: &str,
        receipt: &Receipt,
        now: Time,
    ) -> Result<bool> {
        let add = "INSERT INTO receipts (submitter_id, submission_key, request_digest, reply, created_at)
            VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING RETURNING submitter_id";
        Ok(self.query_one(add, params![submitter, key, &receipt.request_digest, &receipt.reply, now]).await?.is_some())
    }
}
