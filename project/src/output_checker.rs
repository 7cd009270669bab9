//! Checks and compares a job's outputs with its app's validator.

use crate::Project;
use crate::error::{ProjectError, Result};
use crate::files::{FileStore, Hasher};
use crate::scripts::worker_error::WorkerError;
use crate::scripts::{ScriptInput, ScriptRole};
use futures::TryStreamExt;
use muster_db::{OutputKey, StoredOutput};
use muster_model::App;
use muster_validator::{
    CheckResult, Findings, Job, Likeness, RoundingComparison, ValidationStep, Validator, VersionKinds,
};
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};
use tokio_util::io::{StreamReader, SyncIoBridge};

const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];
const GZIP_HEADER_BYTES: u64 = 10;
/// An init script that exits with 0 can print this line to mark the instance as suspicious.
const SUSPICIOUS: &str = "suspicious";

/// Checks and compares the outputs of one app's jobs.
pub struct OutputChecker<'a> {
    files: &'a FileStore,
    app: &'a App,
    kinds: Option<VersionKinds>,
    script_input: ScriptInput<'a>,
}

impl<'a> OutputChecker<'a> {
    /// Makes a checker for outputs that are in `files`, which need not be the project's store.
    pub(crate) fn new(
        project: &Project,
        files: &'a FileStore,
        app: &'a App,
        script_input: ScriptInput<'a>,
    ) -> OutputChecker<'a> {
        OutputChecker { files, app, kinds: app.version_kinds(&project.config()), script_input }
    }

    pub async fn load(project: &'a Project, app: &'a App, jobs: &[Job]) -> Result<OutputChecker<'a>> {
        let needs_details = matches!(app.processing.validator, Validator::Substr | Validator::Script);
        let script_input = ScriptInput::load(project, app, jobs, needs_details).await?;
        Ok(OutputChecker::new(project, &project.files, app, script_input))
    }

    /// Makes a checker from loaded outputs, for a validator that needs nothing else.
    pub fn from_outputs(
        project: &'a Project,
        app: &'a App,
        outputs: HashMap<OutputKey, StoredOutput>,
    ) -> OutputChecker<'a> {
        OutputChecker::new(project, &project.files, app, ScriptInput::from_outputs(project, app, outputs))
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
        for (output, stored) in job.layout.outputs.iter().zip(self.script_input.outputs(job, number)?) {
            let Some(stored) = stored else { continue };
            self.files.check_chunk_sizes(&stored.chunks).await.map_err(ScriptInput::unreadable_output)?;
            if processing.gzip && !output.uncompared && !self.read([stored], |[file]| starts_as_gzip(file)).await? {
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
                        (Some(one), Some(other)) => self.compare_files(job, one, other).await?,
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

    /// The SHA-256 of each output was taken as it arrived, so identical files are never read.
    async fn compare_files(
        &self,
        job: &Job,
        one: &StoredOutput,
        other: &StoredOutput,
    ) -> Result<Likeness, WorkerError> {
        let processing = &self.app.processing;
        let numeric = processing.numeric_comparison();
        let likeness = match processing.validator {
            _ if one.sha256 == other.sha256 => return Ok(Likeness::Same),
            Validator::Numeric => self
                .read([one, other], move |[one, other]| Ok(numeric.first_difference(one, other)?.is_none()))
                .await?
                .into(),
            _ if processing.gzip => self
                .read([one, other], |[one, other]| Ok(digest_after_header(one)? == digest_after_header(other)?))
                .await?
                .into(),
            _ if self.allows_rounding(job) => {
                self.read([one, other], |[one, other]| Ok(RoundingComparison::of(one, other)?.likeness)).await?
            }
            _ => return Ok(Likeness::Different),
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
        judge: impl FnOnce([Box<dyn BufRead + Send>; N]) -> io::Result<T> + Send + 'static,
    ) -> Result<T, WorkerError> {
        let readers = outputs.map(|output| -> Box<dyn BufRead + Send> {
            let pieces = self.files.read_chunks(output.chunks.clone()).map_err(io::Error::other);
            Box::new(BufReader::with_capacity(64 << 10, SyncIoBridge::new(StreamReader::new(pieces))))
        });
        let judged = async { Ok::<_, ProjectError>(tokio::task::spawn_blocking(|| judge(readers)).await??) };
        judged.await.map_err(ScriptInput::unreadable_output)
    }
}

fn starts_as_gzip(file: impl Read) -> io::Result<bool> {
    let mut header = Vec::new();
    file.take(GZIP_HEADER_BYTES).read_to_end(&mut header)?;
    Ok(header.len() as u64 == GZIP_HEADER_BYTES && header.starts_with(&GZIP_MAGIC))
}

fn digest_after_header(mut file: impl Read) -> io::Result<String> {
    let mut hasher = Hasher::default();
    io::copy(&mut (&mut file).take(GZIP_HEADER_BYTES), &mut io::sink())?;
    io::copy(&mut file, &mut hasher)?;
    Ok(hasher.into_sha256())
}
