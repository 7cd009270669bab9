//! `muster app`.

use super::replica_count;
use crate::context::Context;
use anyhow::{Context as _, Result, anyhow};
use muster_protocol::names::check_app_name;
use muster_scheduler::App;
use muster_validator::Validator;
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub(crate) enum AppCommand {
    /// Add an app: a kind of task, whose programs are its versions
    #[command(after_help = "Example:\n  muster app add fold --quorum 2")]
    Add(Settings),
    /// Change an app. A new quorum holds for tasks submitted from now on
    #[command(after_help = "Example:\n  muster app set fold --quorum 1")]
    Set(Settings),
    /// List the apps
    #[command(after_help = "Example:\n  muster app list")]
    List,
}

#[derive(clap::Args)]
pub(crate) struct Settings {
    name: String,
    /// How many instances of a task are compared [default: 2, or 1 in a trusted project]
    #[arg(long, value_name = "N", value_parser = replica_count())]
    quorum: Option<u32>,
    /// How they are compared: bitwise (every output the same) or trivial (any success is right) [default: bitwise]
    #[arg(long, value_name = "KIND")]
    validator: Option<Validator>,
}

impl AppCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let (verb, name) = match self {
            AppCommand::List => {
                let apps = project.database.snapshot().await?.apps().await?;
                let mut listing = context.output.listing(&["id", "name", "quorum", "validator", "versions"]);
                return listing.page(apps.values().map(describe));
            }
            AppCommand::Add(Settings { name, quorum, validator }) => {
                check_app_name(&name).map_err(|why| anyhow!(why))?;
                let (quorum, validator) =
                    (quorum.unwrap_or(project.config().default_quorum), validator.unwrap_or_default());
                let mut session = project.database.write().await?;
                let added = session.add_app(&name, quorum, validator, muster_server::now()).await?;
                added.with_context(|| format!("there is an app {name} already; change it with `muster app set`"))?;
                session.commit().await?;
                ("Added", name)
            }
            AppCommand::Set(Settings { name, quorum, validator }) => {
                anyhow::ensure!(
                    quorum.is_some() || validator.is_some(),
                    "say what to change, with --quorum or --validator"
                );
                let app = project.app(&name).await?;
                let mut session = project.database.write().await?;
                session.change_app(app.id, quorum, validator).await?;
                session.commit().await?;
                ("Changed", name)
            }
        };
        let app = project.app(&name).await?;
        let text = format!("{verb} the app {name}: quorum {}, {} validator.", app.quorum, app.validator);
        context.output.result(describe(&app), text)?;
        if app.versions.is_empty() {
            context.output.advise(format_args!("Next: {} version add {name} PROGRAM --wrap", context.muster()));
        }
        Ok(())
    }
}

fn describe(app: &App) -> Value {
    json!({
        "id": app.id,
        "name": app.name,
        "quorum": app.quorum,
        "validator": app.validator.to_string(),
        "versions": app.live_versions().count(),
    })
}
