//! `muster bank`: adds and changes the banks of the fair-share tree.

use super::{parse_name, share_count};
use crate::context::Context;
use anyhow::{Context as _, Result, ensure};
use muster_model::Bank;
use muster_protocol::BankId;
use muster_scheduler::ShareTree;
use serde_json::json;

#[derive(clap::Subcommand)]
pub(crate) enum BankCommand {
    /// Add a bank
    #[command(after_help = "Example:\n  muster bank add physics --shares 3")]
    Add(BankOptions),
    /// Change a bank; `muster shares` lists the banks
    #[command(after_help = "Example:\n  muster bank set physics --parent science")]
    Set(BankOptions),
}

#[derive(clap::Args)]
pub(crate) struct BankOptions {
    /// The bank's name
    #[arg(value_parser = parse_name)]
    name: String,
    /// The parent bank [default: root]
    #[arg(long, value_name = "BANK")]
    parent: Option<String>,
    /// The bank's shares, relative to the other members of its parent [default: 1]
    #[arg(long, value_name = "N", value_parser = share_count())]
    shares: Option<u64>,
    /// A number that is multiplied by <bank_weight> and added to the priority of the bank's submitters [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
}

pub(super) fn find(tree: &ShareTree, name: &str) -> Result<BankId> {
    let found = tree.banks.iter().find(|(_, bank)| bank.name == name).map(|(id, _)| *id);
    found.with_context(|| format!("there is no bank {name:?}; see `muster shares`, or add it with `muster bank add`"))
}

impl BankCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let is_new = matches!(self, BankCommand::Add(_));
        let (BankCommand::Add(given) | BankCommand::Set(given)) = self;
        let mut session = context.project().await?.database.write().await?;
        let tree = session.share_tree(true).await?;
        let name = &given.name;
        let existing_id = if is_new { find(&tree, name).ok() } else { Some(find(&tree, name)?) };
        ensure!(existing_id.is_some() != is_new, "the bank {name} exists; change it with `muster bank set`");
        let new = || Bank { name: name.clone(), parent: Some(BankId::ROOT), shares: 1, priority: 0.0 };
        let mut bank = existing_id.map_or_else(new, |id| tree.banks[&id].clone());
        if let Some(parent) = &given.parent {
            bank.parent = Some(find(&tree, parent)?);
            let mut ancestors = std::iter::successors(bank.parent, |id| tree.banks[id].parent).take(tree.banks.len());
            ensure!(
                !ancestors.any(|id| Some(id) == existing_id),
                "{parent} is within {name}, so {name} cannot be within it; choose another --parent"
            );
        }
        bank.shares = given.shares.unwrap_or(bank.shares);
        bank.priority = given.priority.map_or(bank.priority, f64::from);
        session.store_bank(&bank).await?;
        session.commit().await?;
        let text = format!("{} the bank {name}.", if is_new { "Added" } else { "Changed" });
        context.output.result(json!({"name": name, "shares": bank.shares, "priority": bank.priority}), text)
    }
}
