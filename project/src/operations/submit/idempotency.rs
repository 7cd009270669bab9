//! Makes requests idempotent. One that is sent again with the same key creates nothing, and gets the original reply,
//! which is stored as a receipt.

use super::fingerprint::SubmitFingerprint;
use super::{Forecast, SubmitRequest};
use crate::Project;
use crate::error::{Result, ensure};
use muster_db::{Receipt, Session, Submitter};
use muster_protocol::SubmitterId;
use std::time::Duration;

const MAX_KEY_BYTES: usize = 200;
/// How long a key is remembered. After that, the same request creates a new batch.
const RECEIPT_LIFETIME: Duration = Duration::from_secs(90 * 86_400);

pub(super) struct IdempotencyKey<'a> {
    submitter: SubmitterId,
    text: &'a str,
    fingerprint: SubmitFingerprint,
}

impl<'a> IdempotencyKey<'a> {
    /// Returns `None` if the request has no key or is a dry run.
    pub(super) async fn of(submitter: &Submitter, request: &'a SubmitRequest) -> Result<Option<IdempotencyKey<'a>>> {
        let Some(text) = request.key.as_deref() else { return Ok(None) };
        let is_plain = (1..=MAX_KEY_BYTES).contains(&text.len()) && !text.contains(char::is_control);
        ensure!(is_plain, Invalid, "`key` must be plain text of 1 to {MAX_KEY_BYTES} bytes");
        if request.dry_run {
            return Ok(None);
        }
        Ok(Some(IdempotencyKey { submitter: submitter.id, text, fingerprint: SubmitFingerprint::of(request).await? }))
    }

    pub(super) async fn find_earlier_reply(&self, project: &Project) -> Result<Option<Vec<Forecast>>> {
        let key = self.text;
        let receipt = project.database.read().await?.receipt(self.submitter, key, crate::now()).await?;
        let Some(receipt) = receipt else { return Ok(None) };
        let reply: Vec<Forecast> = serde_json::from_str(&receipt.reply)?;
        let batches = Vec::from_iter(reply.iter().filter_map(|forecast| Some(forecast.batch?.to_string())));
        ensure!(
            self.fingerprint.matches(&receipt.request_digest)?,
            Conflict,
            "the `key` {key:?} was used for another submission, which made batch {}; if this one is meant to be new, \
             choose a new key",
            batches.join(", ")
        );
        Ok(Some(reply))
    }

    /// Stores the reply under the key. Returns false if the key has already been used.
    pub(super) async fn store_reply(&self, session: &mut Session, reply: &[&Forecast]) -> Result<bool> {
        let receipt = Receipt { request_digest: self.fingerprint.digest.clone(), reply: serde_json::to_string(reply)? };
        let now = crate::now();
        Ok(session.add_receipt(self.submitter, self.text, &receipt, now, now + RECEIPT_LIFETIME).await?)
    }
}

/// Gives an expiry time to receipts stored by format 1, and removes expired receipts.
pub async fn expire_receipts(project: &Project) -> Result<()> {
    let now = crate::now();
    let mut session = project.database.write().await?;
    session.expire_receipts(now, now + RECEIPT_LIFETIME).await?;
    Ok(session.commit().await?)
}
