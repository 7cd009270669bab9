//! `muster submit`: creates a batch from options or from a job file.

mod batch_outputs;
mod each;
mod job_file;
mod job_options;
mod report;
mod resources;
mod table;

use crate::context::Context;
use anyhow::{Context as _, Result};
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
  muster submit --app fold --param kelvin=280,300,320 --param seed=1..100 --stdout e.txt -- {kelvin} {seed}
  muster submit --file workflow.toml --dry-run")]
pub(crate) struct Submit {
    /// Create nothing; show the request, whether any host can run it, and what it costs
    #[arg(long)]
    dry_run: bool,
    /// Show the tasks' limits, and how each value that you did not give was derived
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    options: SubmitOptions,
}

// The options that `submit` shares with `try`. A doc comment here would replace each command's description.
#[derive(clap::Args)]
pub(super) struct SubmitOptions {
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
        let options = self.options;
        let request = SubmitRequest {
            submissions: options.submissions(options.action.as_deref())?,
            dry_run: self.dry_run,
            allow_infeasible: options.allow_infeasible,
            key: options.key.clone(),
        };
        let forecasts = context.client(options.submitter()).await?.submit(request).await?;
        report::show(context, &forecasts, self.dry_run, self.verbose)
    }
}

impl SubmitOptions {
    pub(super) fn submitter(&self) -> Option<&str> {
        self.submitter.as_deref()
    }

    /// Returns only the first submission, because a job file's later actions may need its outputs. Also returns the
    /// name of its action, if that was one of several.
    pub(super) fn first_submission(&self) -> Result<(Submission, Option<String>)> {
        let unchosen =
            self.file.as_deref().filter(|_| self.action.is_none()).map(job_file::action_names).transpose()?;
        let first = unchosen.filter(|names| names.len() > 1).and_then(|names| names.into_iter().next());
        let submissions = self.submissions(first.as_deref().or(self.action.as_deref()))?;
        Ok((submissions.into_iter().next().context("there is nothing to submit")?, first))
    }

    fn submissions(&self, action: Option<&str>) -> Result<Vec<Submission>> {
        let mut submissions = match &self.file {
            Some(path) => job_file::read(path, action, &self.job_options)?,
            None => {
                let merged = job_options::merge(&[(&self.job_options, Path::new(""))])?;
                vec![Submission { name: self.name.clone(), ..merged }]
            }
        };
        for submission in &mut submissions {
            submission.resources.overlay(self.resources.given());
            submission.pack_folders()?;
        }
        Ok(submissions)
    }
}
