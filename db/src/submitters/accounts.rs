//! Links volunteer accounts to submitters, so that a log-in identifies a submitter in the portal, and an account's
//! key does in BOINC's remote submission.

use super::shares::read_submitter;
use crate::driver::{Json, params};
use crate::{Error, Result, Session, Submitter};
use muster_model::ShareLimits;
use muster_protocol::{AppId, AssociationId, BankId, SubmitterId, UserId};
use std::collections::BTreeSet;

/// The account linked to a submitter. A submitter has at most one account, and an account at most one submitter.
#[derive(Clone, Debug, PartialEq)]
pub struct SubmitterAccount {
    pub user: UserId,
    /// The apps that the account may submit to. `None` means every app, including future ones.
    pub apps: Option<BTreeSet<AppId>>,
}

impl Session {
    /// Adds or updates a submitter in the root bank, and links its account. Returns the association that its batches
    /// are charged to, or `None` if the account is another submitter's; the session must then be dropped.
    pub async fn store_linked_submitter(
        &mut self,
        name: &str,
        shares: u64,
        limits: &ShareLimits,
        account: &SubmitterAccount,
    ) -> Result<Option<AssociationId>> {
        let submitter = self.store_submitter(name, BankId::ROOT, false).await?;
        if !self.link_account(submitter, Some(account)).await? {
            return Ok(None);
        }
        self.store_association(submitter, BankId::ROOT, shares, limits).await?;
        let associations = self.associations_of(submitter).await?;
        let in_root = associations.into_iter().find(|(_, association)| association.bank == BankId::ROOT);
        in_root.map(|(id, _)| Some(id)).ok_or_else(|| Error::Missing(format!("{name} in the root bank")))
    }

    /// Replaces the submitter's linked account. Returns false if the account is another submitter's; the session must
    /// then be dropped.
    pub async fn link_account(&mut self, submitter: SubmitterId, account: Option<&SubmitterAccount>) -> Result<bool> {
        self.execute("DELETE FROM submitter_accounts WHERE submitter_id = $1", params![submitter]).await?;
        let Some(SubmitterAccount { user, apps }) = account else { return Ok(true) };
        let link = "INSERT INTO submitter_accounts (submitter_id, user_id, apps) VALUES ($1, $2, $3)
            ON CONFLICT DO NOTHING RETURNING user_id";
        Ok(self.query_one(link, params![submitter, *user, apps.as_ref().map(Json)]).await?.is_some())
    }

    pub async fn account_of(&mut self, submitter: SubmitterId) -> Result<Option<SubmitterAccount>> {
        let find = "SELECT user_id, apps FROM submitter_accounts WHERE submitter_id = $1";
        let row = self.query_one(find, params![submitter]).await?;
        row.map(|row| Ok(SubmitterAccount { user: row.get("user_id")?, apps: row.json("apps")? })).transpose()
    }

    pub async fn submitter_with_account(&mut self, user: UserId) -> Result<Option<Submitter>> {
        let find =
            "SELECT submitters.* FROM submitter_accounts JOIN submitters ON id = submitter_id WHERE user_id = $1";
        self.query_one(find, params![user]).await?.as_ref().map(read_submitter).transpose()
    }
}
