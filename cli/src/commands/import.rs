//! `muster import`.

use crate::context::{Context, muster_in};
use crate::output::{note, progress_bar};
use anyhow::{Result, ensure};
use muster_server::import::{Destination, Orders, Progress, import};
use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Between two lines of progress, where there is no terminal for a bar.
const PAUSE: Duration = Duration::from_secs(10);

/// Move a BOINC project in, with its accounts, credit, versions and jobs
///
/// Stop the project first. Its folder and its database are only read. After an interruption, run the same command again.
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
    places: super::places::Places,
    /// Try it all in a temporary folder, without copying the files, and report what would come of it
    #[arg(long)]
    dry_run: bool,
}

impl Import {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (database_url, storage_url) = self.places.urls()?;
        let folder = self.into.filter(|_| !self.dry_run);
        let into = folder.clone().map(|folder| Destination { folder, database_url, storage_url });
        let orders = Orders { boinc_folder: self.boinc_dir, boinc_database: self.from, into };

        let (bar, last_line) = (progress_bar("Importing", 0), Cell::new(Instant::now()));
        let show = |Progress { what, done, total }| {
            bar.set_length(total.unwrap_or(done));
            bar.set_position(done);
            bar.set_message(what);
            if bar.is_hidden() && last_line.get().elapsed() > PAUSE {
                last_line.set(Instant::now());
                note(format_args!("{what}: {done}{}", total.map(|total| format!(" of {total}")).unwrap_or_default()));
            }
        };
        let report = import(&orders, &show).await?;
        drop(bar);

        let mut object = serde_json::to_value(&report)?;
        (object["ok"], object["dry_run"]) = (report.is_whole().into(), self.dry_run.into());
        context.output.result(object, &report)?;
        ensure!(report.is_whole(), "the import does not agree with BOINC's database, which is as it was; see above");
        let Some(muster) = folder.as_deref().map(muster_in) else {
            context
                .output
                .advise("\nThis was a dry run, and nothing was kept. Next: stop the project, and give --into DIR.");
            return Ok(());
        };
        context.output.advise(format_args!(
            "\nNext: {muster} check\n  {muster} user set EMAIL --admin true, for each admin\n  {muster} serve, in place of Apache"
        ));
        Ok(())
    }
}
