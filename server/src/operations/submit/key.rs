//! Lets an order be sent again when its answer was lost: with the same key it gets that answer, and makes nothing.

use super::{Forecast, Order};
use crate::files::describe;
use crate::source::Source;
use crate::{Hasher, Project};
use anyhow::{Result, ensure};
use muster_db::{Receipt, Session, Submitter};
use muster_protocol::SubmitterId;

const LONGEST_KEY: usize = 200;

pub(super) struct OrderKey<'a> {
    submitter: SubmitterId,
    text: &'a str,
    /// Of what is asked for, which tells an order that is sent again from another with its key.
    digest: String,
}

impl<'a> OrderKey<'a> {
    /// `None` for an order that has no key, or is a dry run.
    pub(super) async fn of(who: &Submitter, order: &'a Order) -> Result<Option<OrderKey<'a>>> {
        let Some(text) = order.key.as_deref() else { return Ok(None) };
        let is_plain = (1..=LONGEST_KEY).contains(&text.len()) && !text.contains(char::is_control);
        ensure!(is_plain, "--key must be plain text of 1 to {LONGEST_KEY} bytes");
        if order.dry_run {
            return Ok(None);
        }
        Ok(Some(OrderKey { submitter: who.id, text, digest: digest(order).await? }))
    }

    pub(super) async fn earlier_answer(&self, project: &Project) -> Result<Option<Vec<Forecast>>> {
        let key = self.text;
        let Some(receipt) = project.database.read().await?.receipt(self.submitter, key).await? else { return Ok(None) };
        ensure!(
            receipt.request_digest == self.digest,
            "the --key {key:?} was used for another submission; choose a new one"
        );
        Ok(Some(serde_json::from_str(&receipt.reply)?))
    }

    /// False if it has been spent already.
    pub(super) async fn spend(&self, session: &mut Session, answer: &[&Forecast]) -> Result<bool> {
        let receipt = Receipt { request_digest: self.digest.clone(), reply: serde_json::to_string(answer)? };
        Ok(session.add_receipt(self.submitter, self.text, &receipt, crate::now()).await?)
    }
}

/// A stored input is named by its content, and a local one has to be read.
async fn digest(order: &Order) -> Result<String> {
    let mut hasher = Hasher::default();
    serde_json::to_writer(&mut hasher, &order.submissions)?;
    for submission in &order.submissions {
        for file in [&submission.inputs, &submission.each].into_iter().flatten() {
            if let Source::Path(_) = file.source {
                file.check("input")?;
                hasher.update(describe(&file.name, &file.source).await?.sha256.as_bytes());
            }
        }
    }
    Ok(hasher.describe("").sha256)
}
