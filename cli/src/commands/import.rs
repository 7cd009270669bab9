//! `muster import`: makes a muster project from a BOINC project.

use crate::context::{Context, command_prefix_for};
use crate::progress::Progress;
use anyhow::{Result, ensure};
use muster_import::{ImportDestination, ImportOptions, ImportProgress, ImportReport, import};
use serde::Serialize;
use std::path::PathBuf;

/// Import a BOINC project, with its accounts, credit and work
///
/// Stop the BOINC project first. Its folder and database are not changed. If the import is interrupted, run the same
/// command again.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster import ~boincadm/projects/science --dry-run\n  \
                        muster import ~boincadm/projects/science --into /srv/science")]
pub(crate) struct Import {
    /// The BOINC project's folder, which holds its config.xml
    boinc_dir: PathBuf,
    /// The new folder to make the project in
    #[arg(long, value_name = "DIR", required_unless_present = "dry_run")]
    into: Option<PathBuf>,
    /// BOINC's database, as mysql://USER:PASSWORD@HOST/NAME [default: the one in its config.xml]
    #[arg(long, value_name = "URL", env = "MUSTER_IMPORT_FROM", hide_env_values = true)]
    from: Option<String>,
    #[command(flatten)]
    locations: super::locations::DataLocations,
    /// Run the import in a temporary folder, without copying the files, and report the result
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct ImportOutcome<'a> {
    #[serde(flatten)]
    report: &'a ImportReport,
    ok: bool,
    dry_run: bool,
}

impl Import {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (database_url, storage_url) = self.locations.urls()?;
        let folder = if self.dry_run { None } else { self.into };
        let destination = folder.clone().map(|folder| ImportDestination { folder, database_url, storage_url });
        let options = ImportOptions { boinc_folder: self.boinc_dir, boinc_database: self.from, destination };

        let progress = Progress::new("import");
        let show = |ImportProgress { stage, done, total }| progress.set_position(stage, done, total.unwrap_or(done));
        let report = import(&options, &show).await?;
        drop(progress);

        let ok = report.is_complete();
        context.output.result(ImportOutcome { report: &report, ok, dry_run: self.dry_run }, &report)?;
        ensure!(ok, "the import does not match BOINC's database, which was not changed; see the report above");
        let Some(muster) = folder.as_deref().map(command_prefix_for) else {
            let advice = "\nThis was a dry run, and nothing was kept. Next: stop the project, and give --into DIR.";
            context.output.advise(advice);
            return Ok(());
        };
        context.output.advise(format_args!(
            "\nNext: {muster} check\n  {muster} user set EMAIL --admin, for each admin\n  {muster} serve, in place of Apache"
        ));
        Ok(())
    }
}
