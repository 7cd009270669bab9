//! The commands that run one pass of a worker, and `muster retry`.

mod observer;
mod options;

use crate::context::{Context, stop_on_signal};
use crate::output::{self, counted};
use anyhow::{Result, ensure};
use muster_db::{Trouble, Worker};
use muster_server::operations::troubles;
use muster_server::workers::{self, Orders, Tally};
use observer::Commentary;
use options::{DeleteFiles, DryRun, Dump, Jobs, Purge, UpdateStats};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

#[derive(clap::Subcommand)]
pub(crate) enum WorkerCommand {
    /// Try again at once what `status` shows as held up
    #[command(after_help = "Examples:\n  muster retry --dry-run\n  muster retry --app fold")]
    #[command(mut_arg("batch", |it| it.hide(true)), mut_arg("max", |it| it.hide(true)))]
    Retry(Jobs),
    /// Give up overdue instances and replace them
    #[command(after_help = "Example:\n  muster transition --mod 2 0")]
    Transition(Jobs),
    /// Compare returned outputs and pay credit
    #[command(after_help = "Example:\n  muster validate --app fold --dry-run")]
    Validate(Jobs),
    /// Hand the tasks that have ended to their assimilators
    #[command(after_help = "Example:\n  muster assimilate --app fold")]
    Assimilate(Jobs),
    /// Delete unneeded inputs, and outputs that have been collected
    #[command(after_help = "Example:\n  muster delete-files --dry-run")]
    DeleteFiles(DeleteFiles),
    /// Move finished tasks whose files are gone to archives/
    #[command(after_help = "Example:\n  muster purge --min-age-days 7 --gzip")]
    Purge(Purge),
    /// Decay idle accounts' recent credit, and measure the speed cap
    #[command(after_help = "Example:\n  muster update-stats")]
    UpdateStats(UpdateStats),
    /// Write the statistics export, which is served at stats/
    #[command(after_help = "Example:\n  muster dump --out /srv/www/stats --retry-period 60")]
    Dump(Dump),
    /// Give messages from running tasks to their handlers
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
        /// Only this app's
        #[arg(long)]
        app: Option<String>,
        #[command(flatten)]
        dry_run: DryRun,
    },
}

impl WorkerCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (worker, orders) = match self {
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
        pass(context, worker, orders, &stop_on_signal()?).await
    }
}

async fn pass(context: &Context, worker: Worker, orders: Orders, stop: &CancellationToken) -> Result<()> {
    let project = context.project().await?;
    // Credit needs valid plan classes, because they decide which versions count as CPU versions.
    if worker == Worker::Validate {
        project.check_rules()?;
    }
    let commentary = Arc::new(Commentary::new(worker, context.output));
    let dry_run = orders.dry_run;
    let tally = workers::pass(project, worker, orders, commentary.clone(), stop.clone()).await;
    commentary.finish();
    let counts = counts(worker, &tally?);
    let say =
        |&(key, thing, count): &_| if key == "waiting" { format!("{count} {thing}") } else { counted(count, thing) };
    let said: Vec<_> = counts.iter().map(say).collect();
    let text = format!("{} {}.", if dry_run { "Would handle" } else { "Handled" }, said.join(", "));
    let mut object: Value = counts.iter().map(|&(key, _, count)| (key, count)).collect();
    object["dry_run"] = dry_run.into();
    context.output.result(object, text)?;
    ensure!(!stop.is_cancelled(), "interrupted; what was done stands, so run it again for the rest");
    Ok(())
}

/// Returns the worker's counters, each as its JSON key, its noun for the text output, and its value.
fn counts(worker: Worker, tally: &Tally) -> Vec<(&'static str, &'static str, u64)> {
    let tasks = ("workunits", "task");
    let waiting = ("waiting", "waiting");
    let users = ("users", "user");
    let teams = ("teams", "team");
    let hosts = ("hosts", "host");
    let things: &[_] = match worker {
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
    things.iter().map(|&(key, thing)| (key, thing, tally.get(key).copied().unwrap_or(0))).collect()
}

async fn keep_trying(context: &Context, dump: &Dump) -> Result<()> {
    let stop = stop_on_signal()?;
    loop {
        let outcome = pass(context, Worker::Dump, dump.orders(), &stop).await;
        let is_down = |why: &&anyhow::Error| {
            why.chain().any(|it| matches!(it.downcast_ref(), Some(muster_db::Error::Unavailable(_))))
        };
        let Some((why, period)) = outcome.as_ref().err().filter(is_down).zip(dump.retry_period()) else {
            return outcome;
        };
        output::warn([format!("{why:#}; trying again in {} s", period.as_secs())]);
        if stop.run_until_cancelled(tokio::time::sleep(period)).await.is_none() {
            return outcome;
        }
    }
}

async fn retry(context: &Context, orders: &Orders) -> Result<()> {
    ensure!(
        orders.filter.batch.is_none() && orders.most.is_none(),
        "retry takes no --batch or --max; choose by --app or by id. For failed tasks, use `muster batch retry`"
    );
    let show = |trouble: &Trouble| {
        if orders.dry_run && !context.output.json {
            let _ = context.output.add(troubles::line(trouble, 1));
        }
    };
    let count = workers::retry(context.project().await?, orders, show).await?;
    let text = format!("{count} {} be tried again.", if orders.dry_run { "would" } else { "will" });
    context.output.result(json!({"retried": count, "dry_run": orders.dry_run}), text)
}
