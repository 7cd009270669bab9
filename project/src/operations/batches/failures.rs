//! Explains why instances of a batch's unvalidated jobs failed, with the figures of any limit that they exceeded.

use super::disagreement;
use super::exceeded::{ExceededLimit, RetryAdvice};
use super::exits::describe_exit;
use crate::Project;
use crate::error::Result;
use muster_db::FailedInstance;
use muster_model::App;
use muster_protocol::files::WrapperKind;
use muster_protocol::text::{counted, without_control_chars};
use muster_protocol::{BatchId, InstanceKey, JobId};
use muster_validator::{InstanceState, Pause, Symptom};
use serde::{Deserialize, Serialize};
use std::fmt;
use utoipa::ToSchema;

const MAX_EXAMINED_FAILURES: usize = 500;
const MAX_CAUSES: usize = 12;
const STDERR_LINES_SHOWN: usize = 6;
/// How many lines of a program's standard output are shown beside those of its stderr.
const STDOUT_LINES_SHOWN: usize = 3;

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Cause)]
pub struct FailureCause {
    kind: CauseKind,
    cause: String,
    count: u64,
    example: Attempt,
    /// For a disagreement: where the example first differs from another answer, if that is known.
    difference: Option<String>,
    /// For a disagreement: what can be done about it.
    advice: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = CauseKind)]
enum CauseKind {
    Error,
    Rejection,
    Disagreement,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct Attempt {
    task: u64,
    /// The task's own input file, if `--each` was used.
    input: Option<String>,
    host: i64,
    /// The version's number and plan class. Null for a volunteer's own program.
    version: Option<String>,
    exit_status: i32,
    stderr: String,
    /// The limit that the attempt exceeded. Absent if it failed for another reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exceeded: Option<ExceededLimit>,
}

/// Groups up to `MAX_EXAMINED_FAILURES` of the batch's failures by cause, most common first. Also returns the
/// retry that raises the limits which they exceeded.
pub(super) async fn by_cause(
    project: &Project,
    app: &App,
    batch: BatchId,
) -> Result<(Vec<FailureCause>, Option<RetryAdvice>)> {
    let mut causes = Vec::<(String, FailureCause)>::new();
    let failures = first_failures(project, batch).await?;
    let advice = advise_retry(&failures);
    for cause in failures {
        let key = cause.grouping_key();
        match causes.iter_mut().find(|(earlier_key, _)| *earlier_key == key) {
            Some((_, earlier)) => earlier.count += 1,
            None => causes.push((key, cause)),
        }
    }
    let differing = project.database.read().await?.differing_jobs(batch, 0..=u64::MAX, MAX_EXAMINED_FAILURES).await?;
    if let Some(first) = differing.first()
        && let Some(cause) = FailureCause::of_disagreement(project, app, first.job).await?
    {
        let count = differing.iter().map(|job| job.instances).sum();
        causes.push((cause.grouping_key(), FailureCause { count, ..cause }));
    }
    causes.sort_by_key(|(_, cause)| std::cmp::Reverse(cause.count));
    Ok((causes.into_iter().take(MAX_CAUSES).map(|(_, cause)| cause).collect(), advice))
}

/// Returns the command that raises the limits which the batch's attempts exceeded, if they exceeded any.
pub(super) async fn retry_command(project: &Project, batch: BatchId) -> Result<Option<String>> {
    Ok(advise_retry(&first_failures(project, batch).await?).map(|advice| advice.command(batch)))
}

async fn first_failures(project: &Project, batch: BatchId) -> Result<Vec<FailureCause>> {
    let failed = project.database.read().await?.failed_instances(batch, MAX_EXAMINED_FAILURES).await?;
    Ok(failed.into_iter().map(FailureCause::of).collect())
}

fn advise_retry(failures: &[FailureCause]) -> Option<RetryAdvice> {
    RetryAdvice::of(failures.iter().filter_map(|failure| failure.example.exceeded.as_ref()))
}

impl FailureCause {
    pub(super) fn of(failed: FailedInstance) -> FailureCause {
        let exceeded = ExceededLimit::of(&failed).filter(|_| failed.state == InstanceState::Failed);
        let FailedInstance { state, task, input, layout, host, version, exit_status, stderr, .. } = failed;
        let (kind, cause) = match state {
            InstanceState::Failed => (CauseKind::Error, describe_exit(exit_status, &stderr, &layout.outputs)),
            InstanceState::Rejected => (CauseKind::Rejection, "the app's validator rejected the result".into()),
            _ => (CauseKind::Disagreement, "the answers of different computers disagree".into()),
        };
        let version = version.map(|(number, plan_class)| format!("{number} {plan_class}").trim().into());
        let example = Attempt { task, input, host: host.0, version, exit_status, stderr, exceeded };
        FailureCause { kind, cause, count: 1, example, difference: None, advice: Vec::new() }
    }

    /// Describes a job's disagreement. Returns `None` if its instances no longer disagree.
    async fn of_disagreement(project: &Project, app: &App, job: JobId) -> Result<Option<FailureCause>> {
        let mut session = project.database.snapshot().await?;
        let Some(job) = session.lock_jobs(&[job]).await?.pop() else { return Ok(None) };
        let differing = job.differing_instances();
        let Some(first) = differing.first() else { return Ok(None) };
        let Some(example) = session.returned_instance(job.key(first.number)).await? else { return Ok(None) };
        let are_outputs_kept = session.output_records_of(&[job.id]).await?.values().any(|output| !output.deleted);
        drop(session);
        Ok(Some(FailureCause {
            count: differing.len() as u64,
            difference: disagreement::first_difference(project, app, &job).await?,
            advice: disagreement::advice(project, app, &job, are_outputs_kept || job.layout.outputs.is_empty()),
            ..FailureCause::of(example)
        }))
    }

    /// Describes the instance that a pause keeps as its example. Returns `None` if the instance is purged or its
    /// disagreement has been settled.
    pub(super) async fn of_pause(project: &Project, app: &App, pause: &Pause) -> Result<Option<FailureCause>> {
        let (job, number) = pause.example;
        let cause = match pause.symptom {
            Symptom::Disagreed => FailureCause::of_disagreement(project, app, job).await?,
            Symptom::Failed | Symptom::Rejected => {
                let key = InstanceKey { job, number };
                project.database.read().await?.returned_instance(key).await?.map(FailureCause::of)
            }
        };
        Ok(cause.map(|cause| FailureCause { count: pause.results.into(), ..cause }))
    }

    pub fn is_disagreement(&self) -> bool {
        self.kind == CauseKind::Disagreement
    }

    /// Returns a key that is equal for similar failures. Every Python exception exits with 1, so the key includes the
    /// start of the last line of stderr.
    pub fn grouping_key(&self) -> String {
        if self.is_disagreement() {
            return self.cause.clone();
        }
        let last =
            stderr_lines(&self.example.stderr).filter(|line| !line.starts_with("wrapper: ")).last().unwrap_or_default();
        let start: Vec<_> = last.split(':').next().unwrap_or_default().split(' ').take(3).collect();
        format!("{} {:?} {}", self.cause, self.example.version, start.concat().replace(char::is_numeric, ""))
    }

    /// Describes one failure alone, with its remedy and its program's whole stderr.
    pub(super) fn describe_alone(failed: FailedInstance) -> String {
        let batch = failed.batch;
        let failure = FailureCause::of(failed);
        let advice = advise_retry(std::slice::from_ref(&failure));
        let remedy =
            advice.map(|advice| format!("To raise the limit: {}\n", advice.command(batch))).unwrap_or_default();
        let lines = stderr_lines(&failure.example.stderr).map(|line| without_control_chars(line) + "\n");
        format!("The task failed {}.\n{remedy}\n{}", failure.host_and_cause(), String::from_iter(lines))
    }

    fn host_and_cause(&self) -> String {
        let figures = self.example.exceeded.as_ref().map(ExceededLimit::figures).unwrap_or_default();
        without_control_chars(&format!("{}: {}{figures}", self.example.host_and_version(), self.cause))
    }
}

impl Attempt {
    fn host_and_version(&self) -> String {
        let version = self.version.as_ref().map_or(String::new(), |version| format!(" with version {version}"));
        format!("on host {}{version}", self.host)
    }
}

/// Returns the non-blank lines that the program wrote to stderr, without the text that the client adds around them.
pub(super) fn stderr_lines(stderr: &str) -> impl Iterator<Item = &str> {
    let program_text = stderr.split_once("<stderr_txt>").and_then(|(_, rest)| rest.rsplit_once("</stderr_txt>"));
    program_text.map_or("", |(text, _)| text).lines().filter(|line| !line.trim().is_empty())
}

/// Adds the last lines that a program wrote, each on a line of its own.
pub(super) fn write_stderr(f: &mut fmt::Formatter<'_>, stderr: &str) -> fmt::Result {
    // The wrapper appends the program's standard output, which would otherwise push its errors out of sight.
    let (stdout_lines, other_lines): (Vec<_>, Vec<_>) =
        stderr_lines(stderr).partition(|line| line.starts_with(WrapperKind::PRINTED_PREFIX));
    let stdout_lines = &stdout_lines[stdout_lines.len().saturating_sub(STDOUT_LINES_SHOWN)..];
    let other_lines = &other_lines[other_lines.len().saturating_sub(STDERR_LINES_SHOWN)..];
    stdout_lines.iter().chain(other_lines).try_for_each(|line| write!(f, "\n  | {}", without_control_chars(line)))
}

impl fmt::Display for FailureCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Attempt { task, input, stderr, .. } = &self.example;
        let input = input.as_ref().map_or(String::new(), |name| format!(" ({})", without_control_chars(name)));
        if self.is_disagreement() {
            write!(f, "{} disagree, such as those for task {task}{input}.", counted(self.count, "answer"))?;
            if let Some(difference) = &self.difference {
                write!(f, " The first difference is {}.", without_control_chars(difference))?;
            }
            return self.advice.iter().try_for_each(|line| write!(f, "\n  {}", without_control_chars(line)));
        }
        let host_and_cause = self.host_and_cause();
        write!(f, "{} failed, such as task {task}{input} {host_and_cause}.", counted(self.count, "attempt"))?;
        write_stderr(f, stderr)
    }
}
