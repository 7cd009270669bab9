//! Adds and changes the banks of the fair-share tree. A bank is a group of submitters or of other banks.

use crate::Project;
use crate::error::ProjectError::NotFound;
use crate::error::{Result, ensure};
use muster_model::Bank;
use muster_protocol::BankId;
use muster_scheduler::ShareTree;

/// A bank to add or change. A setting that is `None` keeps its value, which for a new bank is the default.
pub struct BankChange {
    pub name: String,
    /// Whether the bank is to be added. Otherwise it must exist.
    pub is_new: bool,
    pub parent: Option<String>,
    pub shares: Option<u64>,
    pub priority: Option<f64>,
}

/// Applies the change and returns the bank as it is stored.
pub async fn store_bank(project: &Project, change: BankChange) -> Result<Bank> {
    let name = &change.name;
    let mut session = project.database.write().await?;
    session.lock_tree_members().await?;
    let lock = true;
    let tree = session.share_tree(lock).await?;
    let found = find_bank(&tree, name);
    let mut bank = if change.is_new {
        ensure!(found.is_err(), Conflict, "the bank {name} exists; change it with `muster bank set`");
        Bank { name: name.clone(), parent: Some(BankId::ROOT), shares: 1, priority: 0.0 }
    } else {
        tree.banks[&found?].clone()
    };
    if let Some(parent) = &change.parent {
        bank.parent = Some(find_bank(&tree, parent)?);
        let mut ancestors = std::iter::successors(bank.parent, |id| tree.banks[id].parent).take(tree.banks.len());
        ensure!(
            !ancestors.any(|id| tree.banks[&id].name == *name),
            Invalid,
            "{parent} is within {name}, so {name} cannot be within it; choose another parent"
        );
    }
    bank.shares = change.shares.unwrap_or(bank.shares);
    bank.priority = change.priority.unwrap_or(bank.priority);
    session.store_bank(&bank).await?;
    session.commit().await?;
    Ok(bank)
}

pub(super) fn find_bank(tree: &ShareTree, name: &str) -> Result<BankId> {
    let found = tree.banks.iter().find(|(_, bank)| bank.name == name).map(|(id, _)| *id);
    found.ok_or_else(|| {
        NotFound(format!("there is no bank {name:?}; see `muster shares`, or add it with `muster bank add`"))
    })
}
