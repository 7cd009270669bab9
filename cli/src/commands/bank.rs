//! `muster bank`: adds, changes, lists, renames and removes banks, the groups of submitters (or of other banks) in the fair-share tree.

use super::housekeeping::{Rename, report_removal};
use super::{parse_name, share_count};
use crate::context::Context;
use crate::listing::{Listing, columns};
use anyhow::Result;
use muster_project::operations::{BankChange, remove_bank, rename_bank, store_bank};
use serde::Serialize;

#[derive(clap::Subcommand)]
pub(crate) enum BankCommand {
    /// Add a bank
    #[command(after_help = "Example:\n  muster bank add physics --shares 3")]
    Add(BankOptions),
    /// Change a bank
    #[command(after_help = "Example:\n  muster bank set physics --parent science")]
    Set(BankOptions),
    /// List the banks; `muster shares` shows their usage
    #[command(after_help = "Example:\n  muster bank list")]
    List,
    /// Rename a bank
    #[command(after_help = "Example:\n  muster bank rename physics astronomy")]
    Rename(Rename),
    /// Remove a bank that has no submitters and no banks within it
    #[command(after_help = "Example:\n  muster bank remove physics")]
    Remove {
        /// The bank's name
        name: String,
    },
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

#[derive(Serialize)]
struct BankRow<'a> {
    name: &'a str,
    parent: Option<&'a str>,
    shares: u64,
    priority: f64,
    submitters: Vec<&'a str>,
}
columns!(BankRow<'_>: name, parent, shares, priority, submitters);

impl BankCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let is_new = matches!(self, BankCommand::Add(_));
        let project = context.project().await?;
        let options = match self {
            BankCommand::Add(options) | BankCommand::Set(options) => options,
            BankCommand::List => return list(context).await,
            BankCommand::Rename(names) => {
                rename_bank(project, &names.name, &names.new_name).await?;
                return names.report(context, "bank");
            }
            BankCommand::Remove { name } => {
                remove_bank(project, &name).await?;
                return report_removal(context, "bank", &name);
            }
        };
        let BankOptions { name, parent, shares, priority } = options;
        let change = BankChange { name, is_new, parent, shares, priority: priority.map(f64::from) };
        let bank = store_bank(project, change).await?;
        let name = &bank.name;
        let text = format!("{} the bank {name}.", if is_new { "Added" } else { "Changed" });
        context.output.result(BankReport { name, shares: bank.shares, priority: bank.priority }, text)
    }
}

async fn list(context: &Context) -> Result<()> {
    let lock = false;
    let tree = context.project().await?.database.snapshot().await?.share_tree(lock).await?;
    Listing::new(context.output).page(tree.banks.iter().map(|(&id, bank)| {
        let members = tree.associations.values().filter(|member| member.bank == id);
        BankRow {
            name: &bank.name,
            parent: bank.parent.map(|parent| tree.banks[&parent].name.as_str()),
            shares: bank.shares,
            priority: bank.priority,
            submitters: members.map(|member| member.submitter.as_str()).collect(),
        }
    }))
}
