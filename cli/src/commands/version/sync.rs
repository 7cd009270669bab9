//! `muster version sync`: adds what `project.xml` and the `apps/` folder define.

use super::report::VersionName;
use crate::context::Context;
use crate::output::{self, counted, without_control_chars};
use anyhow::{Result, ensure};
use muster_project::operations::{SyncChange, SyncReport, sync_versions};
use muster_protocol::VersionId;
use muster_protocol::files::Package;
use serde::Serialize;

/// Add the platforms and apps of project.xml, and the versions in apps/APP/VERSION/PLATFORM[__CLASS]/
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster version sync --dry-run\n  muster version sync")]
pub(crate) struct VersionSync {
    /// Show what would be added, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct SyncOutcome<'a> {
    dry_run: bool,
    platforms: Vec<SyncChange>,
    apps: Vec<SyncChange>,
    versions: Vec<SyncedVersion<'a>>,
    known_versions: u64,
    warnings: Vec<String>,
    errors: &'a [String],
}

#[derive(Serialize)]
struct SyncedVersion<'a> {
    /// Null in a dry run.
    id: Option<VersionId>,
    #[serde(flatten)]
    name: VersionName<'a>,
    files: Vec<&'a str>,
}

impl VersionSync {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let SyncReport { platforms, apps, versions, known_versions, warnings, errors } =
            sync_versions(context.project().await?, self.dry_run).await?;
        output::warn(warnings.iter().map(|warning| without_control_chars(warning)));
        for line in errors.iter().flat_map(|error| error.lines()) {
            output::note(format_args!("error: {}", without_control_chars(line)));
        }

        let (added, changed) = if self.dry_run { ("Would add", "Would change") } else { ("Added", "Changed") };
        let mut lines = Vec::new();
        for (kind, changes) in [("platform", &platforms), ("app", &apps)] {
            for change in changes {
                lines.push(format!("{} the {kind} {}.", if change.is_new { added } else { changed }, change.name));
            }
        }
        let versions = Vec::from_iter(versions.iter().map(|(app, version)| SyncedVersion {
            id: (!self.dry_run).then_some(version.id),
            name: VersionName::new(app, version),
            files: file_names(&version.package),
        }));
        for SyncedVersion { name, files, .. } in &versions {
            lines.push(format!("{added} {name}: {}", without_control_chars(&files.join(", "))));
        }
        let count = counted(versions.len() as u64, "version");
        lines.push(format!("{added} {count}; {known_versions} in apps/ had been added before."));

        let outcome =
            SyncOutcome { dry_run: self.dry_run, platforms, apps, versions, known_versions, warnings, errors: &errors };
        context.output.result(outcome, lines.join("\n"))?;
        let folders = counted(errors.len() as u64, "folder");
        ensure!(errors.is_empty(), "{folders} left out; fix the errors above, and sync again");
        Ok(())
    }
}

/// Returns the names of all of a version's files. All are shown because a stray file in its folder also goes to every
/// host.
fn file_names(package: &Package) -> Vec<&str> {
    package.files().filter_map(|signed| Some(signed.file.physical.as_ref()?.name.as_str())).collect()
}
