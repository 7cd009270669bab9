//! `muster bank`: adds and changes banks, the groups of submitters (or of other banks) in the fair-share tree.

use super::{parse_name, share_count};
use crate::context::Context;
use anyhow::Result;
use muster_project::operations::{BankChange, store_bank};
use serde::Serialize;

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

#[derive(Serialize)]
struct BankReport<'a> {
    name: &'a str,
    shares: u64,
    priority: f64,
}

impl BankCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let is_new = matches!(self, BankCommand::Add(_));
        let (BankCommand::Add(options) | BankCommand::Set(options)) = self;
        let BankOptions { name, parent, shares, priority } = options;
        let change = BankChange { name, is_new, parent, shares, priority: priority.map(f64::from) };
        let bank = store_bank(context.project().await?, change).await?;
        let name = &bank.name;
        let text = format!("{} the bank {name}.", if is_new { "Added" } else { "Changed" });
        context.output.result(BankReport { name, shares: bank.shares, priority: bank.priority }, text)
    }
}
