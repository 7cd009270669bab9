//! Checks and compares a job's outputs with its app's validator.

mod comparison;

pub(crate) use comparison::Comparison;

use crate::Project;
use crate::error::{ProjectError, Result, ensure};
use crate::files::FileStore;
use crate::files::archive::{check_output, read_output_files};
use crate::folder::WORKING_FOLDER;
use crate::scripts::worker_error::WorkerError;
use crate::scripts::{ScriptInput, ScriptRole};
use comparison::starts_as_gzip;
use muster_db::{OutputKey, StoredOutput};
use muster_model::App;
use muster_protocol::files::OutputSpec;
use muster_validator::{CheckResult, Findings, Job, Likeness, ValidationStep, Validator, VersionKinds};
use std::collections::HashMap;
use std::io::BufRead;
use std::path::PathBuf;

/// An init script that exits with 0 can print this line to mark the instance as suspicious.
const SUSPICIOUS: &str = "suspicious";

type OutputReader = Box<dyn BufRead + Send>;

/// Checks and compares the outputs of one app's jobs.
pub struct OutputChecker<'a> {
    files: &'a FileStore,
    app: &'a App,
    kinds: Option<VersionKinds>,
    script_input: ScriptInput<'a>,
    spool_folder: PathBuf,
    /// Whether the checker may touch the outputs' bytes. Without that, whatever needs them is an error.
    can_read: bool,
}

impl<'a> OutputChecker<'a> {
    /// Makes a checker for outputs that are in `files`, which need not be the project's store.
    pub(crate) fn new(
        project: &Project,
        files: &'a FileStore,
        app: &'a App,
        script_input: ScriptInput<'a>,
    ) -> OutputChecker<'a> {
        let spool_folder = project.folder.join(WORKING_FOLDER);
        OutputChecker {
            files,
            app,
            kinds: app.version_kinds(&project.config()),
            script_input,
            spool_folder,
            can_read: true,
        }
    }

    pub async fn load(project: &'a Project, app: &'a App, jobs: &[Job]) -> Result<OutputChecker<'a>> {
        let needs_details = matches!(app.processing.validator, Validator::Substr | Validator::Script);
        let script_input = ScriptInput::load(project, app, jobs, needs_details).await?;
        Ok(OutputChecker::new(project, &project.files, app, script_input))
    }

    /// Makes a checker that judges by digests alone, for a validator that needs no details of the instances. The caller
    /// must have found the outputs' chunks in the store.
    pub fn by_digests(
        project: &'a Project,
        app: &'a App,
        outputs: HashMap<OutputKey, StoredOutput>,
    ) -> OutputChecker<'a> {
        let script_input = ScriptInput::from_outputs(project, app, outputs);
        OutputChecker { can_read: false, ..OutputChecker::new(project, &project.files, app, script_input) }
    }

    /// Runs the checks and comparisons that the job needs. Returns the findings, and the first error if any.
    pub async fn check_job(&self, job: &Job) -> (Findings, Option<WorkerError>) {
        let mut findings = Findings::default();
        let mut errors = Vec::new();
        while let Some(question) = findings.next_step(job, self.app.quorum) {
            match question {
                ValidationStep::Check(number) => {
                    let result = self.check(job, number).await.map(|(result, _)| result);
                    findings.record_check(number, result.map_err(|error| errors.push(error)).ok());
                }
                ValidationStep::Compare(one, other) => {
                    let likeness = self.compare(job, one, other).await;
                    findings.record_comparison(one, other, likeness.map_err(|error| errors.push(error)).ok());
                }
            }
        }
        if errors.iter().any(|error| error.counts_as_failure) {
            findings.record_crash();
        }
        (findings, errors.into_iter().next())
    }

    /// Checks one instance. The text says why its outputs are bad, if they are.
    pub(crate) async fn check(&self, job: &Job, number: u32) -> Result<(CheckResult, String), WorkerError> {
        let processing = &self.app.processing;
        let mut flaw = None;
        // An output that the store has lost must not become canonical, whatever its recorded digest.
        for (position, stored) in self.script_input.outputs(job, number)?.into_iter().enumerate() {
            let Some(stored) = stored else { continue };
            let output = &job.layout.outputs[position];
            self.check_presence(stored).await.map_err(ScriptInput::unreadable_output)?;
            let needs_gzip = processing.gzip && !output.uncompared;
            if output.packed {
                // No script gets a flawed archive, and no validator can accept one.
                if let Some(flaw) = self.find_archive_flaw(job, position, stored, needs_gzip).await? {
                    self.files.check_content(stored).await.map_err(ScriptInput::unreadable_output)?;
                    let reason = format!("the output {} is malformed: {flaw}", output.name);
                    tracing::info!(job = job.name, instance = number, reason, "an output is rejected");
                    return Ok((CheckResult::Bad, reason));
                }
            } else if needs_gzip && !self.read([stored], |[mut file]| Ok(starts_as_gzip(&mut file)?)).await? {
                self.files.check_content(stored).await.map_err(ScriptInput::unreadable_output)?;
                flaw = Some(format!("{} is not a gzip file", output.name));
            }
        }
        match (processing.validator, &processing.init_script) {
            (Validator::Substr, _) if !processing.accepts_stderr(self.script_input.stderr(job, number)) => {
                let verb = if processing.reject_if_present { "must not contain" } else { "must contain" };
                flaw = Some(format!("its stderr {verb} {:?}", processing.stderr_strings));
            }
            (Validator::Script, Some(script)) => {
                let exit = self.script_input.run(ScriptRole::Init, script, job, &[number]).await?;
                if exit.code == 0 && exit.stdout.lines().any(|line| line.trim() == SUSPICIOUS) {
                    return Ok((CheckResult::Suspicious, String::new()));
                }
                if exit.code != 0 {
                    tracing::info!(job = job.name, instance = number, reason = %exit.describe(), "an output is rejected");
                    flaw = Some(exit.describe());
                }
            }
            _ => {}
        }
        Ok(flaw.map_or((CheckResult::Good, String::new()), |flaw| (CheckResult::Bad, flaw)))
    }

    async fn check_presence(&self, stored: &StoredOutput) -> Result<()> {
        ensure!(!stored.deleted || stored.chunks.is_empty(), Internal, "the output has been deleted");
        if self.can_read { self.files.check_chunk_sizes(&stored.chunks).await } else { Ok(()) }
    }

    async fn find_archive_flaw(
        &self,
        job: &Job,
        position: usize,
        stored: &StoredOutput,
        needs_gzip: bool,
    ) -> Result<Option<String>, WorkerError> {
        let layout = job.layout.clone();
        // The limit may have been lowered since the instance was sent.
        let max_size = job.attributes.output_limits(position, layout.outputs[position].max_size).fold(0, u64::max);
        let check = move |[archive, again]: [OutputReader; 2]| {
            let checked = check_output(archive, &layout.outputs, position, max_size);
            match checked.and_then(|()| if needs_gzip { check_all_are_gzip(again) } else { Ok(()) }) {
                Err(ProjectError::Invalid(flaw)) => Ok(Some(flaw)),
                checked => checked.map(|()| None),
            }
        };
        self.read([stored, stored], check).await
    }

    pub(crate) async fn compare(&self, job: &Job, one: u32, other: u32) -> Result<Likeness, WorkerError> {
        match (self.app.processing.validator, &self.app.processing.compare_script) {
            (Validator::Script, Some(script)) => {
                Ok((self.script_input.run(ScriptRole::Compare, script, job, &[one, other]).await?.code == 0).into())
            }
            (Validator::Script | Validator::Trivial | Validator::Substr, _) => Ok(Likeness::Same),
            (Validator::Bitwise | Validator::Numeric, _) => {
                let pairs =
                    self.script_input.outputs(job, one)?.into_iter().zip(self.script_input.outputs(job, other)?);
                let mut least = Likeness::Same;
                for (output, pair) in job.layout.outputs.iter().zip(pairs) {
                    least = least.max(match pair {
                        _ if output.uncompared || least == Likeness::Different => continue,
                        (Some(one), Some(other)) => self.compare_output(job, output, one, other).await?,
                        (one, other) => (one.is_none() && other.is_none()).into(),
                    });
                }
                Ok(least)
            }
        }
    }

    pub(crate) fn allows_rounding(&self, job: &Job) -> bool {
        self.kinds.as_ref().is_some_and(|kinds| kinds.allow_differences(job))
    }

    /// The SHA-256 of each output was taken as it arrived, so identical outputs are never read.
    async fn compare_output(
        &self,
        job: &Job,
        output: &OutputSpec,
        one: &StoredOutput,
        other: &StoredOutput,
    ) -> Result<Likeness, WorkerError> {
        let comparison = Comparison::new(&self.app.processing, self.allows_rounding(job));
        let likeness = if one.sha256 == other.sha256 {
            return Ok(Likeness::Same);
        } else if output.packed {
            let name = output.name.clone();
            let spool_folder = self.spool_folder.clone();
            // The sizes of both archives have been checked.
            let compare = move |[mut one, mut other]: [OutputReader; 2]| {
                Ok(comparison.of_archives(&name, [&mut one, &mut other], u64::MAX, &spool_folder)?.likeness)
            };
            self.read([one, other], compare).await?
        } else if comparison == Comparison::Exact {
            return Ok(Likeness::Different);
        } else {
            self.read([one, other], move |[mut one, mut other]| Ok(comparison.of_files(&mut one, &mut other)?.likeness))
                .await?
        };
        // A volunteer must not be blamed for a file that was damaged on the server.
        if !likeness.agrees() {
            self.files.check_content(one).await.map_err(ScriptInput::unreadable_output)?;
            self.files.check_content(other).await.map_err(ScriptInput::unreadable_output)?;
        }
        Ok(likeness)
    }

    async fn read<const N: usize, T: Send + 'static>(
        &self,
        outputs: [&StoredOutput; N],
        judge: impl FnOnce([OutputReader; N]) -> Result<T> + Send + 'static,
    ) -> Result<T, WorkerError> {
        if !self.can_read {
            return Err(WorkerError::transient("the digests of the outputs do not decide", ""));
        }
        let readers = outputs.map(|output| -> OutputReader { Box::new(self.files.blocking_reader(output)) });
        let judged = async { tokio::task::spawn_blocking(|| judge(readers)).await? };
        judged.await.map_err(ScriptInput::unreadable_output)
    }
}

fn check_all_are_gzip(archive: OutputReader) -> Result<()> {
    let checked = read_output_files(archive, u64::MAX, |path, _, content| {
        ensure!(starts_as_gzip(content)?, Invalid, "{path:?} is not a gzip file");
        Ok(())
    });
    checked.map(drop)
}
