//! `muster bank`: adds and changes the banks of the fair-share tree.

use super::{parse_name, share_count};
use crate::context::Context;
use anyhow::{Context as _, Result, ensure};
use muster_protocol::BankId;
use muster_scheduler::{Bank, Tree};
use serde_json::json;

#[derive(clap::Subcommand)]
pub(crate) enum BankCommand {
    /// Add a bank
    #[command(after_help = "Example:\n  muster bank add physics --shares 3")]
    Add(Settings),
    /// Change one; `muster shares` lists them
    #[command(after_help = "Example:\n  muster bank set physics --parent science")]
    Set(Settings),
}

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// The bank's name
    #[arg(value_parser = parse_name)]
    name: String,
    /// The bank that it is in [default: root]
    #[arg(long, value_name = "BANK")]
    parent: Option<String>,
    /// What it is entitled to, beside the others in that bank [default: 1]
    #[arg(long, value_name = "N", value_parser = share_count())]
    shares: Option<u64>,
    /// Added to its submitters' priority, times <bank_weight> [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
}

pub(super) fn find(tree: &Tree, name: &str) -> Result<BankId> {
    let found = tree.banks.iter().find(|it| it.1.name == name).map(|it| *it.0);
    found.with_context(|| format!("there is no bank {name:?}; see `muster shares`, or add it with `muster bank add`"))
}

impl BankCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let is_new = matches!(self, BankCommand::Add(_));
        let (BankCommand::Add(given) | BankCommand::Set(given)) = self;
        let mut session = context.project().await?.database.write().await?;
        let tree = session.tree(true).await?;
        let name = &given.name;
        let own = if is_new { find(&tree, name).ok() } else { Some(find(&tree, name)?) };
        ensure!(own.is_some() != is_new, "the bank {name} exists; change it with `muster bank set`");
        let new = || Bank { name: name.clone(), parent: Some(BankId::ROOT), shares: 1, priority: 0.0 };
        let mut bank = own.map_or_else(new, |id| tree.banks[&id].clone());
        if let Some(parent) = &given.parent {
            bank.parent = Some(find(&tree, parent)?);
            let mut above = std::iter::successors(bank.parent, |id| tree.banks[id].parent).take(tree.banks.len());
            ensure!(
                !above.any(|id| Some(id) == own),
                "{parent} is within {name}, so {name} cannot be within it; choose another --parent"
            );
        }
        (bank.shares, bank.priority) =
            (given.shares.unwrap_or(bank.shares), given.priority.map_or(bank.priority, f64::from));
        session.store_bank(&bank).await?;
        session.commit().await?;
        let text = format!("{} the bank {name}.", if is_new { "Added" } else { "Changed" });
        context.output.result(json!({"name": name, "shares": bank.shares, "priority": bank.priority}), text)
    }
}
