//! The options of the one-pass commands. An option that BOINC's programs also have accepts BOINC's spelling as an
//! alias.

use crate::commands::{app, parse_amount};
use crate::context::Context;
use anyhow::{Result, ensure};
use muster_db::{CreditHolder, JobFilter};
use muster_project::export::DumpOptions;
use muster_protocol::BatchId;
use muster_server::workers::{ArchiveOptions, DeleteOptions, LikePattern, PurgeOptions, StatsOptions, WorkerOptions};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub(crate) struct DryRun {
    /// Show what would be done, and change nothing
    #[arg(long, alias = "dry_run")]
    dry_run: bool,
    /// Accepted for compatibility with BOINC; every command runs one pass
    #[arg(long, alias = "one_pass", hide = true)]
    one_pass: bool,
}

#[derive(clap::Args)]
pub(crate) struct JobSelectionFlags {
    /// Only this app's tasks
    #[arg(long)]
    app: Option<String>,
    /// Only this batch's tasks
    #[arg(long, value_name = "ID")]
    batch: Option<BatchId>,
    /// Only the task with this id, which `result list --json` gives as "workunit"
    #[arg(long, value_name = "ID", alias = "wu_id", conflicts_with_all = ["min_wu_id", "max_wu_id"])]
    wu_id: Option<i64>,
    /// Only tasks with this id or a higher one
    #[arg(long, value_name = "ID", alias = "min_wu_id")]
    min_wu_id: Option<i64>,
    /// Only tasks with this id or a lower one
    #[arg(long, value_name = "ID", alias = "max_wu_id")]
    max_wu_id: Option<i64>,
    /// Only tasks whose id modulo N is I, so that N commands can share the work
    #[arg(long = "mod", num_args = 2, value_names = ["N", "I"], action = clap::ArgAction::Set)]
    share: Option<Vec<u32>>,
    /// Stop after this many tasks
    #[arg(long, value_name = "N", alias = "one_pass_N_WU")]
    max: Option<u64>,
    #[command(flatten)]
    dry_run: DryRun,
}

#[derive(clap::Args)]
pub(crate) struct DeleteFiles {
    #[command(flatten)]
    jobs: JobSelectionFlags,
    /// Also delete the files of tasks that were fetched, or failed, this long ago [default: <keep_fetched_days>, if set]
    #[arg(long, value_name = "DAYS", value_parser = parse_days)]
    keep_fetched_days: Option<Duration>,
    /// Delete only inputs
    #[arg(long, alias = "input_files_only", conflicts_with = "output_files_only")]
    input_files_only: bool,
    /// Delete only outputs
    #[arg(long, alias = "output_files_only")]
    output_files_only: bool,
    /// Only tasks whose XML matches this SQL LIKE pattern; the XML has the inputs' names and URLs and the command line
    #[arg(long, value_name = "PATTERN", aliases = ["xml_doc_like", "pattern"])]
    xml_doc_like: Option<LikePattern>,
    /// Delete unused inputs from this mirror of files/download, and nothing from the store
    #[arg(long, value_name = "DIR", alias = "download_dir", conflicts_with_all = ["output_files_only", "orphans"])]
    download_dir: Option<PathBuf>,
    /// Also search the whole store for files over a day old that a crash left behind
    #[arg(long, conflicts_with_all = ["input_files_only", "output_files_only"])]
    orphans: bool,
}

#[derive(clap::Args)]
pub(crate) struct Purge {
    #[command(flatten)]
    jobs: JobSelectionFlags,
    /// Only tasks whose files were deleted at least this long ago [default: <keep_finished_days>]
    #[arg(long, value_name = "DAYS", alias = "min_age_days", value_parser = parse_days)]
    min_age_days: Option<Duration>,
    /// Only tasks of retired batches
    #[arg(long)]
    retired: bool,
    /// Do not archive the purged tasks
    #[arg(long, alias = "no_archive", conflicts_with_all = ["gzip", "daily_dir", "max_wu_per_file"])]
    no_archive: bool,
    /// Compress the archives
    #[arg(long, alias = "zlib")]
    gzip: bool,
    /// Put the archives in one folder for each day
    #[arg(long, alias = "daily_dir")]
    daily_dir: bool,
    /// Start new archive files after this many tasks
    #[arg(long, value_name = "N", alias = "max_wu_per_file", value_parser = clap::value_parser!(u64).range(1..))]
    max_wu_per_file: Option<u64>,
}

#[derive(clap::Args)]
pub(crate) struct UpdateStats {
    /// Update only users. Without any --update option, everything is updated
    #[arg(long, alias = "update_users")]
    update_users: bool,
    /// Update only hosts
    #[arg(long, alias = "update_hosts")]
    update_hosts: bool,
    /// Update only teams
    #[arg(long, alias = "update_teams")]
    update_teams: bool,
    /// Update only app versions
    #[arg(long, aliases = ["update_avs", "update-avs"])]
    update_versions: bool,
    /// Update only those that have earned no credit for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 86_400, alias = "min_age")]
    min_age: u64,
    #[command(flatten)]
    dry_run: DryRun,
}

#[derive(clap::Args)]
pub(crate) struct Dump {
    /// Which tables go into which files [default: the project's db_dump_spec.xml, or else BOINC's usual ones]
    #[arg(long, value_name = "FILE", alias = "dump_spec")]
    spec: Option<PathBuf>,
    /// A new or empty folder, or an earlier export, which is replaced in one step
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// While the database is down, wait this long and try again; 0 means do not retry
    #[arg(long, value_name = "SECONDS", default_value_t = 0, alias = "retry_period", value_parser = clap::value_parser!(u64).range(..=1_000_000))]
    retry_period: u64,
    #[command(flatten)]
    dry_run: DryRun,
}

fn parse_days(text: &str) -> Result<Duration, &'static str> {
    let duration = parse_amount(text).ok().and_then(|days| Duration::try_from_secs_f64(days * 86_400.0).ok());
    duration.ok_or("write a number of days, such as 7 or 0.5")
}

impl DryRun {
    pub(super) fn worker_options(&self) -> WorkerOptions {
        WorkerOptions { dry_run: self.dry_run, ..WorkerOptions::default() }
    }
}

impl JobSelectionFlags {
    pub(super) async fn worker_options(&self, context: &Context) -> Result<WorkerOptions> {
        let ids = self.wu_id.or(self.min_wu_id).unwrap_or(0)..=self.wu_id.or(self.max_wu_id).unwrap_or(i64::MAX);
        ensure!(!ids.is_empty(), "--min-wu-id is above --max-wu-id, so no task would be chosen");
        let (modulus, remainder) =
            self.share.as_deref().and_then(|values| Some((*values.first()?, *values.get(1)?))).unwrap_or((1, 0));
        ensure!(remainder < modulus, "in --mod N I, I must be below N, such as --mod 2 0 and --mod 2 1");
        if let Some(id) = self.batch {
            context.batch(id).await?;
        }
        let filter = JobFilter { ids, modulus: (modulus, remainder), batch: self.batch, retired_only: false };
        Ok(WorkerOptions {
            app: app::id_of(context, self.app.as_deref()).await?,
            filter,
            max_jobs: self.max,
            ..self.dry_run.worker_options()
        })
    }
}

impl DeleteFiles {
    pub(super) async fn worker_options(self, context: &Context) -> Result<WorkerOptions> {
        if let Some(folder) = &self.download_dir {
            ensure!(folder.is_dir(), "--download-dir {} is not a folder; is it mounted?", folder.display());
        }
        let delete = DeleteOptions {
            keep_fetched: self.keep_fetched_days,
            keep_inputs: self.output_files_only,
            keep_outputs: self.input_files_only || self.download_dir.is_some(),
            pattern: self.xml_doc_like,
            download_folder: self.download_dir,
            orphans: self.orphans,
        };
        Ok(WorkerOptions { delete, ..self.jobs.worker_options(context).await? })
    }
}

impl Purge {
    pub(super) async fn worker_options(self, context: &Context) -> Result<WorkerOptions> {
        let archive = ArchiveOptions { gzip: self.gzip, daily: self.daily_dir, jobs_per_file: self.max_wu_per_file };
        let mut options = self.jobs.worker_options(context).await?;
        options.filter.retired_only = self.retired;
        let min_age = self.min_age_days.unwrap_or(context.project().await?.config().maintenance.keep_finished);
        options.purge = PurgeOptions { min_age, archive: (!self.no_archive).then_some(archive) };
        Ok(options)
    }
}

impl UpdateStats {
    pub(super) fn worker_options(&self) -> WorkerOptions {
        // In the order of `CreditHolder::ALL`.
        let chosen = [self.update_hosts, self.update_teams, self.update_users, self.update_versions];
        let is_all = !chosen.contains(&true);
        let holders = CreditHolder::ALL.into_iter().zip(chosen).filter(|&(_, is_chosen)| is_all || is_chosen);
        let holders = holders.map(|(holder, _)| holder).collect();
        let stats = StatsOptions { holders, min_age: Duration::from_secs(self.min_age), speeds: is_all };
        WorkerOptions { stats, ..self.dry_run.worker_options() }
    }
}

impl Dump {
    pub(super) fn worker_options(&self) -> WorkerOptions {
        let dump = DumpOptions { spec: self.spec.clone(), folder: self.out.clone() };
        WorkerOptions { dump, ..self.dry_run.worker_options() }
    }

    pub(super) fn retry_period(&self) -> Option<Duration> {
        (self.retry_period > 0).then(|| Duration::from_secs(self.retry_period))
    }
}
