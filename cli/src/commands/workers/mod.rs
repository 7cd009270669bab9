//! The commands that run one pass of a worker, and `muster retry`.

mod observer;
mod options;

use crate::context::{Context, stop_on_signal};
use crate::output::{self, counted};
use anyhow::{Result, ensure};
use muster_db::{Trouble, Worker};
use muster_project::observer::Tally;
use muster_project::operations::troubles;
use muster_server::workers;
use muster_server::workers::Orders;
use observer::Commentary;
use options::{DeleteFiles, DryRun, Dump, Jobs, Purge, UpdateStats};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

#[derive(clap::Subcommand)]
pub(crate) enum WorkerCommand {
    /// Retry now the work that `status` shows as held up
    #[command(after_help = "Examples:\n  muster retry --dry-run\n  muster retry --app fold")]
    #[command(mut_arg("batch", |arg| arg.hide(true)), mut_arg("max", |arg| arg.hide(true)))]
    Retry(Jobs),
    /// Time out overdue instances and replace them
    #[command(after_help = "Example:\n  muster transition --mod 2 0")]
    Transition(Jobs),
    /// Compare returned outputs and grant credit
    #[command(after_help = "Example:\n  muster validate --app fold --dry-run")]
    Validate(Jobs),
    /// Run the assimilators on the tasks that have ended
    #[command(after_help = "Example:\n  muster assimilate --app fold")]
    Assimilate(Jobs),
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

impl WorkerCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (worker, options) = match self {
            WorkerCommand::Retry(jobs) => return retry(context, &jobs.orders(context).await?).await,
            WorkerCommand::Dump(dump) => return keep_trying(context, &dump).await,
            WorkerCommand::Transition(jobs) => (Worker::Transition, jobs.orders(context).await?),
            WorkerCommand::Validate(jobs) => (Worker::Validate, jobs.orders(context).await?),
            WorkerCommand::Assimilate(jobs) => (Worker::Assimilate, jobs.orders(context).await?),
            WorkerCommand::DeleteFiles(options) => (Worker::DeleteFiles, options.orders(context).await?),
            WorkerCommand::Purge(options) => (Worker::Purge, options.orders(context).await?),
            WorkerCommand::UpdateStats(options) => (Worker::UpdateStats, options.orders()),
            WorkerCommand::HandleTrickles { variety, dry_run } => {
                (Worker::HandleTrickles, Orders { variety, ..dry_run.orders() })
            }
            WorkerCommand::Generate { app, dry_run } => (
                Worker::Generate,
                Orders { app: super::app::id_of(context, app.as_deref()).await?, ..dry_run.orders() },
            ),
        };
        pass(context, worker, options, &stop_on_signal()?).await
    }
}

async fn pass(context: &Context, worker: Worker, options: Orders, stop: &CancellationToken) -> Result<()> {
    let project = context.project().await?;
    // Credit needs valid plan classes, because they decide which versions count as CPU versions.
    if worker == Worker::Validate {
        project.check_rules()?;
    }
    let observer = Arc::new(Commentary::new(worker, context.output));
    let dry_run = options.dry_run;
    let tally = workers::pass(project, worker, options, observer.clone(), stop.clone()).await;
    observer.finish();
    let counts = counts(worker, &tally?);
    let describe =
        |&(key, noun, count): &_| if key == "waiting" { format!("{count} {noun}") } else { counted(count, noun) };
    let phrases: Vec<_> = counts.iter().map(describe).collect();
    let text = format!("{} {}.", if dry_run { "Would handle" } else { "Handled" }, phrases.join(", "));
    let mut object: Value = counts.iter().map(|&(key, _, count)| (key, count)).collect();
    object["dry_run"] = dry_run.into();
    context.output.result(object, text)?;
    ensure!(!stop.is_cancelled(), "interrupted; the work done so far is saved, so run the command again for the rest");
    Ok(())
}

/// Returns the worker's counters, each as its JSON key, its noun for the text output, and its value.
fn counts(worker: Worker, tally: &Tally) -> Vec<(&'static str, &'static str, u64)> {
    let tasks = ("workunits", "task");
    let waiting = ("waiting", "waiting");
    let users = ("users", "user");
    let teams = ("teams", "team");
    let hosts = ("hosts", "host");
    let counters: &[_] = match worker {
        Worker::Transition => &[tasks],
        Worker::Validate => &[tasks, ("valid_results", "valid instance"), waiting],
        Worker::Assimilate => &[tasks, waiting],
        Worker::DeleteFiles => &[tasks, ("outputs", "output"), ("inputs", "input"), ("orphans", "orphan"), waiting],
        Worker::Purge => &[tasks, ("results", "instance"), ("trickles", "message")],
        Worker::UpdateStats => &[users, teams, hosts, ("versions", "version")],
        Worker::Dump => &[users, teams, hosts, ("users_deleted", "deleted user"), ("hosts_deleted", "deleted host")],
        Worker::HandleTrickles => &[("trickles", "message"), waiting],
        Worker::Generate => &[("runs", "run"), ("workunits", "new task"), waiting],
        Worker::RunDaemons => &[],
    };
    counters.iter().map(|&(key, noun)| (key, noun, tally.get(key).copied().unwrap_or(0))).collect()
}

async fn keep_trying(context: &Context, dump: &Dump) -> Result<()> {
    let stop = stop_on_signal()?;
    loop {
        let outcome = pass(context, Worker::Dump, dump.orders(), &stop).await;
        let is_down = |error: &&anyhow::Error| {
            error.chain().any(|cause| matches!(cause.downcast_ref(), Some(muster_db::Error::Unavailable(_))))
        };
        let Some((error, period)) = outcome.as_ref().err().filter(is_down).zip(dump.retry_period()) else {
            return outcome;
        };
        output::warn([format!("{error:#}; trying again in {} s", period.as_secs())]);
        if stop.run_until_cancelled(tokio::time::sleep(period)).await.is_none() {
            return outcome;
        }
    }
}

async fn retry(context: &Context, options: &Orders) -> Result<()> {
    ensure!(
        options.filter.batch.is_none() && options.most.is_none(),
        "retry takes no --batch or --max; choose by --app or by id. For failed tasks, use `muster batch retry`"
    );
    let show = |failure: &Trouble| {
        if options.dry_run && !context.output.json {
            let _ = context.output.add(troubles::line(failure, 1));
        }
    };
    let count = workers::retry(context.project().await?, options, show).await?;
    let text = format!("{count} {} be tried again.", if options.dry_run { "would" } else { "will" });
    context.output.result(json!({"retried": count, "dry_run": options.dry_run}), text)
}
