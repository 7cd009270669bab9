//! Checks and compares a job's outputs with its app's validator.

use anyhow::Result;
use futures::TryStreamExt;
use muster_db::{OutputKey, StoredOutput};
use muster_model::App;
use muster_project::Project;
use muster_project::files::{FileStore, Hasher};
use muster_project::scripts::setback::Setback;
use muster_project::scripts::{Dossier, Role};
use muster_protocol::names::instance_name;
use muster_validator::{Check, Findings, Job, Question, Validator};
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};
use tokio_util::io::{StreamReader, SyncIoBridge};

const GZIP_START: [u8; 3] = [0x1f, 0x8b, 0x08];
const GZIP_HEADER: u64 = 10;
/// An init script that exits with 0 can print this line to mark the instance as suspicious.
const SUSPICIOUS: &str = "suspicious";

/// Checks and compares the outputs of one app's jobs.
pub(super) struct Examiner<'a> {
    files: &'a FileStore,
    app: &'a App,
    dossier: Dossier<'a>,
}

impl<'a> Examiner<'a> {
    pub(super) async fn load(project: &'a Project, app: &'a App, jobs: &[Job]) -> Result<Examiner<'a>> {
        let needs_details = matches!(app.handling.validator, Validator::Substr | Validator::Script);
        Ok(Examiner { files: &project.files, app, dossier: Dossier::load(project, app, jobs, needs_details).await? })
    }

    /// Makes a checker from loaded outputs, for a validator that needs nothing else.
    pub(super) fn of_outputs(
        project: &'a Project,
        app: &'a App,
        outputs: HashMap<OutputKey, StoredOutput>,
    ) -> Examiner<'a> {
        Examiner { files: &project.files, app, dossier: Dossier::of_outputs(project, app, outputs) }
    }

    /// Runs the checks and comparisons that the job needs. Returns the findings, and the first error if any.
    pub(super) async fn examine(&self, job: &Job) -> (Findings, Option<Setback>) {
        let mut findings = Findings::default();
        let mut errors = Vec::new();
        while let Some(question) = findings.next_question(job, self.app.quorum) {
            let mut record_error = |error: Setback| errors.push(error);
            match question {
                Question::Check(number) => {
                    findings.checked(number, self.check(job, number).await.map_err(&mut record_error).ok())
                }
                Question::Compare(one, other) => {
                    findings.compared(one, other, self.compare(job, one, other).await.map_err(&mut record_error).ok());
                }
            }
        }
        if errors.iter().any(|error| error.counts) {
            findings.crashed();
        }
        (findings, errors.into_iter().next())
    }

    async fn check(&self, job: &Job, number: u32) -> Result<Check, Setback> {
        let processing = &self.app.handling;
        let mut is_good = true;
        // An output that the store has lost must not become canonical, whatever its recorded digest.
        for (output, stored) in job.layout.outputs.iter().zip(self.dossier.outputs(job, number)?) {
            let Some(stored) = stored else { continue };
            self.files.check_whole(&stored.chunks).await.map_err(Dossier::unreadable)?;
            if processing.gzip && !output.uncompared && !self.read([stored], |[file]| starts_as_gzip(file)).await? {
                self.files.check_content(stored).await.map_err(Dossier::unreadable)?;
                is_good = false;
            }
        }
        match (processing.validator, &processing.init_script) {
            (Validator::Substr, _) => is_good &= processing.accepts_stderr(self.dossier.stderr(job, number)),
            (Validator::Script, Some(script)) => {
                let exit = self.dossier.run(Role::Init, script, job, &[number]).await?;
                if exit.code == 0 && exit.stdout.lines().any(|line| line.trim() == SUSPICIOUS) {
                    return Ok(Check::Suspicious);
                }
                if exit.code != 0 {
                    tracing::info!("{} is rejected: {}", instance_name(&job.name, number), exit.ending());
                    is_good = false;
                }
            }
            _ => {}
        }
        Ok(if is_good { Check::Good } else { Check::Bad })
    }

    async fn compare(&self, job: &Job, one: u32, other: u32) -> Result<bool, Setback> {
        match (self.app.handling.validator, &self.app.handling.compare_script) {
            (Validator::Script, Some(script)) => {
                Ok(self.dossier.run(Role::Compare, script, job, &[one, other]).await?.code == 0)
            }
            (Validator::Script | Validator::Trivial | Validator::Substr, _) => Ok(true),
            (Validator::Bitwise | Validator::Numeric, _) => {
                let pairs = self.dossier.outputs(job, one)?.into_iter().zip(self.dossier.outputs(job, other)?);
                let compared: Vec<_> = job
                    .layout
                    .outputs
                    .iter()
                    .zip(pairs)
                    .filter(|(output, _)| !output.uncompared)
                    .map(|(_, pair)| pair)
                    .collect();
                for pair in compared {
                    let agree = match pair {
                        (Some(one), Some(other)) => self.files_agree(one, other).await?,
                        (one, other) => one.is_none() && other.is_none(),
                    };
                    if !agree {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
        }
    }

    /// The SHA-256 of each output was taken as it arrived, so a bitwise comparison reads no file.
    async fn files_agree(&self, one: &StoredOutput, other: &StoredOutput) -> Result<bool, Setback> {
        let processing = &self.app.handling;
        let numeric = processing.numeric_comparison();
        let agree = match processing.validator {
            _ if one.sha256 == other.sha256 => return Ok(true),
            Validator::Numeric => {
                self.read([one, other], move |[one, other]| Ok(numeric.first_difference(one, other)?.is_none())).await?
            }
            _ if processing.gzip => {
                self.read([one, other], |[one, other]| Ok(past_header(one)? == past_header(other)?)).await?
            }
            _ => return Ok(false),
        };
        // A volunteer must not be blamed for a file that was damaged on the server.
        for stored in [one, other].into_iter().filter(|_| !agree) {
            self.files.check_content(stored).await.map_err(Dossier::unreadable)?;
        }
        Ok(agree)
    }

    async fn read<const N: usize>(
        &self,
        outputs: [&StoredOutput; N],
        judge: impl FnOnce([Box<dyn BufRead + Send>; N]) -> io::Result<bool> + Send + 'static,
    ) -> Result<bool, Setback> {
        let readers = outputs.map(|output| -> Box<dyn BufRead + Send> {
            let pieces = self.files.read_chunks(output.chunks.clone()).map_err(io::Error::other);
            Box::new(BufReader::with_capacity(64 << 10, SyncIoBridge::new(StreamReader::new(pieces))))
        });
        let judged = async { anyhow::Ok(tokio::task::spawn_blocking(|| judge(readers)).await??) };
        judged.await.map_err(Dossier::unreadable)
    }
}

fn starts_as_gzip(file: impl Read) -> io::Result<bool> {
    let mut header = Vec::new();
    file.take(GZIP_HEADER).read_to_end(&mut header)?;
    Ok(header.len() as u64 == GZIP_HEADER && header.starts_with(&GZIP_START))
}

fn past_header(mut file: impl Read) -> io::Result<String> {
    let mut hasher = Hasher::default();
    io::copy(&mut (&mut file).take(GZIP_HEADER), &mut io::sink())?;
    io::copy(&mut file, &mut hasher)?;
    Ok(hasher.describe("").sha256)
}
