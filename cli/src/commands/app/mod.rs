//! `muster app`: adds, changes and lists apps.

mod processing;

use super::replica_count;
use crate::context::Context;
use crate::output::{self, counted};
use anyhow::Result;
use muster_db::CreditHolder;
use muster_model::App;
use muster_project::Project;
use muster_project::operations::{add_app, change_app, held};
use muster_protocol::{AppId, VersionNumber};
use muster_server::workers::{WorkerOptions, retry};
use processing::ProcessingOptions;
use serde_json::{Value, json};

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

/// The numbers are stored.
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
            AppCommand::List => return list(context, project).await,
            AppCommand::Add(settings) => {
                let mut app = App::new(&settings.name, project.config().default_quorum);
                settings.apply(project, &mut app)?;
                app.id = add_app(project, &app).await?;
                ("Added", app)
            }
            AppCommand::Set(settings) => {
                let mut app = project.app(&settings.name).await?;
                let before = describe(&app);
                let previous_processing = app.processing.clone();
                settings.apply(project, &mut app)?;
                let revalidated = change_app(project, &app, &previous_processing).await?;
                if revalidated.changed > 0 {
                    output::note(format_args!(
                        "The differing answers to {} will be validated again.",
                        counted(revalidated.changed, "task")
                    ));
                }
                output::warn((revalidated.skipped > 0).then(|| {
                    format!(
                        "the differing answers to {} cannot be validated again, because files were deleted",
                        counted(revalidated.skipped, "task")
                    )
                }));
                if app.processing != previous_processing {
                    retry(project, &WorkerOptions { app: Some(app.id), ..WorkerOptions::default() }, |_| {}).await?;
                }
                (if before == describe(&app) { "Nothing changed in" } else { "Changed" }, app)
            }
        };
        let text =
            format!("{verb} the app {}: quorum {}, {} validator.", app.name, app.quorum, app.processing.validator);
        context.output.result(describe(&app), text)?;
        output::warn(held::describe(&app));
        if app.versions.is_empty() {
            context.output.advise(format_args!(
                "Next: {} version add {} PROGRAM --wrap",
                context.command_prefix(),
                app.name
            ));
        }
        Ok(())
    }
}

pub(super) async fn id_of(context: &Context, name: Option<&str>) -> Result<Option<AppId>> {
    let Some(name) = name else { return Ok(None) };
    Ok(Some(context.project().await?.app(name).await?.id))
}

/// Returns, for each id in `ids`, the credit that the payee has earned with each app.
pub(super) async fn credit_of(project: &Project, payee: CreditHolder, ids: Vec<i64>) -> Result<Vec<Value>> {
    let mut session = project.database.read().await?;
    let apps = session.apps().await?;
    let credit = session.credit_by_app(payee, &ids).await?;
    let describe = |earned: &muster_db::AppCredit| {
        let total = earned.totals.total;
        let recent = earned.totals.recent_at(muster_project::now());
        Some((
            &apps.get(&earned.app)?.name,
            json!({"total_credit": total, "expavg_credit": recent, "results": earned.instances}),
        ))
    };
    Ok(ids.iter().map(|id| credit.get(id).into_iter().flatten().filter_map(describe).collect()).collect())
}

async fn list(context: &Context, project: &Project) -> Result<()> {
    let mut session = project.database.snapshot().await?;
    let apps = session.apps().await?;
    let versions: Vec<_> = apps.values().flat_map(|app| &app.versions).map(|version| version.id.0).chain([0]).collect();
    let credit = session.credit_by_app(CreditHolder::Version, &versions).await?;
    let with_credit = |app: &App| {
        let mut object = describe(app);
        let app_credit = || credit.values().flatten().filter(|earned| earned.app == app.id);
        object["total_credit"] = app_credit().fold(0.0, |sum, earned| sum + earned.totals.total).into();
        object["expavg_credit"] =
            app_credit().fold(0.0, |sum, earned| sum + earned.totals.recent_at(muster_project::now())).into();
        object
    };
    let columns =
        &["id", "name", "quorum", "validator", "credit", "versions", "beta", "deprecated", "total_credit", "held"];
    context.output.listing(columns).page(apps.values().map(with_credit))
}

fn describe(app: &App) -> Value {
    let settings = &app.settings;
    let general = json!({
        "id": app.id,
        "name": app.name,
        "quorum": app.quorum,
        "versions": app.live_versions().count(),
        "homogeneous_app_version": settings.homogeneous_app_version,
        "homogeneous_redundancy": (["project", "fine", "coarse"].get(usize::from(settings.homogeneous_redundancy))),
        "adaptive_replication": settings.adaptive_replication,
        "beta": settings.beta,
        "deprecated": settings.deprecated,
        "min_version": settings.min_version,
        "non_cpu_intensive": settings.non_cpu_intensive,
        "locality": settings.locality,
        "size_classes": settings.size_classes,
        "hard": settings.hard,
        "punitive": settings.punitive,
    });
    [general, processing::describe(&app.processing)]
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(key, value)| (key, value.clone()))
        .collect()
}
