//! Why attempts at a batch's unanswered tasks failed, in words that say what to change.

use crate::Project;
use anyhow::Result;
use muster_db::FailedInstance;
use muster_protocol::BatchId;
use muster_protocol::codes::exit_status;
use muster_protocol::files::Output;
use muster_protocol::words::{counted, harmless};
use serde::{Deserialize, Serialize};
use std::fmt;
use utoipa::ToSchema;

const MOST_EXAMINED: usize = 500;
const MOST_CAUSES: usize = 12;
const LINES_SHOWN: usize = 6;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cause {
    cause: String,
    count: u64,
    example: Attempt,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct Attempt {
    task: u64,
    /// The file that `--each` made the task of.
    input: Option<String>,
    host: i64,
    /// Its number and plan class. Null for a volunteer's own program.
    version: Option<String>,
    exit_status: i32,
    stderr: String,
}

/// Commonest first, among the first few hundred.
pub(super) async fn by_cause(project: &Project, batch: BatchId) -> Result<Vec<Cause>> {
    let mut causes = Vec::<(String, Cause)>::new();
    for failed in project.database.read().await?.failed_instances(batch, MOST_EXAMINED).await? {
        let cause = Cause::of(failed);
        let likeness = cause.likeness();
        match causes.iter_mut().find(|it| it.0 == likeness) {
            Some((_, earlier)) => earlier.count += 1,
            None => causes.push((likeness, cause)),
        }
    }
    causes.sort_by_key(|it| std::cmp::Reverse(it.1.count));
    Ok(causes.into_iter().take(MOST_CAUSES).map(|it| it.1).collect())
}

impl Cause {
    pub(super) fn of(failed: FailedInstance) -> Cause {
        let FailedInstance { task, input, layout, host, version, exit_status, stderr } = failed;
        let (cause, version) = (
            cause_of(exit_status, &stderr, &layout.outputs),
            version.map(|it| format!("{} {}", it.0, it.1).trim().into()),
        );
        Cause { cause, count: 1, example: Attempt { task, input, host: host.0, version, exit_status, stderr } }
    }

    /// The same for failures that are alike. Every Python exception exits with 1, so the start of the last line counts too.
    pub fn likeness(&self) -> String {
        let last =
            written(&self.example.stderr).filter(|line| !line.starts_with("wrapper: ")).last().unwrap_or_default();
        let start: Vec<_> = last.split(':').next().unwrap_or_default().split(' ').take(3).collect();
        format!("{} {:?} {}", self.cause, self.example.version, start.concat().replace(char::is_numeric, ""))
    }

    /// For the one task, with all that its program wrote.
    pub(super) fn in_full(&self) -> String {
        let lines = written(&self.example.stderr).map(|line| harmless(line) + "\n");
        format!("It failed {}: {}.\n\n{}", self.example.place(), self.cause, String::from_iter(lines))
    }
}

impl Attempt {
    fn place(&self) -> String {
        format!(
            "on host {}{}",
            self.host,
            self.version.as_ref().map_or(String::new(), |it| format!(" with version {it}"))
        )
    }
}

/// The program's own lines, without what the client puts around them.
fn written(stderr: &str) -> impl Iterator<Item = &str> {
    let own = stderr.split_once("<stderr_txt>").and_then(|(_, rest)| rest.rsplit_once("</stderr_txt>"));
    own.map_or("", |(text, _)| text).lines().filter(|line| !line.trim().is_empty())
}

pub(crate) fn cause_of(status: i32, stderr: &str, outputs: &[Output]) -> String {
    // The client reports trouble with an output only by a code in its message, after a name that ends in its position.
    let output_with = |code: &str| {
        let before = stderr.split_once(&format!("<error_code>{code}"))?.0;
        let position = || before.rsplit_once("</file_name>")?.0.rsplit_once('_')?.1.parse::<usize>().ok();
        Some(
            position()
                .and_then(|it| outputs.get(it))
                .map_or("an output".into(), |it| format!("the output {}", it.name)),
        )
    };
    let text: &str = match (status, output_with("-131"), output_with("-161")) {
        (0, Some(output), _) => &format!("{output} was too large; submit again with a higher --max-output"),
        (0, _, Some(output)) => &format!("the program did not write {output} in its folder"),
        (0, ..) => "the client reported an error",
        (exit_status::DISK_LIMIT, ..) => "the task used too much disk; submit again and raise --disk",
        (exit_status::TIME_LIMIT, ..) => {
            "the task ran too long; submit again and raise --time-limit, or without one --deadline"
        }
        (exit_status::NOT_STARTED_IN_TIME, ..) => "the host did not start it before the deadline; raise --deadline",
        (exit_status::MEMORY_LIMIT, ..) => "the task needed more memory than the host allows",
        (exit_status::ABORTED_BY_PROJECT, ..) => "the project aborted it",
        (exit_status::ABORTED_BY_VOLUNTEER, ..) => "its volunteer aborted it",
        (exit_status::DOWNLOAD_FAILED, ..) => "the host could not download a file",
        (exit_status::UPLOAD_FAILED, ..) => "an output never arrived",
        (exit_status::NO_FINISH_FILE, ..) => {
            "the program does not use the BOINC API; add its version again with --wrap"
        }
        _ => &format!("the program exited with status {status}"),
    };
    text.into()
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Attempt { task, input, stderr, .. } = &self.example;
        let (count, input) =
            (counted(self.count, "attempt"), input.as_ref().map_or(String::new(), |it| format!(" ({it})")));
        f.write_str(&harmless(&format!(
            "{count} failed, such as task {task}{input} {}: {}.",
            self.example.place(),
            self.cause
        )))?;
        let lines: Vec<_> = written(stderr).collect();
        lines[lines.len().saturating_sub(LINES_SHOWN)..]
            .iter()
            .try_for_each(|line| write!(f, "\n  | {}", harmless(line)))
    }
}
