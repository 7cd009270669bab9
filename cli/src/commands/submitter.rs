//! `muster submitter`: adds, changes, lists, renames and removes submitters. Shares and limits are per bank (a group of
//! submitters).

use super::housekeeping::{Rename, report_removal};
use super::{parse_name, share_count, user};
use crate::context::Context;
use crate::listing::{Listing, columns};
use crate::output::counted;
use anyhow::Result;
use muster_db::Submitter;
use muster_project::operations::{
    SubmitterChange, remove_from_bank, remove_submitter, rename_submitter, store_submitter,
};
use muster_project::storage::StorageUse;
use muster_protocol::units::{parse_size, size_text};
use serde::Serialize;

#[derive(clap::Subcommand)]
pub(crate) enum SubmitterCommand {
    /// Add a submitter, or add an existing one to another bank
    #[command(after_help = "Example:\n  muster submitter add ada --bank physics --shares 3")]
    Add(SubmitterOptions),
    /// Change a submitter's account, or their shares or limits in one bank
    #[command(
        after_help = "Examples:\n  muster submitter set ada --max-cores 1000 --max-gpus none\n  muster submitter set ada --account ada@example.org --account-apps fold,dock"
    )]
    Set(SubmitterOptions),
    /// List the submitters, with the disk space that each uses; `muster shares` shows their shares and usage
    #[command(after_help = "Example:\n  muster submitter list")]
    List,
    /// Rename a submitter. Their tokens, batches and shares stay
    #[command(after_help = "Example:\n  muster submitter rename ada lovelace")]
    Rename(Rename),
    /// Remove a submitter and their tokens, once their batches are retired
    #[command(after_help = "Examples:\n  muster submitter remove ada\n  muster submitter remove ada --bank physics")]
    Remove {
        /// The submitter's name
        name: String,
        /// Only take the submitter out of this bank
        #[arg(long)]
        bank: Option<String>,
    },
}

#[derive(clap::Args)]
pub(crate) struct SubmitterOptions {
    /// The submitter's name
    #[arg(value_parser = parse_name)]
    name: String,
    /// The bank that the shares and limits apply to [default: root for a new submitter, otherwise their default bank]
    #[arg(long)]
    bank: Option<String>,
    /// Make this the default bank, which is charged when `submit` names none. At first it is the bank that the
    /// submitter was added to
    #[arg(long, requires = "bank")]
    default: bool,
    /// The submitter's shares, relative to the other members of that bank [default: 1]
    #[arg(long, value_name = "N", value_parser = share_count())]
    shares: Option<u64>,
    /// Let the submitter's tokens access every batch, and use urgency above 16, targets and --credit
    #[arg(long, value_name = "BOOL")]
    operator: Option<bool>,
    /// Refuse a submission that would leave the submitter with more unfinished tasks than this. The value none removes
    /// this limit, or any other --max limit
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    max_queued_jobs: Option<Limit>,
    /// The maximum number of instances in progress
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    max_running_jobs: Option<Limit>,
    /// The maximum number of cores that the instances in progress may use
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    max_cores: Option<Limit>,
    /// The maximum number of GPUs that the instances in progress may use
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    max_gpus: Option<Limit>,
    /// The submitter's quota for inputs and outputs in all banks: a size, none, or default to use
    /// <max_submitter_storage>
    #[arg(long, value_name = "SIZE", value_parser = parse_quota)]
    max_storage: Option<Quota>,
    /// The user who acts as this submitter in the site's portal, and whose account key does so in BOINC's remote
    /// submission RPCs, or none
    #[arg(long, value_name = "EMAIL")]
    account: Option<String>,
    /// The apps that this account may submit to, or all [default: all]
    #[arg(long, value_name = "APP,...", value_delimiter = ',')]
    account_apps: Option<Vec<String>>,
}

/// The value of a `--max` option; `None` means no limit.
#[derive(Clone, Copy)]
struct Limit(Option<u64>);

fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    match text {
        "none" => Ok(Limit(None)),
        _ => text.parse().map(|max| Limit(Some(max))).or(Err("write a whole number, or none")),
    }
}

/// A value of [`Submitter::max_storage`].
#[derive(Clone, Copy)]
struct Quota(Option<u64>);

fn parse_quota(text: &str) -> Result<Quota, String> {
    match text {
        "default" => Ok(Quota(None)),
        "none" => Ok(Quota(Some(Submitter::UNLIMITED))),
        _ => parse_size(text)
            .map(|bytes| Quota(Some(bytes)))
            .map_err(|error| format!("{error}; or write none or default")),
    }
}

impl SubmitterCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let is_new = matches!(self, SubmitterCommand::Add(_));
        match self {
            SubmitterCommand::Add(options) | SubmitterCommand::Set(options) => options.store(context, is_new).await,
            SubmitterCommand::List => list(context).await,
            SubmitterCommand::Rename(names) => {
                rename_submitter(context.project().await?, &names.name, &names.new_name).await?;
                names.report(context, "submitter")
            }
            SubmitterCommand::Remove { name, bank: None } => {
                remove_submitter(context.project().await?, &name).await?;
                report_removal(context, "submitter", &name)
            }
            SubmitterCommand::Remove { name, bank: Some(bank) } => {
                remove_from_bank(context.project().await?, &name, &bank).await?;
                report_removal(context, &format!("bank {bank}'s member"), &name)
            }
        }
    }
}

#[derive(Serialize)]
struct SubmitterRow<'a> {
    name: String,
    default_bank: &'a str,
    operator: bool,
    account: Option<String>,
    account_apps: Option<AllowedApps<'a>>,
    used_bytes: u64,
    quota_bytes: Option<u64>,
    space: String,
    quota: Option<String>,
}
columns!(SubmitterRow<'_>: name, default_bank, operator, account, account_apps, space, quota);

/// The apps that an account may submit to, which are printed as `"all"` or as a list of names.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum AllowedApps<'a> {
    All,
    #[serde(untagged)]
    Named(Vec<&'a str>),
}

async fn list(context: &Context) -> Result<()> {
    let project = context.project().await?;
    let mut session = project.database.snapshot().await?;
    let submitters = session.submitters().await?;
    let lock = false;
    let banks = session.share_tree(lock).await?.banks;
    let apps = session.apps().await?;
    let mut rows = Vec::new();
    for submitter in submitters {
        let account = session.account_of(submitter.id).await?;
        let users = session.users_by_id(account.as_ref().map(|account| account.user).as_slice()).await?;
        let account_apps = account.map(|account| match account.apps {
            Some(ids) => AllowedApps::Named(ids.iter().filter_map(|id| Some(apps.get(id)?.name.as_str())).collect()),
            None => AllowedApps::All,
        });
        let StorageUse { used_bytes, quota_bytes, .. } = StorageUse::load(project, &mut session, &submitter).await?;
        rows.push(SubmitterRow {
            name: submitter.name,
            default_bank: &banks[&submitter.default_bank].name,
            operator: submitter.operator,
            account: users.into_values().next().map(|user| user.email),
            account_apps,
            used_bytes,
            quota_bytes,
            space: size_text(used_bytes),
            quota: quota_bytes.map(size_text),
        });
    }
    Listing::new(context.output).page(rows)
}

impl SubmitterOptions {
    async fn store(self, context: &Context, is_new: bool) -> Result<()> {
        let project = context.project().await?;
        let account = match self.account.as_deref() {
            None => None,
            Some("none") => Some(None),
            Some(email) => Some(Some(user::find(project, email).await?.id)),
        };
        let change = SubmitterChange {
            name: &self.name,
            is_new,
            bank: self.bank.as_deref(),
            make_bank_default: self.default,
            shares: self.shares,
            operator: self.operator,
            max_queued_jobs: self.max_queued_jobs.map(|Limit(max)| max),
            max_running_jobs: self.max_running_jobs.map(|Limit(max)| max),
            max_cores: self.max_cores.map(|Limit(max)| max),
            max_gpus: self.max_gpus.map(|Limit(max)| max),
            max_storage: self.max_storage.map(|Quota(bytes)| bytes),
            account,
            account_apps: self.account_apps.as_deref().map(|names| (names != ["all"]).then_some(names)),
        };
        let member = store_submitter(project, &change).await?;
        let text = format!("{} has {} in the bank {}.", member.name, counted(member.shares, "share"), member.bank);
        context.output.result(member, text)
    }
}
