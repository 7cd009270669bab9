//! `muster backup` and `muster restore`: copy a project to one file, and make a project from such a file.

use super::locations::DataLocations;
use crate::context::{Context, command_prefix_for, stop_on_signal};
use crate::output::{self, counted};
use crate::progress::Progress;
use anyhow::Result;
use muster_project::backup::{BackupMonitor, BackupSummary, RestoreOptions, restore};
use muster_project::operations::back_up;
use muster_protocol::units::size_text;
use serde::Serialize;
use std::fmt;
use std::path::{Path, PathBuf};

/// Copy the whole project to one file, even while it is running
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster backup /mnt/backups/project.tar")]
pub(crate) struct Backup {
    /// The file to write. An earlier backup with this name is replaced once the new one is complete
    file: PathBuf,
}

/// Make a project from a backup, in SQLite or PostgreSQL
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster restore project.tar --into project\n  \
                        muster restore project.tar --into moved --database postgres://muster@127.0.0.1/muster --skip-ids 0")]
pub(crate) struct Restore {
    /// A file written by `muster backup`
    file: PathBuf,
    /// A new or empty folder [default: the project's folder, given by -C]
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
    #[command(flatten)]
    locations: DataLocations,
    /// How many ids of batches, hosts, teams and users to skip, because the project may have used them after the
    /// backup; use 0 if it has not run since
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(..=100_000_000))]
    skip_ids: u64,
    /// Only check that the backup is complete, and that this muster can read its format
    #[arg(long)]
    dry_run: bool,
}

impl Backup {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let summary = run_with_progress("backup", async |watch| back_up(project, &self.file, watch).await).await?;
        let report = BackupReport {
            contents: Contents::new(&self.file, &summary),
            missing_files: summary.missing_files,
            damaged_files: summary.damaged_files,
        };
        let contents = &report.contents;
        let size = size_text(contents.bytes);
        context.output.result(&report, format_args!("Wrote {}, {size}: {contents}.", contents.file))
    }
}

impl Restore {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (database_url, storage_url) = self.locations.urls()?;
        let options = RestoreOptions {
            folder: self.into.unwrap_or_else(|| context.folder().into()),
            database_url,
            storage_url,
            ids_to_skip: self.skip_ids,
        };
        let wanted = (!self.dry_run).then_some(&options);
        let summary = run_with_progress("restore", async |watch| restore(&self.file, wanted, watch).await).await?;
        let time = muster_project::utc(summary.taken_at, "%Y-%m-%d %H:%M:%S UTC");
        let report = RestoreReport {
            contents: Contents::new(&self.file, &summary),
            dry_run: self.dry_run,
            project: wanted.map(|options| options.folder.display().to_string()),
        };
        let contents = &report.contents;
        let Some(folder) = &report.project else {
            return context.output.result(&report, format_args!("{} is a complete backup from {time}.", contents.file));
        };
        context.output.result(&report, format_args!("Restored {folder} as of {time}: {contents}."))?;
        let muster = command_prefix_for(&options.folder);
        context.output.advise(format_args!("Next, once the old project is stopped: {muster} serve"));
        Ok(())
    }
}

async fn run_with_progress(
    verb: &'static str,
    work: impl AsyncFnOnce(&BackupMonitor<'_>) -> Result<BackupSummary>,
) -> Result<BackupSummary> {
    let progress = Progress::new(verb);
    let report_progress = |unit, done, total| progress.set_position(unit, done, total);
    let summary = work(&BackupMonitor { progress: &report_progress, stop: &stop_on_signal()? }).await?;
    drop(progress);
    output::warn(&summary.warnings);
    Ok(summary)
}

#[derive(Serialize)]
struct BackupReport {
    #[serde(flatten)]
    contents: Contents,
    missing_files: u64,
    damaged_files: u64,
}

#[derive(Serialize)]
struct RestoreReport {
    #[serde(flatten)]
    contents: Contents,
    dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<String>,
}

/// What a backup file holds.
#[derive(Serialize)]
struct Contents {
    file: String,
    taken_at: i64,
    bytes: u64,
    rows: u64,
    stored_files: u64,
    #[serde(rename = "own_files")]
    project_files: u64,
}

impl Contents {
    fn new(file: &Path, summary: &BackupSummary) -> Contents {
        let BackupSummary { taken_at, bytes, rows, stored_files, project_files, .. } = *summary;
        let file = file.display().to_string();
        Contents { file, taken_at: taken_at.unix_seconds(), bytes, rows, stored_files, project_files }
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = counted(self.rows, "row");
        let stored = counted(self.stored_files, "stored file");
        write!(f, "{rows}, {stored}, and {} of the project's folder", counted(self.project_files, "file"))
    }
}
