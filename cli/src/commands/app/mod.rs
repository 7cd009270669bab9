//! `muster app`: adds, changes, lists, renames and removes apps.

mod processing;
pub(super) mod report;

use super::housekeeping::{Rename, report_removal};
use super::replica_count;
use crate::context::Context;
use crate::flag_names::with_flags;
use crate::output::{self, counted};
use anyhow::Result;
use muster_model::App;
use muster_project::Project;
use muster_project::accounts::is_short_line;
use muster_project::operations::{add_app, change_app, held, remove_app, rename_app};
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
    /// List the apps; with --server, those that you can submit to, with their versions
    #[command(after_help = "Example:\n  muster app list")]
    List,
    /// Rename an app. Its tasks, versions and credit stay, as do volunteers' choices of apps
    #[command(after_help = "Example:\n  muster app rename fold2 dock")]
    Rename {
        #[command(flatten)]
        names: Rename,
        /// Rename the app even if volunteers may name it in their app_config.xml
        #[arg(long)]
        force: bool,
    },
    /// Remove an app and its versions, once its batches are retired and purged. Volunteers keep their credit
    #[command(after_help = "Example:\n  muster app remove fold2")]
    Remove {
        /// The app's name
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct AppOptions {
    /// The app's name
    name: String,
    /// The name that volunteers see; '' for the app's own name
    #[arg(long, value_name = "TEXT", value_parser = parse_title)]
    title: Option<String>,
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

fn parse_title(text: &str) -> Result<String, &'static str> {
    is_short_line(text).then(|| text.trim().into()).ok_or("write one line of up to 254 bytes")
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
        stored.title = self.title.clone().or(stored.title.take()).filter(|title| !title.is_empty());
        stored.min_version = self.min_version.or(stored.min_version);
        stored.size_classes = self.size_classes.unwrap_or(stored.size_classes);
        app.quorum = self.quorum.unwrap_or(app.quorum);
        output::warn(self.processing.apply(project, &mut app.processing)?);
        Ok(())
    }
}

impl AppCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        if matches!(self, AppCommand::List) && context.is_remote() {
            return report::list_remotely(context).await;
        }
        let project = context.project().await?;
        let (verb, app) = match self {
            AppCommand::List => return report::list(context, project).await,
            AppCommand::Rename { names, force } => {
                rename_app(project, &names.name, &names.new_name, force).await.map_err(with_flags)?;
                return names.report(context, "app");
            }
            AppCommand::Remove { name } => {
                remove_app(project, &name).await?;
                return report_removal(context, "app", &name);
            }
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
