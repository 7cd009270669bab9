//! `muster submit`: creates a batch from options or from a job file.

mod each;
mod header;
mod job_file;
mod job_options;
mod report;
mod resources;
mod separator;
mod suspicious_rows;
mod table;

use crate::context::Context;
use anyhow::Result;
pub(super) use job_file::check as check_job_file;
use job_options::SubmitJobOptions;
use muster_project::operations::{Submission, SubmitRequest};
use resources::ResourceFlags;
use std::path::{Path, PathBuf};
pub(super) use table::check as check_table;

/// Make a batch of tasks, and print its id
#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster submit --app fold -n 100 -c 4 --mem 8G -t 2h --input protein.pdb --output fold.out -- --seed 1{}
  muster submit --app count --each text.txt='books/*.txt' --stdout words.txt -- text.txt
  muster submit --app fold --name heat --table runs.csv --stdout energy.txt -- --heat {kelvin}
  muster submit --file workflow.toml --dry-run")]
pub(crate) struct Submit {
    /// A job file; each of its actions makes a batch. Options on the command line override the file
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Submit only this action of the job file
    #[arg(long, value_name = "NAME", requires = "file")]
    action: Option<String>,
    /// The batch's name in listings; in a job file, each action has its own name
    #[arg(short = 'J', long, alias = "job-name", value_name = "TEXT", conflicts_with_all = ["file", "batch"])]
    name: Option<String>,
    /// The submitter whose share is charged [default: project]
    #[arg(long = "as", value_name = "SUBMITTER")]
    submitter: Option<String>,
    /// Create nothing; show the request, whether any host can run it, and what it costs
    #[arg(long)]
    dry_run: bool,
    /// Show how each value that you did not give was derived
    #[arg(short, long)]
    verbose: bool,
    /// Submit even if no active host can run the tasks, and wait for one that can
    #[arg(long)]
    allow_infeasible: bool,
    /// An idempotency key (any text). For 90 days, repeating the same submission with the same key makes no second
    /// batch
    #[arg(long, value_name = "TEXT")]
    key: Option<String>,
    #[command(flatten, next_help_heading = "What the tasks do")]
    job_options: SubmitJobOptions,
    #[command(flatten)]
    resources: ResourceFlags,
}

impl Submit {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let mut submissions = match &self.file {
            Some(path) => job_file::read(path, self.action.as_deref(), &self.job_options)?,
            None => vec![Submission { name: self.name, ..job_options::merge(&[(&self.job_options, Path::new(""))])? }],
        };
        for submission in &mut submissions {
            submission.resources.overlay(self.resources.given());
            submission.pack_folders()?;
        }
        let request = SubmitRequest {
            submissions,
            dry_run: self.dry_run,
            allow_infeasible: self.allow_infeasible,
            key: self.key,
        };
        let forecasts = context.client(self.submitter.as_deref()).await?.submit(request).await?;
        report::show(context, &forecasts, self.dry_run, self.verbose)
    }
}
