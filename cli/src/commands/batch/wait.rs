//! `muster batch wait`.

use super::{describe, failures, find, state, summary};
use crate::commands::explain::obstacles;
use crate::commands::status::InstanceCounts;
use crate::commands::troubles;
use crate::context::Context;
use crate::output;
use anyhow::{Result, bail};
use muster_db::{Batch, NEVER};
use muster_protocol::BatchId;
use muster_server::Project;
use muster_server::operations::why_waiting;
use std::collections::HashSet;
use std::time::{Duration, Instant};
use tokio::net::TcpStream;

const POLL: Duration = Duration::from_millis(200);
const FIRST_INQUIRY: Duration = Duration::from_secs(3);
/// An inquiry reads the whole batch, so it may take no more than this share of the time.
const INQUIRY_SHARE: u32 = 50;

pub(super) async fn run(context: &Context, project: &Project, id: BatchId, timeout: Option<Duration>) -> Result<()> {
    let started = Instant::now();
    let (bar, mut said) = (output::progress_bar("Waiting", 0), HashSet::new());
    let mut next_inquiry = started + FIRST_INQUIRY;
    let batch = loop {
        let batch = find(project, id).await?;
        if state(&batch) != "running" || timeout.is_some_and(|timeout| started.elapsed() >= timeout) {
            break batch;
        }
        bar.set_length(batch.tasks);
        bar.set_position(batch.validated + batch.failed);
        if Instant::now() >= next_inquiry {
            let asked = Instant::now();
            for (topic, text) in inquire(context, project, &batch).await? {
                if said.insert(topic) {
                    bar.suspend(|| output::note(text));
                }
            }
            if is_all_set_aside(project, &batch).await? {
                bail!(
                    "all that is left of batch {id} is set aside; put that right, then run `{} retry`",
                    context.muster()
                );
            }
            next_inquiry = Instant::now() + FIRST_INQUIRY.max(INQUIRY_SHARE * asked.elapsed());
        }
        tokio::time::sleep(POLL).await;
    };
    drop(bar);
    context.output.result(describe(&batch), summary(&batch))?;
    match state(&batch) {
        "running" => bail!("batch {id} had not ended when --timeout ran out"),
        _ if batch.validated == batch.tasks => Ok(()),
        _ => bail!("not every task has an answer; see why with `{} batch show {id}`", context.muster()),
    }
}

async fn is_all_set_aside(project: &Project, batch: &Batch) -> Result<bool> {
    let held_up = troubles::of_batch(project, batch.id).await?;
    let set_aside: u64 = held_up.iter().filter(|it| it.0.retry_at == NEVER).map(|it| it.1).sum();
    if batch.broadcasts || set_aside + batch.assimilated < batch.tasks {
        return Ok(false);
    }
    let instances = InstanceCounts::of(project.database.read().await?.count_instances(None, Some(batch.id)).await?);
    Ok(instances.unsent + instances.in_progress == 0)
}

/// What a person who is waiting should know, each under a topic so that it is said once.
async fn inquire(context: &Context, project: &Project, batch: &Batch) -> Result<Vec<(String, String)>> {
    let causes = failures::by_cause(project, batch.id).await?;
    let mut news: Vec<_> = causes.iter().map(|cause| (cause.text.clone(), cause.to_string())).collect();
    let held_up = troubles::of_batch(project, batch.id).await?;
    news.extend(
        held_up
            .iter()
            .map(|(it, count)| (format!("{} {}", it.cause, it.retry_at == NEVER), troubles::line(it, *count))),
    );
    let url = &project.config().master_url;
    if let Some(address) = url.loopback()
        && TcpStream::connect((address, url.port())).await.is_err()
    {
        news.push(("server".into(), format!("Nothing answers at {url}; is `{} serve` running?", context.muster())));
    }
    // While the admin's files are broken, the server goes by others than these.
    if project.check_files().is_ok() {
        let waiting = why_waiting(project, batch.id).await?;
        news.extend(obstacles(project, &waiting).into_iter().map(|it| (it.replace(char::is_numeric, ""), it)));
    }
    Ok(news)
}
