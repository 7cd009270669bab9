//! `muster try`: runs one task on this computer, and prints the commands that put it on the project.

mod given_options;
mod next_commands;
mod report;

use super::submit::SubmitOptions;
use super::version::program_options::ProgramOptions;
use crate::context::{Context, stop_on_signal};
use crate::flag_names::{FlagSpeller, texts_with_backticks};
use crate::output::{self, without_control_chars};
use crate::progress;
use crate::wrappers::wrapper_for;
use anyhow::{Context as _, Result, bail, ensure};
use given_options::{GivenOption, WithWords};
use muster_db::Submitter;
use muster_project::Project;
use muster_project::operations::find_submitter;
use muster_project::operations::local_run::{LocalTask, LocalTaskRequest, NewProgram, ScratchProject};
use muster_project::programs::Wrapper;
use muster_protocol::names::check_app_name;
use next_commands::NextCommands;
use std::path::Path;

/// Run one task on this computer as a volunteer's would, and print the options to submit it with
#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster try fold --input protein.pdb --output fold.out -- --seed 1{}
  muster try ./fold.sh --twice --table runs.csv -- --heat {kelvin}
  muster try fold ./fold-new table=table-v2.dat --output fold.out
  muster try --bundle fold-2.1 --run bin/fold --each 'proteins/*.pdb' -- {input}")]
pub(crate) struct Try {
    /// An app; or a program that is not yet a version, and then any files that it needs in its folder; or an app and
    /// then those, to try a new program with the app's settings
    #[arg(value_name = "APP|[NAME=]FILE")]
    words: Vec<String>,
    /// Run the task again in another clean folder, and say whether the app's validator finds that the runs agree
    #[arg(long)]
    twice: bool,
    /// Which task to run, counted from 0 or from --first-task [default: the first]
    #[arg(long, value_name = "N")]
    task: Option<u64>,
    #[command(flatten)]
    submit: WithWords<SubmitOptions>,
    #[command(flatten, next_help_heading = "A program that is not yet a version")]
    version: WithWords<VersionOptions>,
}

#[derive(clap::Args)]
struct VersionOptions {
    #[command(flatten)]
    program: ProgramOptions,
    /// The plan class, which a program needs to get a GPU [default: one CPU core]
    #[arg(long, value_name = "CLASS")]
    plan_class: Option<String>,
    /// Accepted as `version add` has it; a new program always runs in muster's wrapper
    #[arg(long, hide = true)]
    wrap: bool,
}

impl Try {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let stop = stop_on_signal()?;
        let (mut submission, action) = self.submit.options.first_submission()?;
        let project = if context.has_local_project() { Some(context.project().await?.as_ref()) } else { None };
        let (app, files) = self.split_words(project).await;
        check_pattern_is_quoted(&self.submit.words, &files)?;
        let VersionOptions { program, plan_class, .. } = self.version.options;
        let has_program = !files.is_empty() || program.bundle.is_some() || program.run.is_some();
        if !has_program {
            if let Some(option) = self.version.words.first() {
                bail!("{} describes a new program; name that too, as in `muster try ./PROGRAM`", option.flag);
            }
            ensure!(
                project.is_some() || (app.is_none() && submission.app.is_empty()),
                no_project_message(app.as_deref())
            );
        }
        let program = has_program.then(|| NewProgram {
            spec: program.into_spec(&files, Vec::new(), Wrapper::Muster(wrapper_for)),
            plan_class: plan_class.unwrap_or_default(),
        });
        let is_app_in_options = app.is_none() && !submission.app.is_empty();
        if !is_app_in_options {
            let named = app.or(program.as_ref().map(app_name_for));
            submission.app =
                named.context("name an app or a program, as in `muster try fold` or `muster try ./fold`")?;
        }

        let scratch_project = if project.is_none() { Some(ScratchProject::create().await?) } else { None };
        let stand_in = scratch_project.as_ref().map(|scratch| scratch.project.as_ref());
        let used_project = project.or(stand_in).context("there is no project")?;
        let submitter =
            Submitter { operator: true, ..find_submitter(used_project, self.submit.options.submitter()).await? };
        let speller = FlagSpeller::new(|| texts_with_backticks(&submission));
        let request = LocalTaskRequest { submission: &submission, task: self.task, program };
        let task = stop.run_until_cancelled(LocalTask::prepare(used_project, &submitter, request)).await;
        let task = task.context("interrupted")?.map_err(|error| speller.spell_error(error.into()))?;
        let early_warnings = Vec::from_iter(task.warnings.iter().map(|warning| speller.spell(warning)));
        output::warn(early_warnings.iter().map(|warning| without_control_chars(warning)));

        let next = NextCommands {
            prefix: if project.is_some() { context.command_prefix() } else { "muster".into() },
            submission: &submission,
            is_app_in_options,
            is_app_new: task.is_app_new,
            version: has_program.then_some((files, self.version.words)),
            submit_words: self.submit.words,
            action,
        };
        let spinner = progress::spinner("Running the task");
        let mut report = task.run(self.twice, &stop).await.map_err(|error| speller.spell_error(error.into()))?;
        drop(spinner);
        for message in report.warnings.iter_mut().chain(&mut report.failures) {
            *message = speller.spell(message);
        }
        report.warnings.retain(|warning| !early_warnings.contains(warning));
        let commands = report.advice.as_ref().map(|advice| next.with(advice)).unwrap_or_default();
        report::show(context, report, early_warnings, commands, project.is_some())
    }

    /// Returns the app that the words name, if they name one, and the program's files. The first word is an app if the
    /// project has that app, or if it is a valid app name and no file has that name.
    async fn split_words(&self, project: Option<&Project>) -> (Option<String>, Vec<String>) {
        let has_app_option = self.submit.words.iter().any(|option| option.flag == "--app");
        let Some((first, rest)) = self.words.split_first().filter(|_| !has_app_option) else {
            return (None, self.words.clone());
        };
        let is_stored = match project {
            Some(project) => project.app(first).await.is_ok(),
            None => false,
        };
        match is_stored || (check_app_name(first).is_ok() && !Path::new(first).is_file()) {
            true => (Some(first.clone()), rest.to_vec()),
            false => (None, self.words.clone()),
        }
    }
}

/// Fails if the shell seems to have expanded the pattern of `--each`. All but its first match would then be taken for
/// the program's files.
fn check_pattern_is_quoted(options: &[GivenOption], files: &[String]) -> Result<()> {
    let patterns = options.iter().filter(|option| option.flag == "--each").filter_map(|option| option.value.as_deref());
    for first in patterns.map(Path::new).filter(|path| path.is_file()) {
        let is_sibling = |path: &Path| path.parent() == first.parent() && path.extension() == first.extension();
        if let Some(other) = files.last().filter(|file| is_sibling(Path::new(file))) {
            bail!("--each got only {}, and not {other}; quote its pattern", first.display());
        }
    }
    Ok(())
}

fn no_project_message(word: Option<&str>) -> String {
    let no_file = word.map(|word| format!("there is no file {word}, and ")).unwrap_or_default();
    format!(
        "{no_file}an app can be tried only in a project on this computer; name its folder with -C DIR, or name a program"
    )
}

/// Names an app after its program, without the extension.
fn app_name_for(program: &NewProgram) -> String {
    let name = program.spec.run.as_ref().or(program.spec.files.first().map(|file| &file.name));
    let stem = name.and_then(|name| Path::new(name).file_stem()).unwrap_or_default().to_string_lossy();
    let plain = stem.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let plain = plain.trim_start_matches(['_', '-']);
    if check_app_name(plain).is_ok() { plain.into() } else { "app".into() }
}
