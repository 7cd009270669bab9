//! `muster version add`: signs and publishes a program.

use super::program_options::ProgramOptions;
use super::report::{AddReport, AddedRow, VersionName};
use crate::context::Context;
use crate::output::{self, counted, without_control_chars};
use crate::wrappers::wrapper_for;
use anyhow::Result;
use muster_model::VersionSettings;
use muster_project::operations::{AddedVersion, NewVersion, add_version};
use muster_project::programs::{GlibcNeed, Wrapper};
use muster_protocol::VersionNumber;
use muster_protocol::files::ArchiveRole;
use muster_protocol::units::{parse_client_version, size_text};
use std::collections::HashSet;
use std::path::PathBuf;

/// Sign and publish a program, with the shared libraries that it needs
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster version add fold ./fold.sh --wrap --platform linux,macos\n  \
                        muster version add fold fold.exe table=table-v2.dat --wrap\n  \
                        muster version add fold --bundle fold-2.1 --run bin/fold --checkpoint state.dat\n  \
                        muster version add fold main.py --env environment.yml --platform windows,linux,macos")]
pub(crate) struct Add {
    /// The app's name
    app: String,
    /// The program, unless --run names it, then any files that it needs in its folder; NAME is the name under which the
    /// program sees a file
    #[arg(value_name = "[NAME=]FILE", required_unless_present_any = ["bundle", "run"])]
    files: Vec<String>,
    /// Run the program in muster's wrapper; for an ordinary program that does not use the BOINC API
    #[arg(long)]
    wrap: bool,
    /// Where the program runs: windows, linux, linux-arm64, macos, or BOINC's name such as windows_x86_64; may be
    /// repeated [default: what the program is built for; for a script, this machine's platform]
    #[arg(long = "platform", value_name = "PLATFORM", value_delimiter = ',')]
    platforms: Vec<String>,
    #[command(flatten)]
    program: ProgramOptions,
    /// The version number [default: 1.00, or one above the highest for its platforms and plan class]
    #[arg(long)]
    version: Option<VersionNumber>,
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
    /// Wrap the program with this copy of BOINC's own wrapper, for a platform that muster has no wrapper for
    #[arg(long, value_name = "EXE")]
    wrapper: Option<PathBuf>,
}

impl Add {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let wrapper = match self.wrapper {
            Some(path) => Wrapper::Boinc(path),
            None if self.wrap || self.program.implies_wrapper() => Wrapper::Muster(wrapper_for),
            None => Wrapper::None,
        };
        let new = NewVersion {
            app: self.app.clone(),
            number: self.version,
            plan_class: self.plan_class.unwrap_or_default(),
            settings: VersionSettings { beta: self.beta, min_client: self.min_client, max_client: self.max_client },
            program: self.program.into_spec(&self.files, self.platforms, wrapper),
        };
        let project = context.project().await?;
        let added = add_version(project, new).await?;
        let mut seen = HashSet::new();
        output::warn(added.iter().flat_map(|added| &added.warnings).filter(|&warning| seen.insert(warning)));

        let app = project.app(&self.app).await?;
        let rows: Vec<_> = added.iter().map(|added| AddedRow::new(&app, added)).collect();
        let lines: Vec<_> = added.iter().flat_map(|added| describe(&app.name, added)).collect();
        context.output.result(AddReport { first: rows.first(), versions: &rows }, lines.join("\n"))?;
        let muster = context.command_prefix();
        context.output.advise(format_args!("Next: {muster} submit --app {} -n 10 --output NAME -- ARGS", app.name));
        Ok(())
    }
}

/// Returns a line on the version, and one on each thing that muster has added to it or found out about it.
fn describe(app: &str, added: &AddedVersion) -> Vec<String> {
    let AddedVersion { version, program, .. } = added;
    let is_beta = version.settings.beta;
    let beta_note = if is_beta { ", if their owners allow test work, until `muster version release`" } else { "" };
    let mut lines = vec![format!(
        "Added {}; {} of {} can run it{beta_note}.",
        VersionName::new(app, version),
        added.qualifying_hosts,
        counted(added.active_hosts, "active host")
    )];
    let downloads = || version.package.files().map(|signed| &signed.file);
    for file in downloads() {
        let (noun, archive) = match file.archive.as_deref() {
            Some(archive) if archive.role == ArchiveRole::Bundle => ("bundle", archive),
            Some(archive) if archive.role == ArchiveRole::Environment => ("environment", archive),
            _ => continue,
        };
        let unpacked = size_text(archive.unpacked_size);
        lines.push(format!("  The {noun} is {} to download, and {unpacked} unpacked.", size_text(file.size)));
    }
    if !program.libraries.is_empty() {
        let libraries = downloads().filter(|file| {
            file.archive_role() == Some(ArchiveRole::Libraries) || program.libraries.contains(&file.name)
        });
        let size = size_text(libraries.map(|file| file.size).sum());
        lines.push(format!("  Shared libraries that come along ({size}): {}.", program.libraries.join(", ")));
    }
    if let Some(GlibcNeed { version: (major, minor), file }) = &program.glibc {
        lines.push(format!("  It goes only to computers with glibc {major}.{minor} or newer, which {file} needs."));
    }
    lines.iter().map(|line| without_control_chars(line)).collect()
}
