//! The commands, one file for each noun or verb.

mod app;
mod audit;
mod backup;
mod bank;
mod batch;
mod check;
mod completions;
mod create_work;
mod demo;
mod explain;
mod host;
mod housekeeping;
mod import;
mod init;
mod invitation;
mod locations;
mod man_pages;
mod plan_class;
mod repair;
mod request_file;
mod result;
mod serve;
mod set_url;
mod shares;
mod sign;
mod stage_file;
mod status;
mod submit;
mod submitter;
mod team;
mod token;
mod trickle;
mod try_task;
mod user;
mod version;
mod workers;

use crate::context::Context;
use anyhow::Result;
use clap::Subcommand;
use muster_config::PreferencesFile;
use muster_project::operations::NamedFile;
use std::net::SocketAddr;
use std::path::Path;

/// How many rows a listing reads at a time.
const PAGE_SIZE: usize = 1000;

#[derive(Subcommand)]
pub(crate) enum Command {
    Demo(demo::Demo),
    Init(init::Init),
    Import(import::Import),
    Serve(serve::Serve),
    SetUrl(set_url::SetUrl),
    /// Add, change, list, rename and remove apps
    #[command(subcommand)]
    App(app::AppCommand),
    /// Add, deprecate and list the programs of apps
    #[command(subcommand)]
    Version(version::VersionCommand),
    Sign(sign::Sign),
    Try(Box<try_task::Try>),
    Submit(Box<submit::Submit>),
    CreateWork(Box<create_work::CreateWork>),
    StageFile(stage_file::StageFile),
    DirHierPath(stage_file::DirHierPath),
    /// Follow, fetch, retry, pause, cancel and remove batches of tasks
    #[command(subcommand)]
    Batch(batch::BatchCommand),
    /// Show the banks and submitters, with their shares and usage
    #[command(after_help = "Example:\n  muster shares")]
    Shares,
    /// Add, change, list and remove banks, which group submitters for fair share
    #[command(subcommand)]
    Bank(bank::BankCommand),
    /// Add, change, list and remove submitters, with their shares and limits
    #[command(subcommand)]
    Submitter(submitter::SubmitterCommand),
    /// Make, list and revoke tokens for the API
    #[command(subcommand)]
    Token(token::TokenCommand),
    Status(status::Status),
    Explain(explain::Explain),
    /// Try plan classes on a saved scheduler request
    #[command(subcommand)]
    PlanClass(plan_class::PlanClassCommand),
    Check(check::Check),
    /// Check that the ledger, totals, states and files agree
    #[command(after_help = "Example:\n  muster audit")]
    Audit {
        /// Also read every program, input and needed output, and compare it with its digest
        #[arg(long)]
        contents: bool,
    },
    Repair(repair::Repair),
    Backup(backup::Backup),
    Restore(backup::Restore),
    /// Add, change, list and delete accounts
    #[command(subcommand)]
    User(user::UserCommand),
    /// Make and revoke codes for signing up
    #[command(subcommand)]
    Invitation(invitation::InvitationCommand),
    /// List teams
    #[command(subcommand)]
    Team(team::TeamCommand),
    /// List and change volunteers' computers
    #[command(subcommand)]
    Host(host::HostCommand),
    /// List the instances of tasks, and explain their credit
    #[command(subcommand)]
    Result(result::ResultCommand),
    /// Read, handle and send the messages of running tasks
    #[command(subcommand)]
    Trickle(trickle::TrickleCommand),
    #[command(flatten)]
    Worker(workers::WorkerCommand),
    Completions(completions::Completions),
    ManPages(man_pages::ManPages),
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Command::Demo(command) => command.run(context).await,
            Command::Init(command) => command.run(context).await,
            Command::Import(command) => command.run(context).await,
            Command::Serve(command) => command.run(context).await,
            Command::SetUrl(command) => command.run(context).await,
            Command::App(command) => command.run(context).await,
            Command::Version(command) => command.run(context).await,
            Command::Try(command) => command.run(context).await,
            Command::Submit(command) => command.run(context).await,
            Command::CreateWork(command) => command.run(context).await,
            Command::StageFile(command) => command.run(context).await,
            Command::DirHierPath(command) => command.run(context).await,
            Command::Batch(command) => command.run(context).await,
            Command::Shares => shares::run(context).await,
            Command::Bank(command) => command.run(context).await,
            Command::Submitter(command) => command.run(context).await,
            Command::Token(command) => command.run(context).await,
            Command::Sign(command) => command.run(context).await,
            Command::Invitation(command) => command.run(context).await,
            Command::Status(command) => command.run(context).await,
            Command::Explain(command) => command.run(context).await,
            Command::PlanClass(command) => command.run(context),
            Command::Check(command) => command.run(context).await,
            Command::Trickle(command) => command.run(context).await,
            Command::Audit { contents } => audit::run(context, contents).await,
            Command::Repair(command) => command.run(context).await,
            Command::Backup(command) => command.run(context).await,
            Command::Restore(command) => command.run(context).await,
            Command::User(command) => command.run(context).await,
            Command::Host(command) => command.run(context).await,
            Command::Result(command) => command.run(context).await,
            Command::Team(command) => command.run(context).await,
            Command::Worker(command) => command.run(context).await,
            Command::Completions(command) => command.run(context),
            Command::ManPages(command) => command.run(context),
        }
    }
}

/// Splits `[NAME=]PATH`, where the path is relative to `folder`. An argument that names an existing file is not split,
/// even if it contains `=`.
fn split_name<'a>(argument: &'a str, folder: &Path) -> (Option<&'a str>, &'a str) {
    let exists = |path: &str| folder.join(path).exists();
    match argument.split_once('=') {
        // If neither path exists, pick the likelier one for the error message: `runs/T=300/in` is a single path.
        Some((name, path)) if !exists(argument) && (exists(path) || !name.contains('/') || !path.contains('/')) => {
            (Some(name), path)
        }
        _ => (None, argument),
    }
}

fn named_file(argument: &str) -> NamedFile {
    let (name, path) = split_name(argument, Path::new(""));
    NamedFile::from_path(name, Path::new(path))
}

fn read_preferences(path: &Path, kind: PreferencesFile) -> Result<String> {
    let (xml, warnings) = muster_config::load(path, |text, diagnostics| kind.read(text, diagnostics))?;
    crate::output::warn(warnings.iter());
    Ok(xml)
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let numeric = text.replace("localhost:", "127.0.0.1:");
    numeric.parse().map_err(|_| "write an IP address and a port, such as 127.0.0.1:8080")
}

fn parse_venue(name: &str) -> Result<String, &'static str> {
    let is_valid = muster_project::accounts::is_venue(name);
    is_valid.then(|| name.into()).ok_or("use letters, digits and . _ -, such as home, work or school")
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_valid = muster_protocol::names::is_plain(name) && (1..=64).contains(&name.len());
    is_valid.then(|| name.into()).ok_or("use up to 64 letters, digits and . _ -")
}

fn share_count() -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(..=1_000_000_000_000)
}

fn parse_amount(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|number| (0.0..=1e15).contains(number));
    amount.ok_or("write a number from 0 to 1e15, such as 0.5 or 1e-6")
}

fn parse_fpops(text: &str) -> Result<f64, &'static str> {
    let fpops = text.parse().ok().filter(|fpops| (1.0..=1e24).contains(fpops));
    fpops.ok_or("write a number from 1 to 1e24, such as 3.6e12")
}

fn replica_count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=100)
}
