//! `muster batch`.

mod failures;
mod fetch;
mod index;
mod wait;

use super::PAGE;
use super::status::InstanceCounts;
use crate::context::Context;
use crate::output::counted;
use anyhow::{Context as _, Result};
use muster_db::Batch;
use muster_protocol::BatchId;
use muster_server::{Project, operations};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub(crate) enum BatchCommand {
    /// List the batches
    #[command(after_help = "Example:\n  muster batch list")]
    List,
    /// Show a batch's progress, and why attempts failed
    #[command(after_help = "Example:\n  muster batch show 1")]
    Show { id: BatchId },
    /// Wait until a batch has ended; exits with 1 if a task failed
    #[command(after_help = "Example:\n  muster batch wait 1 && muster batch fetch 1 --to results")]
    Wait {
        id: BatchId,
        /// Give up after this long, with exit status 1
        #[arg(long, value_name = "DURATION", value_parser = muster_protocol::units::parse_span)]
        timeout: Option<Duration>,
    },
    /// End a batch's unfinished tasks; finished ones can still be fetched
    #[command(after_help = "Example:\n  muster batch cancel 1")]
    Cancel { id: BatchId },
    /// Write each validated output as DIR/TASK/NAME, and DIR/index.csv; it can be run again, for a week by default
    #[command(after_help = "Example:\n  muster batch fetch 1 --to results")]
    Fetch {
        id: BatchId,
        /// The folder to write to
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
        /// Only take a look: the outputs do not count as collected, so the project keeps them
        #[arg(long)]
        keep: bool,
    },
    /// Cancel what is unfinished, and let the project delete the outputs whether or not they were fetched
    #[command(after_help = "Example:\n  muster batch retire 1")]
    Retire { id: BatchId },
}

impl BatchCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        match self {
            BatchCommand::List => list(context, project).await,
            BatchCommand::Show { id } => show(context, project, id).await,
            BatchCommand::Wait { id, timeout } => wait::run(context, project, id, timeout).await,
            BatchCommand::Fetch { id, to, keep } => {
                fetch::run(context, project, &find(project, id).await?, &to, keep).await
            }
            BatchCommand::Retire { id } => {
                operations::retire(project, &find(project, id).await?).await?;
                context
                    .output
                    .result(json!({"batch": id}), format_args!("Retired batch {id}. Its files will be deleted."))
            }
            BatchCommand::Cancel { id } => {
                let ended = operations::cancel(project, &find(project, id).await?).await?;
                let text = format!("Cancelled {} of batch {id}.", counted(ended, "unfinished task"));
                context.output.result(json!({"batch": id, "cancelled": ended}), text)
            }
        }
    }
}

pub(super) async fn find(project: &Project, id: BatchId) -> Result<Batch> {
    let batch = project.database.read().await?.batch(id).await?;
    batch.with_context(|| format!("there is no batch {id}; see `muster batch list`"))
}

async fn list(context: &Context, project: &Project) -> Result<()> {
    let mut listing = context.output.listing(&["id", "app", "state", "tasks", "validated", "failed"]);
    let mut after = BatchId(0);
    loop {
        let batches = project.database.read().await?.batches(after, PAGE).await?;
        listing.page(batches.iter().map(describe))?;
        let Some(last) = batches.last() else { return Ok(()) };
        after = last.id;
    }
}

async fn show(context: &Context, project: &Project, id: BatchId) -> Result<()> {
    let batch = find(project, id).await?;
    let instances = InstanceCounts::of(project.database.read().await?.count_instances(None, Some(id)).await?);
    let causes = failures::by_cause(project, id).await?;
    let mut object = describe(&batch);
    object["results"] = instances.to_json();
    object["failures"] = causes.iter().map(failures::Cause::to_json).collect();
    let held_up = super::troubles::of_batch(project, id).await?;
    object["troubles"] = held_up.iter().map(super::troubles::to_json).collect();
    let lines = causes
        .iter()
        .map(ToString::to_string)
        .chain(held_up.iter().map(|(it, count)| super::troubles::line(it, *count)));
    let causes: String = lines.map(|line| format!("\n{line}")).collect();
    context.output.result(object, format_args!("{}\nInstances: {instances}{causes}", summary(&batch)))
}

fn state(batch: &Batch) -> &'static str {
    match batch {
        Batch { cancelled: true, .. } => "cancelled",
        Batch { broadcasts: true, .. } => "running",
        Batch { tasks, assimilated, .. } if assimilated < tasks => "running",
        Batch { failed: 1.., .. } => "failed",
        _ => "done",
    }
}

pub(super) fn summary(batch: &Batch) -> String {
    let Batch { id, app, tasks, validated, failed, .. } = batch;
    format!(
        "Batch {id} of {app}, {}: {validated} of {} validated, {failed} failed.",
        state(batch),
        counted(*tasks, "task")
    )
}

fn describe(batch: &Batch) -> Value {
    json!({
        "id": batch.id,
        "app": batch.app,
        "state": state(batch),
        "tasks": batch.tasks,
        "validated": batch.validated,
        "failed": batch.failed,
        "purged": batch.purged,
        "retired": batch.retired,
        "create_time": batch.created_at.unix_seconds(),
    })
}
