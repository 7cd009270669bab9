//! `muster trickle`.

use super::PAGE;
use crate::context::Context;
use anyhow::{Context as _, Result, ensure};
use muster_db::TrickleListing;
use muster_protocol::names::split_instance_name;
use muster_protocol::reply::TrickleDown;
use muster_server::Project;
use muster_validator::InstanceState;
use serde_json::{Value, json};

const LONGEST_TEXT: usize = 256 << 10;
/// The client reads a message by lines, and takes one with any of these for its own.
const CLIENTS_TAGS: [&str; 3] = ["</trickle_down>", "<result_name>", "<time>"];

#[derive(clap::Subcommand)]
pub(crate) enum TrickleCommand {
    /// List the messages from running tasks and to them
    #[command(after_help = "Example:\n  muster trickle list --json")]
    List,
    /// Send a message to a running task, which finds it as the file trickle_down_TIME
    #[command(after_help = "Example:\n  muster trickle send fold_1_7_0 '<stop_after>100</stop_after>'")]
    Send {
        /// Its name, as `muster result list` shows it
        instance: String,
        text: String,
    },
}

impl TrickleCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let TrickleCommand::Send { instance, text } = self else { return list(context, project).await };
        ensure!(
            project.config().trickles_down,
            "messages are delivered only with <msg_to_host/> in config.xml; add that first"
        );
        ensure!(text.len() <= LONGEST_TEXT, "a message may have 256 KiB at most");
        ensure!(
            !CLIENTS_TAGS.iter().any(|tag| text.contains(tag)),
            "a message cannot hold any of {}",
            CLIENTS_TAGS.join(" ")
        );
        let (job, number) = split_instance_name(&instance).unwrap_or_default();
        let jobs = project.database.snapshot().await?.lock_jobs_named(&[job]).await?;
        let running =
            jobs.first().and_then(|job| job.instance(number)).filter(|it| it.state == InstanceState::InProgress);
        let missing = || format!("{instance} is not in progress; see `muster result list`");
        let host = running.and_then(|it| it.assignment.as_ref()).with_context(missing)?.host;
        let mut session = project.database.write().await?;
        let id = session
            .add_trickle_down(host, &TrickleDown { instance_name: instance, sent_at: muster_server::now(), text })
            .await?;
        session.commit().await?;
        context.output.result(json!({"id": id, "host": host}), format_args!("Host {host} gets it at its next request."))
    }
}

async fn list(context: &Context, project: &Project) -> Result<()> {
    let (mut listing, mut after) =
        (context.output.listing(&["id", "direction", "host", "result", "variety", "text"]), 0);
    loop {
        let trickles = project.database.read().await?.trickles(after, PAGE / 10).await?;
        listing.page(trickles.iter().map(describe))?;
        let Some(last) = trickles.last() else { return Ok(()) };
        after = last.id;
    }
}

fn describe(trickle: &TrickleListing) -> Value {
    json!({
        "id": trickle.id,
        "direction": if trickle.upward { "up" } else { "down" },
        "host": trickle.host,
        "result": trickle.instance_name,
        "variety": trickle.variety,
        "text": trickle.text,
        "handled": trickle.handled,
        "create_time": trickle.created_at.unix_seconds(),
    })
}
