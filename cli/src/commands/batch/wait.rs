//! `muster batch wait`: polls a batch until it ends, and reports what holds it up.

use crate::context::Context;
use crate::desk::Desk;
use crate::output::{self, harmless};
use crate::progress;
use anyhow::{Result, bail, ensure};
use muster_protocol::BatchId;
use serde_json::json;
use std::collections::HashSet;
use std::time::{Duration, Instant};
use tokio::net::TcpStream;

const POLL: Duration = Duration::from_millis(200);
const REMOTE_POLL: Duration = Duration::from_secs(1);
const FIRST_INQUIRY: Duration = Duration::from_secs(3);
/// Fetching the details reads the whole batch, so the pause afterwards is at least this many times as long as the
/// fetch.
const INQUIRY_SHARE: u32 = 50;

pub(super) async fn run(context: &Context, desk: &Desk, id: BatchId, timeout: Option<Duration>) -> Result<()> {
    let started = Instant::now();
    let bar = progress::bar("Waiting", 0);
    let mut said = HashSet::new();
    let mut next_inquiry = started + FIRST_INQUIRY;
    let mut is_paused = false;
    let batch = loop {
        let batch = desk.batch(id).await?;
        if batch.state != "running" || timeout.is_some_and(|timeout| started.elapsed() >= timeout) {
            break batch;
        }
        bar.set_length(batch.tasks);
        bar.set_position(batch.validated + batch.failed + batch.cancelled);
        if Instant::now() >= next_inquiry {
            let asked = Instant::now();
            let details = desk.details(id).await?;
            let causes = details.failures.iter().map(|it| (it.likeness(), it.to_string()));
            let lines = no_server(context, desk).await.into_iter().chain(details.obstacles);
            // Print each message once, even if the numbers in it change.
            let news = causes
                .chain(lines.map(|line| (line.replace(|c: char| c.is_numeric() || c == '.', ""), harmless(&line))));
            news.filter(|it| said.insert(it.0.clone())).for_each(|it| bar.suspend(|| output::note(it.1)));
            ensure!(
                !details.stuck,
                "all that is left of batch {id} is set aside, until the project's admin puts that right and runs `muster retry`"
            );
            if details.paused {
                is_paused = true;
                break details.summary;
            }
            next_inquiry = Instant::now() + FIRST_INQUIRY.max(INQUIRY_SHARE * asked.elapsed());
        }
        tokio::time::sleep(if matches!(desk, Desk::Local(..)) { POLL } else { REMOTE_POLL }).await;
    };
    drop(bar);
    let details = desk.details(id).await?;
    details.failures.iter().filter(|cause| said.insert(cause.likeness())).for_each(output::note);
    output::warn(&details.empty_outputs);
    context.output.result(json!(batch), &batch)?;
    match batch.state.as_str() {
        "running" if is_paused => bail!("batch {id} is paused, and does not end by waiting"),
        "running" => bail!("batch {id} had not ended when --timeout ran out"),
        _ if batch.validated == batch.tasks => Ok(()),
        _ => bail!("not every task has an answer; see why with `{} batch show {id}`", context.muster()),
    }
}

async fn no_server(context: &Context, desk: &Desk) -> Option<String> {
    let Desk::Local(project, _) = desk else { return None };
    let url = &project.config().master_url;
    TcpStream::connect((url.loopback()?, url.port())).await.err()?;
    Some(format!("Nothing answers at {url}; is `{} serve` running?", context.muster()))
}
