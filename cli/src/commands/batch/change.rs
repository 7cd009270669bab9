//! The `muster batch` commands that set, pause, resume, cancel, retire and remove batches.

use crate::batch_ref::BatchRef;
use crate::context::Context;
use crate::output::{counted, without_control_chars};
use crate::project_client::ProjectClient;
use anyhow::Result;
use clap::ArgGroup;
use muster_project::operations::BatchChange;
use muster_protocol::BatchId;
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct Batches {
    /// The batches' ids or names
    #[arg(required = true, value_name = "BATCH")]
    batches: Vec<BatchRef>,
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true).args(["urgency", "name"]))]
pub(crate) struct Set {
    #[command(flatten)]
    pub(super) batches: Batches,
    /// The urgency, from 0 (holds the batch) to 16. Operators may go up to 31, which puts the batch before all others
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=31))]
    pub(super) urgency: Option<u8>,
    /// The batch's new name
    #[arg(long)]
    pub(super) name: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Retire {
    #[command(flatten)]
    pub(super) batches: Batches,
    /// Go ahead even if a batch's submitter has not fetched every output
    #[arg(long)]
    pub(super) force: bool,
}

pub(super) enum Action {
    Set(BatchChange),
    Pause,
    Resume,
    Cancel,
    Retire { force: bool },
    Remove { force: bool },
}

/// What was done to one batch. A key is present only for the commands that concern it.
#[derive(Serialize)]
struct Report<'a> {
    batch: BatchId,
    #[serde(flatten)]
    change: Option<&'a BatchChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cancelled: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resumed: Option<bool>,
}

impl Batches {
    /// Returns the distinct ids. Fails unless every batch exists, so that a mistyped one changes nothing.
    pub(super) async fn resolve(&self, client: &ProjectClient) -> Result<Vec<BatchId>> {
        let mut ids = Vec::new();
        for batch in &self.batches {
            let id = batch.resolve(client).await?;
            if self.batches.len() > 1 {
                client.batch(id).await?;
            }
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        Ok(ids)
    }

    pub(super) async fn apply(&self, context: &Context, client: &ProjectClient, action: Action) -> Result<()> {
        for id in self.resolve(client).await? {
            let mut report = Report { batch: id, change: None, cancelled: None, resumed: None };
            let text = match &action {
                Action::Set(change) => {
                    client.change(id, change).await?;
                    report.change = Some(change);
                    let name = change.name.iter().map(|name| format!("is named {}", without_control_chars(name)));
                    let urgency = change.urgency.map(|urgency| format!("has urgency {urgency}"));
                    format!("Batch {id} {}.", Vec::from_iter(name.chain(urgency)).join(" and "))
                }
                Action::Pause => {
                    client.pause(id).await?;
                    format!("Paused batch {id}. Hosts finish the tasks that they have, and are sent no more.")
                }
                Action::Resume => match *report.resumed.insert(client.resume(id).await?) {
                    true => format!("Resumed batch {id}."),
                    false => format!("Batch {id} was not paused."),
                },
                Action::Cancel => {
                    let ended = *report.cancelled.insert(client.cancel(id).await?);
                    format!("Cancelled {} of batch {id}.", counted(ended, "unfinished task"))
                }
                Action::Retire { force } => {
                    client.retire(id, *force).await?;
                    format!("Retired batch {id}. Its files will be deleted.")
                }
                Action::Remove { force } => {
                    client.remove(id, *force).await?;
                    format!("Removed batch {id}. Its files will be deleted.")
                }
            };
            context.output.result(report, text)?;
        }
        Ok(())
    }
}
