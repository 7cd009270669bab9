//! `muster version`: adds, deprecates, releases and lists app versions.

mod add;
pub(super) mod program_options;
mod report;
mod sync;

use crate::context::Context;
use crate::listing::Listing;
use anyhow::{Result, ensure};
use muster_model::{App, Version};
use muster_project::operations::change_versions;
use muster_project::programs::is_meant_by;
use muster_protocol::VersionNumber;
use report::{ChangeReport, VersionName, VersionRow};

#[derive(clap::Subcommand)]
pub(crate) enum VersionCommand {
    Add(Box<add::Add>),
    Sync(sync::VersionSync),
    /// Stop sending a version; tasks that already have it still finish with it
    #[command(after_help = "Example:\n  muster version deprecate fold 1.00")]
    Deprecate(VersionSelector),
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
            VersionCommand::Deprecate(selection) => {
                selection.change(context, "Deprecated", |version| version.deprecated = true).await
            }
            VersionCommand::Release(selection) => {
                let release = |version: &mut Version| {
                    version.deprecated = false;
                    version.settings.beta = false;
                };
                selection.change(context, "Released", release).await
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

impl VersionSelector {
    async fn change(self, context: &Context, verb: &str, change: fn(&mut Version)) -> Result<()> {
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
        context.output.result(ChangeReport { versions: versions.iter().map(|version| version.id).collect() }, text)
    }
}
