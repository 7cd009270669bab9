//! The command line: parses the arguments, runs a command and prints text or JSON.
//!
//! Internal to muster: nothing here is a stable interface.

mod arguments;
mod batch_changes;
mod batch_ref;
mod commands;
mod context;
mod flag_names;
mod help;
mod listing;
mod logging;
mod output;
mod progress;
mod project_client;
mod remote;
mod wrappers;

use anyhow::{Context as _, Result, ensure};
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser};
use commands::Command;
use context::Context;
use muster_protocol::MasterUrl;
use std::path::PathBuf;
use std::process::ExitCode;

/// The limit on blocking threads, which run rounds, workers, SQLite and file I/O. Each thread takes megabytes, and a
/// burst of small files would otherwise start hundreds.
const MAX_BLOCKING_THREADS: usize = 64;
/// The limit on tokio's worker threads. A cluster's login node has hundreds of cores, but allows a process little
/// address space and few threads.
const MAX_WORKER_THREADS: usize = 32;

/// A volunteer-computing project server for stock BOINC clients
#[derive(Parser)]
#[command(version, max_term_width = 110, after_help = "To see it work:\n  muster demo")]
struct Arguments {
    /// The project's folder
    #[arg(short = 'C', long, value_name = "DIR", env = "MUSTER_PROJECT", default_value = ".", global = true)]
    #[arg(help_heading = "Options of every command")]
    project: PathBuf,
    /// Print JSON: one object, or one object per line for a listing
    #[arg(long, global = true, help_heading = "Options of every command")]
    json: bool,
    /// Run `submit`, `batch` or `shares` on the project at this address, with the token in MUSTER_TOKEN [default: MUSTER_SERVER, unless -C is given]
    #[arg(long, value_name = "URL", global = true, help_heading = "Options of every command")]
    server: Option<MasterUrl>,
    #[command(subcommand)]
    command: Command,
}

/// Returns the definition of every command and option, for parsing, completions and manual pages.
fn definition() -> clap::Command {
    let version = format!("{} (stored format {})", env!("CARGO_PKG_VERSION"), muster_db::MIGRATIONS.len());
    help::with_layout(with_switches(Arguments::command().long_version(version)))
}

/// Lets `--beta` turn a setting on, and `--beta=false` off, for every option whose value is called `BOOL`.
fn with_switches(command: clap::Command) -> clap::Command {
    let as_switch = |arg: clap::Arg| match arg.get_value_names().is_some_and(|names| names == ["BOOL"]) {
        true => arg.num_args(0..=1).require_equals(true).default_missing_value("true").hide_possible_values(true),
        false => arg,
    };
    command.mut_args(as_switch).mut_subcommands(with_switches)
}

/// Runs the command that the process's arguments name.
pub fn main() -> std::io::Result<ExitCode> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_WORKER_THREADS))
        .enable_all()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .build()?
        .block_on(run()))
}

/// Returns the server to use, or `None` for a local project. `--server` and `-C` each override both `MUSTER_SERVER` and
/// `MUSTER_PROJECT`.
fn chosen_server(option: Option<MasterUrl>, has_project_option: bool) -> Result<Option<MasterUrl>> {
    ensure!(!(option.is_some() && has_project_option), "-C and --server each name a project; leave out one");
    if option.is_some() || has_project_option {
        return Ok(option);
    }
    let variable = std::env::var_os("MUSTER_SERVER").filter(|url| !url.is_empty());
    variable.map(|url| url.to_string_lossy().parse()).transpose().context("MUSTER_SERVER cannot be used")
}

async fn run() -> ExitCode {
    let matches = arguments::parse_arguments(definition());
    let parsed = Arguments::from_arg_matches(&matches);
    let Arguments { project, json, server, command } = parsed.unwrap_or_else(|error| error.exit());
    let has_project_option = matches.value_source("project") == Some(ValueSource::CommandLine);
    let outcome = async {
        let context = Context::new(project, json, chosen_server(server, has_project_option)?);
        let outcome = command.run(&context).await;
        context.close().await;
        outcome
    };
    match outcome.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::StdoutClosed>() => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
