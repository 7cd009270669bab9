//! `muster batch wait`.

use super::{describe, failures, find, state, summary};
use crate::commands::status::InstanceCounts;
use crate::context::Context;
use crate::output;
use anyhow::{Result, bail};
use muster_db::Batch;
use muster_protocol::BatchId;
use muster_server::Project;
use std::collections::HashSet;
use std::time::{Duration, Instant};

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

/// What a person who is waiting should know, each under a topic so that it is said once.
async fn inquire(context: &Context, project: &Project, batch: &Batch) -> Result<Vec<(String, String)>> {
    let causes = failures::by_cause(project, batch.id).await?;
    let mut news: Vec<_> = causes.iter().map(|cause| (cause.text.clone(), cause.to_string())).collect();
    let mut session = project.database.snapshot().await?;
    let (status, config) = (session.status(None).await?, project.config());
    let instances = InstanceCounts::of(session.count_instances(None, Some(batch.id)).await?);
    let needs_others = instances.in_progress == 0 && instances.unsent > 0 && instances.returned() > 0;
    let advice = if status.hosts == 0 {
        format!(
            "No computer has joined yet. With `{} serve` running, attach a BOINC client to {}",
            context.muster(),
            config.master_url
        )
    } else if needs_others && config.one_per_user && status.users == 1 {
        "The waiting instances need a second volunteer, since no user gets a task twice. For your own machines, \
         see `muster init --trusted`."
            .into()
    } else if needs_others && config.one_per_host && status.hosts == 1 && (instances.error > 0 || instances.pending > 0)
    {
        "The waiting instances need a second computer, since none gets a task twice.".into()
    } else {
        return Ok(news);
    };
    news.push((advice.clone(), advice));
    Ok(news)
}
