//! The commands that run one pass of a worker (background work that replaces a BOINC daemon), and `muster retry`.

mod observer;
mod options;

use crate::context::{Context, stop_on_signal};
use crate::output::{self, OrderedMap, counted};
use anyhow::{Result, ensure};
use muster_db::{StoredFailure, WorkerKind};
use muster_project::error::{Outage, ProjectError};
use muster_project::observer::WorkerCounts;
use muster_project::operations::{finish_abandoned_operations, stored_failures};
use muster_server::workers::{self, WorkerOptions};
use observer::ConsoleObserver;
use options::{DeleteFiles, DryRun, Dump, JobSelectionFlags, Purge, UpdateStats};
use serde::Serialize;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

#[derive(clap::Subcommand)]
pub(crate) enum WorkerCommand {
    /// Retry now the work that `status` shows as held up
    #[command(after_help = "Examples:\n  muster retry --dry-run\n  muster retry --app fold")]
    #[command(mut_arg("batch", |arg| arg.hide(true)), mut_arg("max", |arg| arg.hide(true)))]
    Retry(JobSelectionFlags),
    /// Time out overdue instances and replace them
    #[command(after_help = "Example:\n  muster transition --mod 2 0")]
    Transition(JobSelectionFlags),
    /// Compare returned outputs and grant credit
    #[command(after_help = "Example:\n  muster validate --app fold --dry-run")]
    Validate(JobSelectionFlags),
    /// Run the assimilators on the tasks that have ended
    #[command(after_help = "Example:\n  muster assimilate --app fold")]
    Assimilate(JobSelectionFlags),
    /// Start the tasks of later stages whose parents are validated
    #[command(after_help = "Example:\n  muster release-tasks")]
    ReleaseTasks(DryRun),
    /// Delete unneeded inputs, and outputs that have been collected
    #[command(after_help = "Example:\n  muster delete-files --dry-run")]
    DeleteFiles(DeleteFiles),
    /// Move finished tasks whose files are deleted to archives/
    #[command(after_help = "Example:\n  muster purge --min-age-days 7 --gzip")]
    Purge(Purge),
    /// Decay idle accounts' recent credit, and measure the speed cap
    #[command(after_help = "Example:\n  muster update-stats")]
    UpdateStats(UpdateStats),
    /// Write the statistics export, which is served at stats/
    #[command(after_help = "Example:\n  muster dump --out /srv/www/stats --retry-period 60")]
    Dump(Dump),
    /// Run the handlers of messages from running tasks
    #[command(after_help = "Example:\n  muster handle-trickles --variety progress")]
    HandleTrickles {
        /// Only messages of this variety
        #[arg(long)]
        variety: Option<String>,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Run the generator of each app whose queue is low
    #[command(after_help = "Example:\n  muster generate --app fold")]
    Generate {
        /// Run only this app's generator
        #[arg(long)]
        app: Option<String>,
        #[command(flatten)]
        dry_run: DryRun,
    },
}

#[derive(Serialize)]
struct PassReport {
    #[serde(flatten)]
    counts: OrderedMap<&'static str, u64>,
    dry_run: bool,
}

#[derive(Serialize)]
struct RetryReport {
    retried: u64,
    dry_run: bool,
}

impl WorkerCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (worker, options) = match self {
            WorkerCommand::Retry(jobs) => return retry(context, &jobs.worker_options(context).await?).await,
            WorkerCommand::Dump(dump) => return dump_with_retries(context, &dump).await,
            WorkerCommand::Transition(jobs) => (WorkerKind::Transition, jobs.worker_options(context).await?),
            WorkerCommand::Validate(jobs) => (WorkerKind::Validate, jobs.worker_options(context).await?),
            WorkerCommand::Assimilate(jobs) => (WorkerKind::Assimilate, jobs.worker_options(context).await?),
            WorkerCommand::ReleaseTasks(dry_run) => (WorkerKind::ReleaseTasks, dry_run.worker_options()),
            WorkerCommand::DeleteFiles(options) => (WorkerKind::DeleteFiles, options.worker_options(context).await?),
            WorkerCommand::Purge(options) => (WorkerKind::Purge, options.worker_options(context).await?),
            WorkerCommand::UpdateStats(options) => (WorkerKind::UpdateStats, options.worker_options()),
            WorkerCommand::HandleTrickles { variety, dry_run } => {
                (WorkerKind::HandleTrickles, WorkerOptions { variety, ..dry_run.worker_options() })
            }
            WorkerCommand::Generate { app, dry_run } => {
                let app = super::app::id_of(context, app.as_deref()).await?;
                (WorkerKind::Generate, WorkerOptions { app, ..dry_run.worker_options() })
            }
        };
        let stop = stop_on_signal()?;
        let dry_run = options.dry_run;
        let tally = run_pass(context, worker, options, &stop).await?;
        report(context, worker, &tally, dry_run, &stop)
    }
}

async fn run_pass(
    context: &Context,
    worker: WorkerKind,
    options: WorkerOptions,
    stop: &CancellationToken,
) -> Result<WorkerCounts, ProjectError> {
    let project = context.project().await?;
    // Credit needs valid plan classes, because they decide which versions count as CPU versions.
    if worker == WorkerKind::Validate {
        project.check_config_files()?;
    }
    // Retiring a large batch leaves the release of its files to a server, and none may be running.
    if matches!(worker, WorkerKind::DeleteFiles | WorkerKind::Purge) && !options.dry_run {
        stop.run_until_cancelled(finish_abandoned_operations(project)).await.transpose()?;
    }
    let observer = Arc::new(ConsoleObserver::new(worker, context.output));
    let tally = workers::run_pass(project, worker, options, observer.clone(), stop.clone()).await;
    observer.finish();
    tally
}

fn report(
    context: &Context,
    worker: WorkerKind,
    tally: &WorkerCounts,
    dry_run: bool,
    stop: &CancellationToken,
) -> Result<()> {
    let mut counts = Vec::new();
    let mut phrases = Vec::new();
    for (key, noun) in counters(worker) {
        let count = tally.get(key).copied().unwrap_or(0);
        counts.push((key, count));
        phrases.push(if key == "waiting" { format!("{count} {noun}") } else { counted(count, noun) });
    }
    let text = format!("{} {}.", if dry_run { "Would handle" } else { "Handled" }, phrases.join(", "));
    context.output.result(PassReport { counts: OrderedMap(counts), dry_run }, text)?;
    ensure!(!stop.is_cancelled(), "interrupted; the work done so far is saved, so run the command again for the rest");
    Ok(())
}

/// Returns the JSON key of each of the worker's counters, with its noun for the text output.
fn counters(worker: WorkerKind) -> Vec<(&'static str, &'static str)> {
    let tasks = ("workunits", "task");
    let waiting = ("waiting", "waiting");
    let users = ("users", "user");
    let teams = ("teams", "team");
    let hosts = ("hosts", "host");
    let counters: &[_] = match worker {
        WorkerKind::Transition => &[tasks],
        WorkerKind::Validate => &[tasks, ("valid_results", "valid instance"), waiting],
        WorkerKind::Assimilate => &[tasks, waiting],
        WorkerKind::ReleaseTasks => &[("stages", "stage"), ("workunits", "released task"), waiting],
        WorkerKind::DeleteFiles => &[tasks, ("outputs", "output"), ("inputs", "input"), ("orphans", "orphan"), waiting],
        WorkerKind::Purge => &[tasks, ("results", "instance"), ("trickles", "message")],
        WorkerKind::UpdateStats => &[users, teams, hosts, ("versions", "version")],
        WorkerKind::Dump => {
            &[users, teams, hosts, ("users_deleted", "deleted user"), ("hosts_deleted", "deleted host")]
        }
        WorkerKind::HandleTrickles => &[("trickles", "message"), waiting],
        WorkerKind::Generate => &[("runs", "run"), ("workunits", "new task"), waiting],
        WorkerKind::RunDaemons => &[],
    };
    counters.to_vec()
}

async fn dump_with_retries(context: &Context, dump: &Dump) -> Result<()> {
    let stop = stop_on_signal()?;
    loop {
        let options = dump.worker_options();
        let dry_run = options.dry_run;
        let error = match run_pass(context, WorkerKind::Dump, options, &stop).await {
            Ok(tally) => return report(context, WorkerKind::Dump, &tally, dry_run, &stop),
            Err(error) => error,
        };
        let (Some(Outage::Database), Some(period)) = (error.outage(), dump.retry_period()) else {
            return Err(error.into());
        };
        output::warn([format!("{error:#}; trying again in {} s", period.as_secs())]);
        if stop.run_until_cancelled(tokio::time::sleep(period)).await.is_none() {
            return Err(error.into());
        }
    }
}

async fn retry(context: &Context, options: &WorkerOptions) -> Result<()> {
    ensure!(
        options.filter.batch.is_none() && options.max_jobs.is_none(),
        "retry takes no --batch or --max; choose by --app or by id. For failed tasks, use `muster batch retry`"
    );
    let show = |failure: &StoredFailure| {
        if options.dry_run && !context.output.json {
            let _ = context.output.add(stored_failures::describe(failure, 1));
        }
    };
    let count = workers::retry(context.project().await?, options, show).await?;
    let text = format!("{count} {} be tried again.", if options.dry_run { "would" } else { "will" });
    context.output.result(RetryReport { retried: count, dry_run: options.dry_run }, text)
}
