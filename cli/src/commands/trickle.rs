//! `muster trickle`: lists and sends trickle messages (to and from running tasks), and sets their handlers.

use super::PAGE_SIZE;
use crate::context::Context;
use crate::listing::{Listing, columns};
use anyhow::Result;
use clap::ArgGroup;
use muster_db::StoredTrickle;
use muster_project::Project;
use muster_project::operations::{send_trickle, set_trickle_handler};
use muster_project::scripts::{ScriptRole, command_line, parse_script};
use muster_protocol::HostId;
use muster_protocol::units::{duration_text, parse_duration};
use muster_validator::TrickleHandler;
use serde::Serialize;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub(crate) enum TrickleCommand {
    /// List the messages to and from running tasks
    #[command(after_help = "Example:\n  muster trickle list --json")]
    List,
    /// Send a message to a running task, which finds it as the file trickle_down_TIME
    #[command(after_help = "Example:\n  muster trickle send fold_1_7_0 '<stop_after>100</stop_after>'")]
    Send {
        /// The instance's name, as `muster result list` shows it
        instance: String,
        /// The message
        text: String,
    },
    Handle(Handle),
    /// List the handler of each variety
    #[command(after_help = "Example:\n  muster trickle handlers")]
    Handlers,
}

/// Set the handler for the messages of one variety, including those already waiting
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster trickle handle runtime --credit 1d\n  \
    muster trickle handle alive --extend 1d --within 2d")]
#[command(group = ArgGroup::new("handler").required(true).args(["echo", "credit", "extend", "script", "none"]))]
pub(crate) struct Handle {
    /// The variety: the name that the program gives such messages
    variety: String,
    /// Send each message back to its task
    #[arg(long)]
    echo: bool,
    /// Grant credit for the <runtime> in each message, up to this much per message; the app must have --credit none
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    credit: Option<Duration>,
    /// Extend the task's deadline by this much
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "within")]
    extend: Option<Duration>,
    /// Extend the deadline only if it is within this time
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "extend")]
    within: Option<Duration>,
    /// Run this command, with the message in the JSON file that MUSTER_JOB names; its output is sent to the task
    #[arg(long, value_name = "CMD")]
    script: Option<String>,
    /// The time limit for the script
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration, requires = "script")]
    script_timeout: Duration,
    /// Remove the handler, and leave the messages waiting
    #[arg(long)]
    none: bool,
}

#[derive(Serialize)]
struct HandlerRow<'a> {
    variety: &'a str,
    handler: String,
}
columns!(HandlerRow<'_>: variety, handler);

impl Handle {
    async fn run(self, context: &Context, project: &Project) -> Result<()> {
        let script = self.script.map(|text| parse_script(project, ScriptRole::TrickleHandler, &text)).transpose()?;
        let handler = match (script, self.credit, self.extend.zip(self.within)) {
            (Some((script, warnings)), ..) => {
                crate::output::warn(warnings);
                Some(TrickleHandler::Script { script, seconds: self.script_timeout.as_secs() })
            }
            (_, Some(max), _) => Some(TrickleHandler::Credit { max_seconds: max.as_secs() }),
            (.., Some((by, within))) => {
                Some(TrickleHandler::Deadline { by_seconds: by.as_secs(), within_seconds: within.as_secs() })
            }
            _ => self.echo.then_some(TrickleHandler::Echo),
        };
        set_trickle_handler(project, &self.variety, handler.as_ref()).await?;
        let row =
            HandlerRow { variety: &self.variety, handler: handler.as_ref().map_or("wait".into(), describe_handler) };
        context.output.result(&row, format_args!("Messages of {:?}: {}.", row.variety, row.handler))
    }
}

fn describe_handler(handler: &TrickleHandler) -> String {
    let span = |seconds: &u64| duration_text(*seconds as f64);
    match handler {
        TrickleHandler::Echo => "echo".into(),
        TrickleHandler::Credit { max_seconds } => format!("pay for up to {}", span(max_seconds)),
        TrickleHandler::Deadline { by_seconds, within_seconds } => {
            format!("extend by {} a deadline within {}", span(by_seconds), span(within_seconds))
        }
        TrickleHandler::Script { script, .. } => format!("run {}", command_line(script)),
    }
}

impl TrickleCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        match self {
            TrickleCommand::List => list(context, project).await,
            TrickleCommand::Send { instance, text } => {
                let queued = send_trickle(project, &instance, text).await?;
                let text = format!("Host {} gets the message at its next request.", queued.host);
                context.output.result(&queued, text)
            }
            TrickleCommand::Handle(handle) => handle.run(context, project).await,
            TrickleCommand::Handlers => {
                let handlers = project.database.read().await?.trickle_handlers().await?;
                let rows = handlers
                    .iter()
                    .map(|(variety, handler)| HandlerRow { variety, handler: describe_handler(handler) });
                Listing::new(context.output).page(rows)
            }
        }
    }
}

async fn list(context: &Context, project: &Project) -> Result<()> {
    let mut listing = Listing::new(context.output);
    let mut after = 0;
    loop {
        let trickles = project.database.read().await?.trickles(after, PAGE_SIZE / 10).await?;
        listing.page(trickles.iter().map(TrickleRow::new))?;
        let Some(last) = trickles.last() else { return Ok(()) };
        after = last.id;
    }
}

#[derive(Serialize)]
struct TrickleRow<'a> {
    id: i64,
    direction: &'static str,
    host: HostId,
    result: &'a str,
    variety: &'a str,
    text: &'a str,
    handled: bool,
    outcome: Option<&'a str>,
    create_time: i64,
}
columns!(TrickleRow<'_>: id, direction, host, result, variety, text, outcome);

impl TrickleRow<'_> {
    fn new(trickle: &StoredTrickle) -> TrickleRow<'_> {
        TrickleRow {
            id: trickle.id,
            direction: if trickle.upward { "up" } else { "down" },
            host: trickle.host,
            result: &trickle.instance_name,
            variety: &trickle.variety,
            text: &trickle.text,
            handled: trickle.handled,
            outcome: trickle.outcome.as_deref(),
            create_time: trickle.created_at.unix_seconds(),
        }
    }
}
