//! `muster version`.

use super::named_file;
use crate::context::Context;
use crate::output::{self, counted};
use anyhow::{Context as _, Result, ensure};
use muster_protocol::{VersionNumber, platforms};
use muster_scheduler::Version;
use muster_server::operations::{NewVersion, Source, add_version};
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub(crate) enum VersionCommand {
    Add(Add),
    /// Stop sending a version; tasks that have it finish with it
    #[command(after_help = "Example:\n  muster version deprecate fold 1.00")]
    Deprecate {
        app: String,
        version: VersionNumber,
        /// [default: every platform]
        #[arg(long)]
        platform: Option<String>,
    },
    /// List the versions of every app
    #[command(after_help = "Example:\n  muster version list")]
    List,
}

/// Sign and publish a program for one platform
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster version add fold ./fold.sh --wrap\n  \
                        muster version add fold fold.exe table=table-v2.dat --platform windows_x86_64")]
pub(crate) struct Add {
    app: String,
    /// The program, then any files that it needs in its folder; NAME is what it calls one
    #[arg(value_name = "[NAME=]FILE", required = true)]
    files: Vec<String>,
    /// [default: 1.00, or one above the platform's highest]
    #[arg(long)]
    version: Option<VersionNumber>,
    /// [default: this machine's]
    #[arg(long)]
    platform: Option<String>,
    /// The program is an ordinary one that knows nothing of BOINC
    #[arg(long)]
    wrap: bool,
}

impl VersionCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        match self {
            VersionCommand::Add(add) => add.run(context).await,
            VersionCommand::Deprecate { app, version, platform } => {
                let id = project.app(&app).await?.id;
                let mut session = project.database.write().await?;
                let count = session.deprecate(id, version, platform.as_deref()).await? as u64;
                ensure!(count > 0, "{app} has no such version {version}; see `muster version list`");
                session.commit().await?;
                let text = format!("Deprecated {app} {version} on {}.", counted(count, "platform"));
                context.output.result(json!({"deprecated": count}), text)
            }
            VersionCommand::List => {
                let apps = project.database.snapshot().await?.apps().await?;
                let columns = &["id", "app", "version", "platform", "wrapped", "deprecated", "files"];
                context.output.listing(columns).page(apps.values().flat_map(|app| &app.versions).map(describe))
            }
        }
    }
}

impl Add {
    async fn run(self, context: &Context) -> Result<()> {
        let own = platforms::native();
        let platform = self.platform.or(own.map(String::from));
        let platform =
            platform.context("clients have no name for this machine's platform; give one with --platform")?;
        ensure!(
            !self.wrap || Some(platform.as_str()) == own,
            "this muster carries a wrapper only for its own platform, not for {platform}; leave out --wrap and give \
             a program that uses the BOINC API"
        );
        let mut files = self.files.iter().map(|file| named_file(file));
        let new = NewVersion {
            app: self.app,
            number: self.version,
            platform,
            program: files.next().context("name the program")?,
            extras: files.collect(),
            wrapper: self.wrap.then_some(Source::Embedded(crate::WRAPPER)),
        };
        let added = add_version(context.project().await?, new).await?;
        output::warn(&added.warnings);
        let version = Version { id: added.id, deprecated: false, build: added.build.into() };
        let build = &version.build;
        context
            .output
            .result(describe(&version), format_args!("Added {} {} for {}.", build.app, build.number, build.platform))?;
        let muster = context.muster();
        context.output.advise(format_args!("Next: {muster} submit --app {} -n 10 --output NAME -- ARGS", build.app));
        Ok(())
    }
}

fn describe(version: &Version) -> Value {
    let (build, package) = (&version.build, &version.build.package);
    let files = [&package.program].into_iter().chain(&package.extras).map(|signed| &signed.file.name);
    json!({
        "id": version.id,
        "app": build.app,
        "version": build.number.to_string(),
        "version_num": build.number.0,
        "platform": build.platform,
        "plan_class": "",
        "wrapped": package.wrapper.is_some(),
        "deprecated": version.deprecated,
        "files": files.collect::<Vec<_>>(),
    })
}
