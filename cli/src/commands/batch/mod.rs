//! `muster batch`: lists, shows, changes and fetches batches.

mod change;
mod fetch;
mod folder;
mod follow;
mod index;
mod limits;
mod list;
mod merge;
mod packed;
mod retry;
mod saving;
mod task;
mod wait;

use crate::batch_ref::BatchRef;
use crate::context::Context;
use crate::output::without_control_chars;
use crate::project_client::ProjectClient;
use anyhow::Result;
use change::{Action, Batches};
use muster_project::operations::{BatchChange, BatchDetails, BatchUsage};
use muster_protocol::BatchId;
use muster_protocol::units::duration_text;
use muster_scheduler::resources::MAX_URGENCY;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub(crate) enum BatchCommand {
    /// List the batches, with the disk space that each uses
    #[command(after_help = "Examples:\n  muster batch list\n  muster batch list --app fold --state failed --since 7d")]
    List(list::List),
    /// Show a batch's progress, time left and priority, and why attempts failed
    #[command(after_help = "Example:\n  muster batch show 1")]
    Show {
        /// The batch's id or name
        batch: BatchRef,
    },
    /// Show one task: its parameters, where it ran, what it used, and its stderr
    #[command(after_help = "Example:\n  muster batch task 1 7")]
    Task {
        /// The batch's id or name
        batch: BatchRef,
        /// The task's number
        task: u64,
    },
    /// Wait until a batch has ended; exits with 1 if a task failed, or if the batch is paused
    #[command(after_help = "Example:\n  muster batch wait 1 && muster batch fetch 1 --to results")]
    Wait {
        /// The batch's id or name
        batch: BatchRef,
        /// Give up after this long, with exit status 1
        #[arg(long, value_name = "DURATION", value_parser = muster_protocol::units::parse_duration)]
        timeout: Option<Duration>,
    },
    /// Change the urgency or the name of batches
    #[command(after_help = "Examples:\n  muster batch set 1 --urgency 4\n  muster batch set 1 --name relax")]
    Set(change::Set),
    /// Send no more tasks of these batches until they are resumed; hosts finish the tasks that they have
    #[command(after_help = "Example:\n  muster batch pause 1")]
    Pause(Batches),
    /// End the pause of these batches, without running their failed tasks again
    #[command(after_help = "Example:\n  muster batch resume 1")]
    Resume(Batches),
    /// Run the failed tasks of batches again, even on hosts where they failed, and end a pause that bad results caused.
    /// Options select other tasks, or set new limits
    #[command(
        after_help = "Examples:\n  muster batch retry 1\n  muster batch retry 1 -t 4h --mem 8G\n  muster batch retry 1 --task 7\n  muster batch retry 1 --version 1.02"
    )]
    Retry(Box<retry::Retry>),
    /// Cancel the unfinished tasks of batches; finished ones can still be fetched
    #[command(after_help = "Example:\n  muster batch cancel 4 5 6")]
    Cancel(Batches),
    /// Write each validated output as DIR/TASK/NAME, and DIR/index.csv; exits with 1 unless every task has an answer
    #[command(
        after_help = "Examples:\n  muster batch fetch 1 --to results\n  muster batch fetch 1 --to results --follow --merge energy.txt\n  muster batch fetch 1 --to results --partial --delete"
    )]
    Fetch(fetch::Fetch),
    /// Cancel the unfinished tasks of batches, and let the project delete their inputs and outputs
    #[command(after_help = "Example:\n  muster batch retire 1")]
    Retire(change::Retire),
    /// Retire batches, and take them out of every listing
    #[command(after_help = "Example:\n  muster batch remove 1")]
    Remove(change::Retire),
}

impl BatchCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let submitter = if let BatchCommand::Fetch(fetch) = &self { fetch.submitter.as_deref() } else { None };
        let client = &context.client(submitter).await?;
        let (batches, action) = match self {
            BatchCommand::List(list) => return list.run(context, client).await,
            BatchCommand::Show { batch } => return show(context, client, batch.resolve(client).await?).await,
            BatchCommand::Task { batch, task } => {
                return task::show(context, client, batch.resolve(client).await?, task).await;
            }
            BatchCommand::Wait { batch, timeout } => {
                return wait::run(context, client, batch.resolve(client).await?, timeout).await;
            }
            BatchCommand::Fetch(fetch) => return fetch.run(context, client).await,
            BatchCommand::Retry(retry) => return retry.run(context, client).await,
            BatchCommand::Set(set) => (set.batches, Action::Set(BatchChange { urgency: set.urgency, name: set.name })),
            BatchCommand::Pause(batches) => (batches, Action::Pause),
            BatchCommand::Resume(batches) => (batches, Action::Resume),
            BatchCommand::Cancel(batches) => (batches, Action::Cancel),
            BatchCommand::Retire(retire) => (retire.batches, Action::Retire { force: retire.force }),
            BatchCommand::Remove(remove) => (remove.batches, Action::Remove { force: remove.force }),
        };
        batches.apply(context, client, action).await
    }
}

async fn show(context: &Context, client: &ProjectClient, id: BatchId) -> Result<()> {
    let details = client.details(id).await?;
    let batch = &details.summary;
    let mut lines = vec![batch.to_string(), format!("Instances: {}", details.results)];
    lines.extend(details.group_note.as_deref().map(without_control_chars));
    if batch.state == "running" {
        if !details.waits_for.is_empty() {
            let parents = Vec::from_iter(details.waits_for.iter().map(|parent| format!("batch {parent}")));
            lines.push(format!("Waits for: {}", parents.join(", ")));
        }
        if let Some(left) = details.seconds_left.filter(|_| batch.status == "running") {
            lines.push(format!("Time left: about {}, at its pace so far", duration_text(left)));
        }
        lines.push(format!("Priority {}, for {} in the bank {}:", details.priority, batch.submitter, batch.bank));
        if batch.urgency == MAX_URGENCY {
            lines.push("  Its urgency puts it before all others, whatever this sum.".into());
        }
        for factor in &details.factors {
            let name = factor.name.replace('_', " ");
            lines.push(format!("  {name:11}{:10.6} x {:<7.0}= {:.0}", factor.value, factor.weight, factor.product));
        }
    }
    // The limits that suit the validated tasks would contradict those that the failed ones need.
    let table =
        |usage: &BatchUsage| if details.retry_with.is_some() { format!("{usage:#}") } else { usage.to_string() };
    lines.extend(details.usage.as_ref().map(table));
    lines.extend(details.obstacles.iter().map(|line| without_control_chars(line)));
    lines.extend(details.failures.iter().map(ToString::to_string));
    lines.extend(details.unverified_note.as_deref().map(without_control_chars));
    lines.extend(details.empty_outputs.as_ref().map(ToString::to_string));
    context.output.result(&details, lines.join("\n"))?;
    // Jobs whose instances disagreed would disagree again on a retry, and that failure has its own advice.
    let only_disagrees = !details.failures.is_empty() && details.failures.iter().all(|cause| cause.is_disagreement());
    if let Some(advice) = retry_advice(context, &details) {
        context.output.advise(advice);
    } else if batch.failed > 0 && !only_disagrees && batch.state != "cancelled" && !batch.retired {
        context.output.advise(format_args!(
            "To run the failed tasks again, with the newest version: {} batch retry {id}",
            context.command_prefix()
        ));
    }
    Ok(())
}

/// Returns the command that raises the limits which the batch's attempts exceeded, if any needs to be raised.
fn retry_advice(context: &Context, details: &BatchDetails) -> Option<String> {
    let options = without_control_chars(&details.retry_with.as_ref()?.options);
    let muster = context.command_prefix();
    Some(format!("To run the tasks with higher limits: {muster} batch retry {} {options}", details.summary.id))
}
