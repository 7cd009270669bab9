//! `muster version`: adds, deprecates, releases and lists app versions.

mod add;
pub(super) mod program_options;
mod report;
mod sync;

use crate::context::Context;
use crate::listing::Listing;
use crate::output::counted;
use anyhow::{Result, ensure};
use muster_model::{App, Version};
use muster_project::operations::{abort_versions, change_versions, jobs_holding_versions};
use muster_project::programs::is_meant_by;
use muster_protocol::{VersionId, VersionNumber};
use report::{ChangeReport, VersionName, VersionRow};

#[derive(clap::Subcommand)]
pub(crate) enum VersionCommand {
    Add(Box<add::Add>),
    Sync(sync::VersionSync),
    /// Stop sending a version, and say how many tasks still have it
    #[command(
        after_help = "Examples:\n  muster version deprecate fold 1.00\n  muster version deprecate fold 1.00 --abort"
    )]
    Deprecate {
        #[command(flatten)]
        selection: VersionSelector,
        /// Abort those tasks, which then earn no credit, and run them again with another version [default: they finish]
        #[arg(long)]
        abort: bool,
    },
    /// Release a beta version to everyone, or put a deprecated one back in use
    #[command(after_help = "Example:\n  muster version release fold 1.01")]
    Release(VersionSelector),
    /// List the versions of every app
    #[command(after_help = "Example:\n  muster version list")]
    List,
}

#[derive(clap::Args)]
pub(crate) struct VersionSelector {
    /// The app's name
    app: String,
    /// The version number, such as 1.05
    version: VersionNumber,
    /// Only for this platform [default: all platforms]
    #[arg(long)]
    platform: Option<String>,
    /// Only for this plan class; '' for the version without one [default: all classes]
    #[arg(long, value_name = "CLASS")]
    plan_class: Option<String>,
}

impl VersionCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        match self {
            VersionCommand::Add(add) => add.run(context).await,
            VersionCommand::Sync(sync) => sync.run(context).await,
            VersionCommand::Deprecate { selection, abort } => deprecate(context, selection, abort).await,
            VersionCommand::Release(selection) => {
                let release = |version: &mut Version| {
                    version.deprecated = false;
                    version.settings.beta = false;
                };
                let (versions, text) = selection.change(context, "Released", release).await?;
                context.output.result(ChangeReport { versions, tasks: None }, text)
            }
            VersionCommand::List => {
                let apps = project.database.snapshot().await?.apps().await?;
                let rows =
                    apps.values().flat_map(|app| app.versions.iter().map(|version| VersionRow::new(app, version)));
                Listing::new(context.output).page(rows)
            }
        }
    }
}

async fn deprecate(context: &Context, selection: VersionSelector, abort: bool) -> Result<()> {
    let project = context.project().await?;
    let (versions, text) = selection.change(context, "Deprecated", |version| version.deprecated = true).await?;
    let jobs = jobs_holding_versions(project, &versions).await?;
    if abort {
        abort_versions(project, &versions, &jobs).await?;
    }
    let tasks = counted(jobs.len() as u64, "task");
    let holders = match jobs.len() {
        0 => "No task still has it.".into(),
        _ if abort => format!("Aborted it in {tasks}. Those without an answer will run again with another version."),
        _ => format!("It is still in use by {tasks}. To abort them, run this again with --abort."),
    };
    context.output.result(ChangeReport { versions, tasks: Some(jobs.len()) }, format_args!("{text}\n{holders}"))
}

impl VersionSelector {
    /// Returns the versions that were selected, and a line about each.
    async fn change(self, context: &Context, verb: &str, change: fn(&mut Version)) -> Result<(Vec<VersionId>, String)> {
        let project = context.project().await?;
        let VersionSelector { app, version, platform, plan_class } = self;
        let app_id = project.app(&app).await?.id;
        let is_selected = |owner: &App, stored: &Version| {
            owner.id == app_id
                && stored.number == version
                && platform.as_ref().is_none_or(|platform| is_meant_by(&stored.platform, platform))
                && plan_class.as_ref().is_none_or(|class| *class == stored.plan_class)
        };
        let versions = change_versions(project, is_selected, change).await?;
        ensure!(!versions.is_empty(), "{app} has no such version {version}; see `muster version list`");
        let line = |version: &Version| format!("{verb} {}.", VersionName::new(&app, version));
        let text = Vec::from_iter(versions.iter().map(line)).join("\n");
        Ok((versions.iter().map(|version| version.id).collect(), text))
    }
}
