//! `muster batch list`: lists the batches that meet some conditions.

use crate::context::Context;
use crate::listing::{Listing, columns, date_text};
use crate::output::without_control_chars;
use crate::project_client::ProjectClient;
use anyhow::Result;
use clap::builder::PossibleValuesParser;
use muster_project::operations::{BATCH_STATUSES, BatchFilter, BatchSummary};
use muster_protocol::Time;
use muster_protocol::units::{parse_duration, size_text};
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct List {
    /// Only batches with this name
    #[arg(long)]
    name: Option<String>,
    /// Only this app's batches
    #[arg(long)]
    app: Option<String>,
    /// Only this submitter's batches
    #[arg(long, value_name = "NAME")]
    submitter: Option<String>,
    /// Only batches that are listed in this state
    #[arg(long, value_parser = PossibleValuesParser::new(BATCH_STATUSES))]
    state: Option<String>,
    /// Only batches submitted since a day in UTC, such as 2027-01-31, or within a span, such as 12h or 7d
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Time>,
}

fn parse_since(text: &str) -> Result<Time, &'static str> {
    // A bare number would be minutes, which nobody who writes a year means.
    let span = parse_duration(text).ok().filter(|_| text.ends_with(char::is_alphabetic));
    let since = span.map(|span| muster_project::now() - span).or_else(|| muster_project::parse_day(text));
    since.ok_or("write a day such as 2027-01-31, or a span of up to 365 days such as 12h or 7d")
}

#[derive(Serialize)]
struct BatchRow<'a> {
    #[serde(flatten)]
    batch: &'a BatchSummary,
    space: String,
    #[serde(skip)]
    state: &'a str,
    #[serde(skip)]
    submitted: String,
}
columns!(BatchRow<'_>: batch.id, batch.app, batch.submitter, state, batch.tasks, batch.validated, batch.failed,
    batch.cancelled, space, submitted, batch.name);

impl List {
    pub(super) async fn run(self, context: &Context, client: &ProjectClient) -> Result<()> {
        let List { name, app, submitter, state, since } = self;
        let mut filter = BatchFilter { after: None, name, app, state, since: since.map(Time::unix_seconds), submitter };
        let mut listing = Listing::new(context.output);
        loop {
            let batches = client.batches(&filter).await?;
            listing.page(batches.iter().map(|batch| BatchRow {
                batch,
                space: size_text(batch.input_bytes + batch.output_bytes),
                state: &batch.status,
                submitted: date_text(Time::from_unix_seconds(batch.create_time)),
            }))?;
            let Some(last) = batches.last() else { break };
            filter.after = Some(last.id.0);
        }
        // The listing is complete without the storage figures, so an error here is ignored.
        if let Some(storage) = client.storage().await.ok().filter(|storage| storage.quota_bytes.is_some()) {
            context.output.advise(without_control_chars(&format!("{storage}.")));
        }
        Ok(())
    }
}
