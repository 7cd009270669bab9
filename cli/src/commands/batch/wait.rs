//! `muster batch wait`: polls a batch until it ends, and reports what holds it up.

use crate::context::Context;
use crate::output::{self, without_control_chars};
use crate::progress;
use crate::project_client::ProjectClient;
use anyhow::{Result, bail};
use indicatif::ProgressBar;
use muster_project::operations::BatchDetails;
use muster_protocol::BatchId;
use std::collections::HashSet;
use std::time::{Duration, Instant};
use tokio::net::TcpStream;

const LOCAL_POLL_INTERVAL: Duration = Duration::from_millis(200);
const REMOTE_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MIN_DETAILS_INTERVAL: Duration = Duration::from_secs(3);
/// Fetching the details reads the whole batch, so the pause afterwards is at least this many times as long as the
/// fetch.
const DETAILS_PAUSE_FACTOR: u32 = 50;
/// Bounds that pause, since a fetch also takes long when it waits for a server that is down.
const MAX_DETAILS_INTERVAL: Duration = Duration::from_secs(600);

/// The batch at the end of a wait.
pub(super) struct Ending {
    details: BatchDetails,
    /// Why a batch that is still running will not finish by waiting alone.
    pub(super) stall: Option<String>,
}

pub(super) async fn run(
    context: &Context,
    client: &ProjectClient,
    id: BatchId,
    timeout: Option<Duration>,
) -> Result<()> {
    let Ending { details, stall } = until_end(context, client, id, timeout, &progress::bar("Waiting", 0)).await?;
    let batch = &details.summary;
    output::warn(&details.empty_outputs);
    context.output.result(batch, batch)?;
    match batch.state.as_str() {
        "running" => bail!(stall.unwrap_or_else(|| format!("batch {id} had not ended when --timeout ran out"))),
        _ if batch.validated == batch.tasks => Ok(()),
        _ => bail!("not every task has an answer; see why with `{} batch show {id}`", context.command_prefix()),
    }
}

/// Shows the batch's progress, failures and obstacles until it ends or stalls, or the time runs out.
pub(super) async fn until_end(
    context: &Context,
    client: &ProjectClient,
    id: BatchId,
    timeout: Option<Duration>,
    bar: &ProgressBar,
) -> Result<Ending> {
    let started = Instant::now();
    let mut printed = HashSet::new();
    let mut next_details_at = started + MIN_DETAILS_INTERVAL;
    let interval = if matches!(client, ProjectClient::Local(..)) { LOCAL_POLL_INTERVAL } else { REMOTE_POLL_INTERVAL };
    let stall = loop {
        let batch = client.batch(id).await?;
        if batch.state != "running" || timeout.is_some_and(|timeout| started.elapsed() >= timeout) {
            break None;
        }
        bar.set_length(batch.tasks);
        bar.set_position(batch.validated + batch.failed + batch.cancelled);
        // A batch that is already paused is reported at once.
        if Instant::now() >= next_details_at || batch.is_held() || (batch.paused && started.elapsed() < interval) {
            let requested_at = Instant::now();
            let details = client.details(id).await?;
            let server_warning = stopped_server_warning(context, client).await;
            let mut note_once = |key: String, text: String| {
                if printed.insert(key) {
                    bar.suspend(|| output::note(text));
                }
            };
            for cause in &details.failures {
                note_once(cause.grouping_key(), cause.to_string());
            }
            for line in server_warning.into_iter().chain(details.obstacles) {
                // A line is not printed again just because its counts or times have changed.
                let without_numbers = line.replace(|c: char| c.is_numeric() || c == '.', "");
                note_once(without_numbers, without_control_chars(&line));
            }
            if details.summary.is_held() {
                break Some(format!("all remaining tasks of batch {id} are held, because a parent has no answer"));
            }
            if details.stuck {
                break Some(format!(
                    "all remaining tasks of batch {id} are set aside until the project's admin fixes the cause and runs `muster retry`"
                ));
            }
            if details.summary.paused {
                break Some(format!("batch {id} is paused, so it will not finish until it is resumed"));
            }
            let pause = DETAILS_PAUSE_FACTOR * requested_at.elapsed();
            next_details_at = Instant::now() + pause.clamp(MIN_DETAILS_INTERVAL, MAX_DETAILS_INTERVAL);
        }
        tokio::time::sleep(interval).await;
    };
    bar.finish_and_clear();
    let details = client.details(id).await?;
    details.failures.iter().filter(|cause| printed.insert(cause.grouping_key())).for_each(output::note);
    super::retry_advice(context, &details).into_iter().for_each(output::note);
    Ok(Ending { details, stall })
}

/// Returns a warning if the project is local, its master URL is on this machine, and nothing listens there.
async fn stopped_server_warning(context: &Context, client: &ProjectClient) -> Option<String> {
    let ProjectClient::Local(project, _) = client else { return None };
    let url = &project.config().master_url;
    let is_stopped = TcpStream::connect((url.loopback()?, url.port())).await.is_err();
    is_stopped.then(|| format!("Nothing answers at {url}; is `{} serve` running?", context.command_prefix()))
}
