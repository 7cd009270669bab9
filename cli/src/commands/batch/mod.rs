//! `muster batch`: lists, shows, changes and fetches batches.

mod fetch;
mod folder;
mod follow;
mod index;
mod merge;
mod packed;
mod retry;
mod saving;
mod task;
mod wait;

use crate::context::Context;
use crate::listing::{Listing, columns};
use crate::output::{counted, without_control_chars};
use crate::project_client::ProjectClient;
use anyhow::Result;
use muster_project::operations::BatchSummary;
use muster_protocol::BatchId;
use muster_protocol::units::{duration_text, size_text};
use muster_scheduler::resources::MAX_URGENCY;
use serde::Serialize;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub(crate) enum BatchCommand {
    /// List the batches, with the disk space that each uses
    #[command(after_help = "Example:\n  muster batch list")]
    List,
    /// Show a batch's progress, time left and priority, and why attempts failed
    #[command(after_help = "Example:\n  muster batch show 1")]
    Show {
        /// The batch's id, which `submit` printed
        id: BatchId,
    },
    /// Show one task: its parameters, where it ran, what it used, and its stderr
    #[command(after_help = "Example:\n  muster batch task 1 7")]
    Task {
        /// The batch's id, which `submit` printed
        id: BatchId,
        /// The task's number
        task: u64,
    },
    /// Wait until a batch has ended; exits with 1 if a task failed, or if the batch is paused
    #[command(after_help = "Example:\n  muster batch wait 1 && muster batch fetch 1 --to results")]
    Wait {
        /// The batch's id, which `submit` printed
        id: BatchId,
        /// Give up after this long, with exit status 1
        #[arg(long, value_name = "DURATION", value_parser = muster_protocol::units::parse_duration)]
        timeout: Option<Duration>,
    },
    /// Change a batch's urgency
    #[command(after_help = "Example:\n  muster batch set 1 --urgency 0")]
    Set {
        /// The batch's id, which `submit` printed
        id: BatchId,
        /// The urgency, from 0 (holds the batch) to 16. Operators may go up to 31, which puts the batch before all
        /// others
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=31))]
        urgency: u8,
    },
    /// Run a batch's failed tasks again, even on hosts where they failed, and resume the batch if it is paused. With an
    /// option, run the selected tasks again instead
    #[command(
        after_help = "Examples:\n  muster batch retry 1\n  muster batch retry 1 --task 7\n  muster batch retry 1 --version 1.02"
    )]
    Retry(retry::Retry),
    /// Cancel a batch's unfinished tasks; finished ones can still be fetched
    #[command(after_help = "Example:\n  muster batch cancel 1")]
    Cancel {
        /// The batch's id, which `submit` printed
        id: BatchId,
    },
    /// Write each validated output as DIR/TASK/NAME, and DIR/index.csv; exits with 1 unless every task has an answer
    #[command(
        after_help = "Examples:\n  muster batch fetch 1 --to results\n  muster batch fetch 1 --to results --follow --merge energy.txt\n  muster batch fetch 1 --to results --partial --delete"
    )]
    Fetch(fetch::Fetch),
    /// Cancel a batch's unfinished tasks, and let the project delete its inputs and outputs
    #[command(after_help = "Example:\n  muster batch retire 1")]
    Retire {
        /// The batch's id, which `submit` printed
        id: BatchId,
        /// Retire the batch even if its submitter has not fetched every output
        #[arg(long)]
        force: bool,
    },
}

/// The result of `batch set`, `batch cancel` or `batch retire`.
#[derive(Serialize)]
struct BatchChange {
    batch: BatchId,
    #[serde(skip_serializing_if = "Option::is_none")]
    urgency: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cancelled: Option<u64>,
}

impl BatchCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let submitter = if let BatchCommand::Fetch(fetch) = &self { fetch.submitter.as_deref() } else { None };
        let client = &context.client(submitter).await?;
        let output = context.output;
        match self {
            BatchCommand::List => list(context, client).await,
            BatchCommand::Show { id } => show(context, client, id).await,
            BatchCommand::Task { id, task } => task::show(context, client, id, task).await,
            BatchCommand::Wait { id, timeout } => wait::run(context, client, id, timeout).await,
            BatchCommand::Fetch(fetch) => fetch.run(context, client).await,
            BatchCommand::Set { id, urgency } => {
                client.set_urgency(id, urgency).await?;
                let change = BatchChange { batch: id, urgency: Some(urgency), cancelled: None };
                output.result(change, format_args!("Batch {id} has urgency {urgency}."))
            }
            BatchCommand::Retry(retry) => retry.run(context, client).await,
            BatchCommand::Retire { id, force } => {
                client.retire(id, force).await?;
                let change = BatchChange { batch: id, urgency: None, cancelled: None };
                output.result(change, format_args!("Retired batch {id}. Its files will be deleted."))
            }
            BatchCommand::Cancel { id } => {
                let ended = client.cancel(id).await?;
                let text = format!("Cancelled {} of batch {id}.", counted(ended, "unfinished task"));
                output.result(BatchChange { batch: id, urgency: None, cancelled: Some(ended) }, text)
            }
        }
    }
}

#[derive(Serialize)]
struct BatchRow<'a> {
    #[serde(flatten)]
    batch: &'a BatchSummary,
    space: String,
}
columns!(BatchRow<'_>: batch.id, batch.app, batch.submitter, batch.state, batch.tasks, batch.validated, batch.failed,
    batch.cancelled, space, batch.name);

async fn list(context: &Context, client: &ProjectClient) -> Result<()> {
    let mut listing = Listing::new(context.output);
    let mut after = BatchId(0);
    loop {
        let batches = client.batches(after).await?;
        let space = |batch: &BatchSummary| size_text(batch.input_bytes + batch.output_bytes);
        listing.page(batches.iter().map(|batch| BatchRow { batch, space: space(batch) }))?;
        let Some(last) = batches.last() else { break };
        after = last.id;
    }
    // The listing is complete without the storage figures, so an error here is ignored.
    if let Some(storage) = client.storage().await.ok().filter(|storage| storage.quota_bytes.is_some()) {
        context.output.advise(without_control_chars(&format!("{storage}.")));
    }
    Ok(())
}

async fn show(context: &Context, client: &ProjectClient, id: BatchId) -> Result<()> {
    let details = client.details(id).await?;
    let batch = &details.summary;
    let mut lines = vec![batch.to_string(), format!("Instances: {}", details.results)];
    lines.extend(details.group_note.as_deref().map(without_control_chars));
    if batch.state == "running" {
        if let Some(left) = details.seconds_left {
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
    lines.extend(details.usage.as_ref().map(ToString::to_string));
    lines.extend(details.obstacles.iter().map(|line| without_control_chars(line)));
    lines.extend(details.failures.iter().map(ToString::to_string));
    lines.extend(details.unverified_note.as_deref().map(without_control_chars));
    lines.extend(details.empty_outputs.as_ref().map(ToString::to_string));
    context.output.result(&details, lines.join("\n"))?;
    // Jobs whose instances disagreed would disagree again on a retry, and that failure has its own advice.
    let only_disagrees = !details.failures.is_empty() && details.failures.iter().all(|cause| cause.is_disagreement());
    if batch.failed > 0 && !only_disagrees && batch.state != "cancelled" && !batch.retired {
        context.output.advise(format_args!(
            "To run the failed tasks again, with the newest version: {} batch retry {id}",
            context.command_prefix()
        ));
    }
    Ok(())
}
