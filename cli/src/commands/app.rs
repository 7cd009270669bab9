//! `muster app`.

use super::replica_count;
use crate::context::Context;
use anyhow::{Context as _, Result, anyhow, ensure};
use muster_protocol::VersionNumber;
use muster_protocol::names::check_app_name;
use muster_scheduler::App;
use muster_validator::Validator;
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub(crate) enum AppCommand {
    /// Add an app: a kind of task, whose programs are its versions
    #[command(after_help = "Example:\n  muster app add fold --quorum 2 --homogeneous-app-version")]
    Add(Settings),
    /// Change an app. A new quorum holds for tasks submitted from now on
    #[command(after_help = "Example:\n  muster app set fold --quorum 1 --beta=false")]
    Set(Settings),
    /// List the apps
    #[command(after_help = "Example:\n  muster app list")]
    List,
}

#[derive(clap::Args)]
#[command(mut_args = as_switch)]
pub(crate) struct Settings {
    name: String,
    /// How many instances of a task are compared [default: 2, or 1 in a trusted project]
    #[arg(long, value_name = "N", value_parser = replica_count())]
    quorum: Option<u32>,
    /// How they are compared: bitwise (every output the same) or trivial (any success is right) [default: bitwise]
    #[arg(long, value_name = "KIND")]
    validator: Option<Validator>,
    /// All instances of a task use the same version
    #[arg(long, value_name = SWITCH)]
    homogeneous_app_version: Option<bool>,
    /// All instances of a task run on like computers
    #[arg(long, value_name = "CLASSES")]
    homogeneous_redundancy: Option<Redundancy>,
    /// Most tasks run only once on a host with ten valid results in a row
    #[arg(long, value_name = SWITCH)]
    adaptive_replication: Option<bool>,
    /// Only for volunteers who allow test work
    #[arg(long, value_name = SWITCH)]
    beta: Option<bool>,
    /// Send none of its tasks
    #[arg(long, value_name = SWITCH)]
    deprecated: Option<bool>,
    /// Use no version below this
    #[arg(long, value_name = "VERSION")]
    min_version: Option<VersionNumber>,
    /// Each host runs one of its tasks at all times, beside its other work
    #[arg(long, value_name = SWITCH)]
    non_cpu_intensive: Option<bool>,
    /// Prefer tasks whose sticky inputs a host has
    #[arg(long, value_name = SWITCH)]
    locality: Option<bool>,
    /// Its tasks come in this many sizes, for slower and faster hosts
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=100))]
    size_classes: Option<u32>,
    /// Its tasks go only to hosts that have credit and can finish them with time to spare
    #[arg(long, value_name = SWITCH)]
    hard: Option<bool>,
}

/// The numbers are stored.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Redundancy {
    /// As config.xml says
    Project = 0,
    /// The same system and family of processor
    Fine = 1,
    /// The same system and kind of processor
    Coarse = 2,
}

const SWITCH: &str = "BOOL";

/// Lets `--beta` turn a setting on, and `--beta=false` off.
fn as_switch(argument: clap::Arg) -> clap::Arg {
    match argument.get_value_names().is_some_and(|names| names == [SWITCH]) {
        true => argument.num_args(0..=1).require_equals(true).default_missing_value("true"),
        false => argument,
    }
}

impl Settings {
    fn apply(&self, app: &mut App) -> Result<()> {
        let stored = &mut app.settings;
        for (given, stored) in [
            (self.homogeneous_app_version, &mut stored.homogeneous_app_version),
            (self.adaptive_replication, &mut stored.adaptive_replication),
            (self.beta, &mut stored.beta),
            (self.deprecated, &mut stored.deprecated),
            (self.non_cpu_intensive, &mut stored.non_cpu_intensive),
            (self.locality, &mut stored.locality),
            (self.hard, &mut stored.hard),
        ] {
            *stored = given.unwrap_or(*stored);
        }
        stored.homogeneous_redundancy =
            self.homogeneous_redundancy.map_or(stored.homogeneous_redundancy, |it| it as u8);
        stored.min_version = self.min_version.or(stored.min_version);
        stored.size_classes = self.size_classes.unwrap_or(stored.size_classes);
        (app.quorum, app.validator) = (self.quorum.unwrap_or(app.quorum), self.validator.unwrap_or(app.validator));
        ensure!(
            app.quorum > 1 || !app.settings.adaptive_replication,
            "--adaptive-replication needs a --quorum of 2 or more"
        );
        Ok(())
    }
}

impl AppCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let (verb, app) = match self {
            AppCommand::List => {
                let apps = project.database.snapshot().await?.apps().await?;
                let columns = &["id", "name", "quorum", "validator", "versions", "beta", "deprecated"];
                return context.output.listing(columns).page(apps.values().map(describe));
            }
            AppCommand::Add(settings) => {
                check_app_name(&settings.name).map_err(|why| anyhow!(why))?;
                let mut app = App::new(&settings.name, project.config().default_quorum);
                settings.apply(&mut app)?;
                let mut session = project.database.write().await?;
                let added = session.add_app(&app, muster_server::now()).await?;
                app.id = added.with_context(|| {
                    format!("there is an app {} already; change it with `muster app set`", app.name)
                })?;
                session.commit().await?;
                ("Added", app)
            }
            AppCommand::Set(settings) => {
                let mut app = project.app(&settings.name).await?;
                let before = describe(&app);
                settings.apply(&mut app)?;
                let mut session = project.database.write().await?;
                session.change_app(&app).await?;
                session.commit().await?;
                (if before == describe(&app) { "Nothing was to change in" } else { "Changed" }, app)
            }
        };
        let text = format!("{verb} the app {}: quorum {}, {} validator.", app.name, app.quorum, app.validator);
        context.output.result(describe(&app), text)?;
        if app.versions.is_empty() {
            context.output.advise(format_args!("Next: {} version add {} PROGRAM --wrap", context.muster(), app.name));
        }
        Ok(())
    }
}

fn describe(app: &App) -> Value {
    let settings = &app.settings;
    json!({
        "id": app.id,
        "name": app.name,
        "quorum": app.quorum,
        "validator": app.validator.to_string(),
        "versions": app.live_versions().count(),
        "homogeneous_app_version": settings.homogeneous_app_version,
        "homogeneous_redundancy": settings.homogeneous_redundancy,
        "adaptive_replication": settings.adaptive_replication,
        "beta": settings.beta,
        "deprecated": settings.deprecated,
        "min_version": settings.min_version,
        "non_cpu_intensive": settings.non_cpu_intensive,
        "locality": settings.locality,
        "size_classes": settings.size_classes,
        "hard": settings.hard,
    })
}
