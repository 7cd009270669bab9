//! `muster app`: adds, changes and lists apps.

mod processing;
pub(super) mod report;

use super::replica_count;
use crate::context::Context;
use crate::output::{self, counted};
use anyhow::Result;
use muster_model::App;
use muster_project::Project;
use muster_project::operations::{add_app, change_app, held};
use muster_protocol::{AppId, VersionNumber};
use muster_server::workers::{WorkerOptions, retry};
use processing::ProcessingOptions;
use report::AppReport;

#[derive(clap::Subcommand)]
pub(crate) enum AppCommand {
    /// Add an app: a kind of task, whose programs are its versions
    #[command(after_help = "Examples:\n  muster app add fold --quorum 2 --homogeneous-app-version\n  \
        muster app add orbit --validator numeric --rtol 1e-9 --assimilator './store.py wu_name files'")]
    Add(AppOptions),
    /// Change an app. A new quorum applies to tasks submitted from now on
    #[command(after_help = "Example:\n  muster app set fold --quorum 1 --beta=false")]
    Set(AppOptions),
    /// List the apps
    #[command(after_help = "Example:\n  muster app list")]
    List,
}

#[derive(clap::Args)]
pub(crate) struct AppOptions {
    /// The app's name
    name: String,
    /// How many instances of a task are compared [default: 2, or 1 in a trusted project]
    #[arg(long, value_name = "N", value_parser = replica_count())]
    quorum: Option<u32>,
    /// All instances of a task use the same version
    #[arg(long, value_name = "BOOL")]
    homogeneous_app_version: Option<bool>,
    /// All instances of a task run on similar computers
    #[arg(long, value_name = "CLASSES")]
    homogeneous_redundancy: Option<Redundancy>,
    /// Run most tasks only once on a host that has ten valid results in a row
    #[arg(long, value_name = "BOOL")]
    adaptive_replication: Option<bool>,
    /// Send the app's tasks only to volunteers who allow test work
    #[arg(long, value_name = "BOOL")]
    beta: Option<bool>,
    /// Stop sending the app's tasks
    #[arg(long, value_name = "BOOL")]
    deprecated: Option<bool>,
    /// The lowest version that may be used
    #[arg(long, value_name = "VERSION")]
    min_version: Option<VersionNumber>,
    /// Each host always runs one of the app's tasks, in addition to its other work
    #[arg(long, value_name = "BOOL")]
    non_cpu_intensive: Option<bool>,
    /// Prefer tasks whose sticky inputs the host already has
    #[arg(long, value_name = "BOOL")]
    locality: Option<bool>,
    /// The number of task sizes that the app has, for slower and faster hosts
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=100))]
    size_classes: Option<u32>,
    /// Send the app's tasks only to hosts that have credit and can finish them well before the deadline
    #[arg(long, value_name = "BOOL")]
    hard: Option<bool>,
    /// After a host reports an error, send it no more tasks of that version that day, and then only one until it
    /// succeeds
    #[arg(long, value_name = "BOOL", alias = "check-punitive")]
    punitive: Option<bool>,
    #[command(flatten)]
    processing: ProcessingOptions,
}

/// How alike the hosts of one job must be. The database stores these numbers.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Redundancy {
    /// Use the setting in config.xml
    Project = 0,
    /// The same system and family of processor
    Fine = 1,
    /// The same system and kind of processor
    Coarse = 2,
}

impl AppOptions {
    fn apply(&self, project: &Project, app: &mut App) -> Result<()> {
        let stored = &mut app.settings;
        for (given, stored) in [
            (self.homogeneous_app_version, &mut stored.homogeneous_app_version),
            (self.adaptive_replication, &mut stored.adaptive_replication),
            (self.beta, &mut stored.beta),
            (self.deprecated, &mut stored.deprecated),
            (self.non_cpu_intensive, &mut stored.non_cpu_intensive),
            (self.locality, &mut stored.locality),
            (self.hard, &mut stored.hard),
            (self.punitive, &mut stored.punitive),
        ] {
            *stored = given.unwrap_or(*stored);
        }
        stored.homogeneous_redundancy =
            self.homogeneous_redundancy.map_or(stored.homogeneous_redundancy, |redundancy| redundancy as u8);
        stored.min_version = self.min_version.or(stored.min_version);
        stored.size_classes = self.size_classes.unwrap_or(stored.size_classes);
        app.quorum = self.quorum.unwrap_or(app.quorum);
        output::warn(self.processing.apply(project, &mut app.processing)?);
        Ok(())
    }
}

impl AppCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let (verb, app) = match self {
            AppCommand::List => return report::list(context, project).await,
            AppCommand::Add(settings) => {
                let mut app = App::new(&settings.name, project.config().default_quorum);
                settings.apply(project, &mut app)?;
                app.id = add_app(project, &app).await?;
                ("Added", app)
            }
            AppCommand::Set(settings) => {
                let mut app = project.app(&settings.name).await?;
                let before = app.clone();
                settings.apply(project, &mut app)?;
                let revalidated = change_app(project, &app, &before.processing).await?;
                if revalidated.changed > 0 {
                    let tasks = counted(revalidated.changed, "task");
                    output::note(format_args!("The differing answers to {tasks} will be validated again."));
                }
                output::warn((revalidated.skipped > 0).then(|| {
                    let tasks = counted(revalidated.skipped, "task");
                    format!("the differing answers to {tasks} cannot be validated again, because files were deleted")
                }));
                if app.processing != before.processing {
                    retry(project, &WorkerOptions { app: Some(app.id), ..WorkerOptions::default() }, |_| {}).await?;
                }
                (if AppReport::new(&before) == AppReport::new(&app) { "Nothing changed in" } else { "Changed" }, app)
            }
        };
        let text =
            format!("{verb} the app {}: quorum {}, {} validator.", app.name, app.quorum, app.processing.validator);
        context.output.result(AppReport::new(&app), text)?;
        output::warn(held::describe(&app));
        if app.versions.is_empty() {
            let muster = context.command_prefix();
            context.output.advise(format_args!("Next: {muster} version add {} PROGRAM --wrap", app.name));
        }
        Ok(())
    }
}

pub(super) async fn id_of(context: &Context, name: Option<&str>) -> Result<Option<AppId>> {
    let Some(name) = name else { return Ok(None) };
    Ok(Some(context.project().await?.app(name).await?.id))
}
