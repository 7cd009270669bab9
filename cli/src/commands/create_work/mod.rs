//! `muster create-work`, the equivalent of BOINC's `create_work`.

mod flags;
mod lines;

use crate::context::Context;
use crate::output::{self, counted};
use anyhow::{Context as _, Result, ensure};
use flags::{Inputs, JobFlags};
use lines::JobLine;
use muster_project::operations::{self, CreatedJob, InvalidJob, JobRequest, TemplateCache, WorkRequest};
use muster_protocol::{BatchId, JobId};
use serde::Serialize;
use std::path::PathBuf;

/// Make tasks from BOINC's templates, as create_work does
///
/// A flag may have one dash or two.
#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Examples:
  muster create-work --appname fold --wu_name run_1 --command_line '--seed 1' protein.pdb
  ls inputs | muster create-work --appname fold --batch 7 --stdin"
)]
#[command(rename_all = "snake_case")]
pub(crate) struct CreateWork {
    /// The app that runs the tasks
    #[arg(long, value_name = "NAME")]
    appname: String,
    /// The task's name, or with --stdin the prefix of each name [default: APP_PID_TIME]
    #[arg(long, value_name = "NAME")]
    wu_name: Option<String>,
    /// The input template; its values override the flags [default: templates/APP_in]
    #[arg(long, value_name = "FILE")]
    wu_template: Option<String>,
    /// The output template [default: templates/APP_out]
    #[arg(long, value_name = "FILE")]
    result_template: Option<String>,
    /// The program's arguments, which the client splits
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, default_value = "", hide_default_value = true)]
    command_line: String,
    /// Make one task for each line of standard input; if a line is invalid, make none. A line has inputs and any of
    /// --wu_name, --command_line, --wu_template, --result_template, --remote_file, --target_host, --target_user and
    /// --priority
    #[arg(long)]
    stdin: bool,
    /// With --stdin, report each invalid line and make tasks from the others
    #[arg(long)]
    continue_on_error: bool,
    /// The project's folder; an alternative to -C
    #[arg(long, value_name = "DIR")]
    config_dir: Option<PathBuf>,
    /// Print the name of each task that is made
    #[arg(long)]
    verbose: bool,
    /// BOINC's debug level
    #[arg(short, long, hide = true)]
    d: Option<i32>,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    flags: JobFlags,
}

#[derive(Serialize)]
struct CreateWorkReport<'a> {
    workunits: Vec<JobReport<'a>>,
    skipped_lines: Vec<usize>,
}

#[derive(Serialize)]
struct JobReport<'a> {
    name: &'a str,
    id: Option<JobId>,
    batch: BatchId,
}

impl CreateWork {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let Some(folder) = &self.config_dir else { return self.create(context).await };
        let context = Context::new(folder.clone(), context.output.json, None);
        let outcome = self.create(&context).await;
        context.close().await;
        outcome
    }

    async fn create(&self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        let app = project.app(&self.appname).await?;
        let mut templates = TemplateCache::new(project, &app.name);
        let common = JobRequest {
            name: self.wu_name.clone().filter(|name| !name.is_empty()).unwrap_or_else(|| unique_name(&app.name)),
            inputs: self.inputs.files()?,
            command_line: self.command_line.clone(),
            ..self.flags.job()?
        };
        let mut jobs = Vec::new();
        let mut line_numbers = Vec::new();
        let mut skipped = Vec::new();
        let mut load_templates = |line: JobLine| {
            let input_template = templates.input(line.wu_template.as_deref().or(self.wu_template.as_deref()))?;
            let output_template =
                templates.output(line.result_template.as_deref().or(self.result_template.as_deref()))?;
            anyhow::Ok(JobRequest { input_template, output_template, ..line.job })
        };
        if self.stdin {
            for (number, text) in (1..).zip(lines::read(std::io::stdin().lock())) {
                let text = text.with_context(|| format!("no task was made: line {number}"))?;
                match lines::parse(&text, number - 1, &common).and_then(&mut load_templates) {
                    // Skip a blank line if the template needs more inputs than the flags gave. Otherwise the line is a
                    // job.
                    Ok(job)
                        if text.trim_ascii().is_empty() && job.inputs.len() < job.input_template.inputs_wanted() => {}
                    Ok(job) => {
                        jobs.push(job);
                        line_numbers.push(number);
                    }
                    Err(error) if self.continue_on_error => skipped.push((number, error)),
                    Err(error) => return Err(error.context(format!("no task was made: line {number}"))),
                }
            }
        } else {
            jobs.push(load_templates(JobLine::of(common))?);
        }
        output::warn(templates.warnings());

        let skip_invalid = self.stdin && self.continue_on_error;
        let request = WorkRequest { app: app.name, jobs, skip_invalid, ..WorkRequest::default() };
        let locate = |job: InvalidJob| match self.stdin {
            true => job.error.context(format!("no task was made: line {}", line_numbers[job.index])),
            false => job.error,
        };
        let created = operations::create_work(project, &context.operator(None).await?, &request, locate).await?;
        output::warn(&created.warnings);
        skipped.extend(created.skipped.into_iter().map(|job| (line_numbers[job.index], job.error.into())));
        skipped.sort_by_key(|(number, _)| *number);
        output::warn(skipped.iter().map(|(number, error)| format!("line {number} was left out: {error:#}")));
        ensure!(
            skipped.is_empty() || !created.jobs.is_empty(),
            "every line is invalid, so no task was made; see the warnings above"
        );

        let name = |job: &CreatedJob| &request.jobs[job.index].name;
        if self.verbose {
            for job in &created.jobs {
                let id = job.id.map_or_else(String::new, |id| format!(", ID {id}"));
                output::note(format_args!("created workunit; name {}{id}", name(job)));
            }
        }
        if self.stdin && std::io::IsTerminal::is_terminal(&std::io::stderr()) {
            context.output.advise(format_args!("Made {}", counted(created.jobs.len() as u64, "task")));
        }
        // Work generators parse the `workunit name:` line and expect no other output.
        let prints_name = !self.stdin && self.wu_name.is_none();
        if !prints_name && !context.output.json {
            return Ok(());
        }
        let jobs = created.jobs.iter().map(|job| JobReport { name: name(job), id: job.id, batch: job.batch });
        let skipped_lines = skipped.iter().map(|(number, _)| *number).collect();
        let report = CreateWorkReport { workunits: jobs.collect(), skipped_lines };
        let first_name = report.workunits.first().map_or("", |job| job.name);
        context.output.result(&report, format_args!("workunit name: {first_name}"))
    }
}

fn unique_name(app: &str) -> String {
    let since = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{app}_{}_{}.{:06}", std::process::id(), since.as_secs(), since.subsec_micros())
}
