//! `muster version`: adds, deprecates, releases and lists app versions.

mod report;
mod sync;

use super::named_file;
use crate::context::Context;
use crate::listing::Listing;
use crate::output::{self, counted};
use anyhow::{Context as _, Result, ensure};
use muster_model::{App, Version, VersionSettings};
use muster_project::operations::{FileSource, NewVersion, add_version, change_versions};
use muster_protocol::units::parse_client_version;
use muster_protocol::{VersionNumber, platforms};
use report::{AddReport, ChangeReport, VersionName, VersionRow};
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub(crate) enum VersionCommand {
    Add(Add),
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

/// Sign and publish a program for one platform
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster version add fold ./fold.sh --wrap\n  \
                        muster version add fold fold.exe table=table-v2.dat --platform windows_x86_64")]
pub(crate) struct Add {
    /// The app's name
    app: String,
    /// The program, then any files that it needs in its folder; NAME is the name under which the program sees a file
    #[arg(value_name = "[NAME=]FILE", required = true)]
    files: Vec<String>,
    /// The version number [default: 1.00, or one above the highest for its platform and plan class]
    #[arg(long)]
    version: Option<VersionNumber>,
    /// The platform that the program runs on, by BOINC's name, such as windows_x86_64 [default: this machine's]
    #[arg(long)]
    platform: Option<String>,
    /// The plan class, from plan_class_spec.xml: what the program needs from a host and how much it uses [default: one
    /// CPU core]
    #[arg(long, value_name = "CLASS")]
    plan_class: Option<String>,
    /// Only for volunteers who allow test work
    #[arg(long)]
    beta: bool,
    /// The oldest BOINC client that may run it, such as 7.20.5
    #[arg(long, value_name = "VERSION", value_parser = parse_client_version)]
    min_client: Option<u32>,
    /// The newest BOINC client that may run it
    #[arg(long, value_name = "VERSION", value_parser = parse_client_version)]
    max_client: Option<u32>,
    /// Run the program in muster's wrapper; for an ordinary program that does not use the BOINC API
    #[arg(long)]
    wrap: bool,
    /// Wrap the program with this copy of BOINC's own wrapper, for a platform that muster has no wrapper for
    #[arg(long, value_name = "EXE")]
    wrapper: Option<PathBuf>,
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
                && platform.as_ref().is_none_or(|platform| *platform == stored.platform)
                && plan_class.as_ref().is_none_or(|class| *class == stored.plan_class)
        };
        let versions = change_versions(project, is_selected, change).await?;
        ensure!(!versions.is_empty(), "{app} has no such version {version}; see `muster version list`");
        let line = |version: &Version| format!("{verb} {}.", VersionName::new(&app, version));
        let text = Vec::from_iter(versions.iter().map(line)).join("\n");
        context.output.result(ChangeReport { versions: versions.iter().map(|version| version.id).collect() }, text)
    }
}

impl Add {
    async fn run(self, context: &Context) -> Result<()> {
        let native = platforms::native();
        let platform = self.platform.or(native.map(String::from));
        let platform =
            platform.context("clients have no name for this machine's platform; give one with --platform")?;
        ensure!(
            !self.wrap || self.wrapper.is_some() || Some(platform.as_str()) == native,
            "this muster includes a wrapper only for its own platform, not for {platform}; get BOINC's wrapper \
             for that platform and add --wrapper EXE, or leave out --wrap and give a program that uses the BOINC API"
        );
        let mut files = self.files.iter().map(|file| named_file(file));
        let built_in_wrapper = crate::wrappers::wrapper_for(&platform).filter(|_| self.wrap).map(FileSource::Embedded);
        let new = NewVersion {
            app: self.app.clone(),
            plan_class: self.plan_class.unwrap_or_default(),
            settings: VersionSettings { beta: self.beta, min_client: self.min_client, max_client: self.max_client },
            number: self.version,
            platform,
            program: files.next().context("name the program")?,
            extras: files.collect(),
            wrapper: self.wrapper.map(FileSource::Path).or(built_in_wrapper),
        };
        let added = add_version(context.project().await?, new).await?;
        output::warn(&added.warnings);
        let app = &self.app;
        let version = &added.version;
        let stored_app = context.project().await?.app(app).await?;
        let report = AddReport {
            row: VersionRow::new(&stored_app, version),
            active_hosts: added.active_hosts,
            matching_hosts: added.qualifying_hosts,
        };
        let is_beta = version.settings.beta;
        let beta_note = if is_beta { ", if their owners allow test work, until `muster version release`" } else { "" };
        let text = format!(
            "Added {}; {} of {} can run it{beta_note}.",
            report.row.name,
            report.matching_hosts,
            counted(report.active_hosts, "active host")
        );
        context.output.result(report, text)?;
        let muster = context.command_prefix();
        context.output.advise(format_args!("Next: {muster} submit --app {app} -n 10 --output NAME -- ARGS"));
        Ok(())
    }
}
