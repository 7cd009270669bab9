//! Adds and changes submitters: their shares and limits in a bank (a group of submitters), their quota, and their
//! linked account.

use super::banks::find_bank;
use crate::Project;
use crate::error::ProjectError::NotFound;
use crate::error::{Result, bail, ensure};
use muster_db::{Session, SubmitterAccount};
use muster_model::ShareLimits;
use muster_protocol::{BankId, SubmitterId, UserId};
use serde::Serialize;

/// A submitter to add to a bank or to change in it. A setting that is `None` keeps its value, and one that is
/// `Some(None)` is cleared.
pub struct SubmitterChange<'a> {
    pub name: &'a str,
    /// Whether the submitter is to be added to the bank. Otherwise they must be in it.
    pub is_new: bool,
    /// `None` means the submitter's default bank, or the root bank for a new submitter.
    pub bank: Option<&'a str>,
    pub make_bank_default: bool,
    pub shares: Option<u64>,
    pub operator: Option<bool>,
    pub max_queued_jobs: Option<Option<u64>>,
    pub max_running_jobs: Option<Option<u64>>,
    pub max_cores: Option<Option<u64>>,
    pub max_gpus: Option<Option<u64>>,
    /// A value of [`muster_db::Submitter::max_storage`].
    pub max_storage: Option<Option<u64>>,
    /// The user whose account key acts as this submitter.
    pub account: Option<Option<UserId>>,
    /// The names of the apps that the account may submit to. Clearing them allows every app.
    pub account_apps: Option<Option<&'a [String]>>,
}

/// A submitter's place in one bank.
#[derive(Serialize)]
pub struct BankMember {
    pub name: String,
    pub bank: String,
    pub shares: u64,
    pub operator: bool,
}

pub async fn store_submitter(project: &Project, change: &SubmitterChange<'_>) -> Result<BankMember> {
    let name = change.name;
    let mut session = project.database.write().await?;
    session.lock_tree_members().await?;
    let tree = session.share_tree(false).await?;
    let existing = session.submitter_named(name).await?;
    let default_bank = existing.as_ref().map(|submitter| submitter.default_bank);
    let bank = match change.bank {
        Some(bank) => find_bank(&tree, bank)?,
        None => default_bank.unwrap_or(BankId::ROOT),
    };
    let default_bank = if change.make_bank_default { bank } else { default_bank.unwrap_or(bank) };
    let operator = change.operator.unwrap_or(existing.is_some_and(|submitter| submitter.operator));
    let id = session.store_submitter(name, default_bank, operator).await?;

    let association = session.associations_of(id).await?.into_values().find(|association| association.bank == bank);
    let bank_name = &tree.banks[&bank].name;
    ensure!(
        change.is_new || association.is_some(),
        NotFound,
        "there is no submitter {name} in the bank {bank_name}; see `muster shares`, or use `muster submitter add`"
    );
    ensure!(
        !change.is_new || association.is_none(),
        Conflict,
        "{name} is in the bank {bank_name} already; use `muster submitter set`, or name another bank"
    );
    let shares = change.shares.or(association.as_ref().map(|association| association.shares)).unwrap_or(1);
    let stored = association.map(|association| association.limits).unwrap_or_default();
    let limits = ShareLimits {
        queued_jobs: change.max_queued_jobs.unwrap_or(stored.queued_jobs),
        running_jobs: change.max_running_jobs.unwrap_or(stored.running_jobs),
        cores: change.max_cores.unwrap_or(stored.cores),
        gpus: change.max_gpus.unwrap_or(stored.gpus),
        ..stored
    };
    session.store_association(id, bank, shares, &limits).await?;
    if let Some(bytes) = change.max_storage {
        session.set_max_storage(id, bytes).await?;
    }
    link_account(&mut session, id, change).await?;
    session.commit().await?;
    Ok(BankMember { name: name.into(), bank: bank_name.clone(), shares, operator })
}

async fn link_account(session: &mut Session, submitter: SubmitterId, change: &SubmitterChange<'_>) -> Result<()> {
    let existing = session.account_of(submitter).await?;
    let Some(user) = change.account.unwrap_or(existing.as_ref().map(|account| account.user)) else {
        ensure!(
            change.account_apps.is_none(),
            Invalid,
            "a list of apps needs an account to apply to; name the account too"
        );
        session.link_account(submitter, None).await?;
        return Ok(());
    };
    let known = session.apps().await?;
    let id_of = |name: &String| {
        let app = known.values().find(|app| app.name == *name);
        app.map(|app| app.id).ok_or_else(|| NotFound(format!("there is no app {name:?}; see `muster app list`")))
    };
    let apps = match change.account_apps {
        None => existing.and_then(|account| account.apps),
        Some(None) => None,
        Some(Some(names)) => Some(names.iter().map(id_of).collect::<Result<_>>()?),
    };
    if !session.link_account(submitter, Some(&SubmitterAccount { user, apps })).await? {
        let other = session.submitter_with_account(user).await?.map(|other| other.name).unwrap_or_default();
        bail!(
            Conflict,
            "that account is linked to the submitter {other}; unlink it with `muster submitter set {other} --account none`"
        );
    }
    Ok(())
}
