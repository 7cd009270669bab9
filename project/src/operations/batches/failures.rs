//! Explains why instances of a batch's unvalidated jobs failed, in messages that say what to change.

use super::disagreement;
use crate::Project;
use crate::error::Result;
use muster_db::FailedInstance;
use muster_model::App;
use muster_protocol::codes::exit_status;
use muster_protocol::files::{OutputSpec, WrapperKind};
use muster_protocol::text::{counted, without_control_chars};
use muster_protocol::xml::shorten;
use muster_protocol::{BatchId, InstanceKey, JobId};
use muster_validator::{InstanceState, Pause, Symptom};
use muster_wrapper::output_names::FAILURE_PREFIX;
use serde::{Deserialize, Serialize};
use std::fmt;
use utoipa::ToSchema;

const MAX_EXAMINED_FAILURES: usize = 500;
const MAX_CAUSES: usize = 12;
const MAX_REASON_BYTES: usize = 500;
const STDERR_LINES_SHOWN: usize = 6;
/// How many lines of a program's standard output are shown beside those of its stderr.
const STDOUT_LINES_SHOWN: usize = 3;
// BOINC's error codes, as the client writes them.
const ERR_FILE_TOO_BIG: &str = "-131";
const ERR_NOT_FOUND: &str = "-161";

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
}

/// Groups up to `MAX_EXAMINED_FAILURES` of the batch's failures by cause, most common first.
pub(super) async fn by_cause(project: &Project, app: &App, batch: BatchId) -> Result<Vec<FailureCause>> {
    let mut causes = Vec::<(String, FailureCause)>::new();
    for failed in project.database.read().await?.failed_instances(batch, MAX_EXAMINED_FAILURES).await? {
        let cause = FailureCause::of(failed);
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
    Ok(causes.into_iter().take(MAX_CAUSES).map(|(_, cause)| cause).collect())
}

impl FailureCause {
    pub(super) fn of(failed: FailedInstance) -> FailureCause {
        let FailedInstance { state, task, input, layout, host, version, exit_status, stderr } = failed;
        let (kind, cause) = match state {
            InstanceState::Failed => (CauseKind::Error, describe_exit(exit_status, &stderr, &layout.outputs)),
            InstanceState::Rejected => (CauseKind::Rejection, "the app's validator rejected the result".into()),
            _ => (CauseKind::Disagreement, "the answers of different computers disagree".into()),
        };
        let version = version.map(|(number, plan_class)| format!("{number} {plan_class}").trim().into());
        let example = Attempt { task, input, host: host.0, version, exit_status, stderr };
        FailureCause { kind, cause, count: 1, example, difference: None, advice: Vec::new() }
    }

    /// Describes a job's disagreement. Returns `None` if its instances no longer disagree.
    async fn of_disagreement(project: &Project, app: &App, job: JobId) -> Result<Option<FailureCause>> {
        let mut session = project.database.snapshot().await?;
        let Some(job) = session.lock_jobs(&[job]).await?.pop() else { return Ok(None) };
        let differing = job.differing_instances();
        let Some(first) = differing.first() else { return Ok(None) };
        let Some(example) = session.returned_instance(job.key(first.number)).await? else { return Ok(None) };
        let are_outputs_kept = session.outputs_of(&[job.id]).await?.values().any(|output| !output.deleted);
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

    /// Describes the example's failure alone, with its program's whole stderr.
    pub(super) fn describe_example(&self) -> String {
        let lines = stderr_lines(&self.example.stderr).map(|line| without_control_chars(line) + "\n");
        format!("The task failed {}: {}.\n\n{}", self.example.host_and_version(), self.cause, String::from_iter(lines))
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

/// Returns why the wrapper could not return an output of a program that succeeded.
pub(in crate::operations) fn output_failure(stderr: &str) -> Option<String> {
    let reason = stderr.rsplit_once(FAILURE_PREFIX)?.1.lines().next()?;
    Some(format!("the wrapper cannot return {}", shorten(reason, MAX_REASON_BYTES)))
}

pub fn describe_exit(status: i32, stderr: &str, outputs: &[OutputSpec]) -> String {
    if let Some(failure) = output_failure(stderr) {
        return failure;
    }
    // The client reports a problem with an output only as an error code in its message. The code follows a file name
    // that ends in the output's position.
    let output_with = |code: &str| {
        let before = stderr.split_once(&format!("<error_code>{code}"))?.0;
        let position = || before.rsplit_once("</file_name>")?.0.rsplit_once('_')?.1.parse::<usize>().ok();
        let output = position().and_then(|index| outputs.get(index));
        Some(output.map_or("an output".into(), |output| format!("the output {}", output.name)))
    };
    let text: &str = match (status, output_with(ERR_FILE_TOO_BIG), output_with(ERR_NOT_FOUND)) {
        (0, Some(output), _) => &format!("{output} was too large; submit again with a higher --max-output"),
        (0, _, Some(output)) => &format!("the program did not write {output} in its folder"),
        (0, ..) => "the client reported an error",
        (exit_status::DISK_LIMIT, ..) => "the task used too much disk; submit again and raise --disk",
        (exit_status::TIME_LIMIT, ..) => {
            "the task ran too long; submit again and raise --time-limit, or --deadline if there is no time limit"
        }
        (exit_status::NOT_STARTED_IN_TIME, ..) => {
            "the host did not start the task before the deadline; raise --deadline"
        }
        (exit_status::MEMORY_LIMIT, ..) => "the task needed more memory than the host allows",
        (exit_status::ABORTED_BY_PROJECT, ..) => "the project aborted the task",
        (exit_status::ABORTED_BY_VOLUNTEER, ..) => "the volunteer aborted the task",
        (exit_status::DOWNLOAD_FAILED, ..) => "the host could not download a file",
        (exit_status::UPLOAD_FAILED, ..) => "an output never arrived",
        (exit_status::NO_FINISH_FILE, ..) => {
            "the program does not use the BOINC API; add its version again with --wrap"
        }
        // Windows' statuses are known by their hexadecimal form.
        (..-0xffff, ..) => &format!("the program exited with status {status:#x}"),
        _ => &format!("the program exited with status {status}"),
    };
    text.into()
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
        let host_and_cause = without_control_chars(&format!("{}: {}", self.example.host_and_version(), self.cause));
        write!(f, "{} failed, such as task {task}{input} {host_and_cause}.", counted(self.count, "attempt"))?;
        write_stderr(f, stderr)
    }
}
