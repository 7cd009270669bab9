//! Why attempts at a batch's unanswered tasks failed, in words that say what to change.

use crate::Project;
use anyhow::Result;
use muster_db::FailedInstance;
use muster_protocol::BatchId;
use muster_protocol::codes::exit_status;
use muster_protocol::words::{counted, harmless};
use serde::{Deserialize, Serialize};
use std::fmt;
use utoipa::ToSchema;

const MOST_EXAMINED: usize = 500;
const LINES_SHOWN: usize = 6;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cause {
    pub cause: String,
    count: u64,
    example: Attempt,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct Attempt {
    task: u64,
    host: i64,
    exit_status: i32,
    stderr: String,
}

/// Commonest first, among the first few hundred.
pub(super) async fn by_cause(project: &Project, batch: BatchId) -> Result<Vec<Cause>> {
    let mut causes = Vec::<Cause>::new();
    for example in project.database.read().await?.failed_instances(batch, MOST_EXAMINED).await? {
        let text = cause_of(example.exit_status, &example.stderr);
        let FailedInstance { task, host, exit_status, stderr } = example;
        let example = Attempt { task, host: host.0, exit_status, stderr };
        match causes.iter_mut().find(|cause| cause.cause == text) {
            Some(cause) => cause.count += 1,
            None => causes.push(Cause { cause: text, count: 1, example }),
        }
    }
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
    Ok(causes)
}

pub(crate) fn cause_of(status: i32, stderr: &str) -> String {
    match status {
        // The client reports trouble with an output only by a code in its message.
        0 if stderr.contains("<error_code>-131") => "an output was too large; raise --max-output",
        0 if stderr.contains("<error_code>-161") => "the program did not write a file that --output names",
        0 => "the client reported an error",
        exit_status::DISK_LIMIT => "the task used too much disk; raise --disk",
        exit_status::TIME_LIMIT => "the task ran too long; raise --time-limit, or without one --deadline",
        exit_status::NOT_STARTED_IN_TIME => "the host did not start it before the deadline; raise --deadline",
        exit_status::MEMORY_LIMIT => "the task needed more memory than the host allows",
        exit_status::ABORTED_BY_PROJECT => "the project aborted it",
        exit_status::ABORTED_BY_VOLUNTEER => "its volunteer aborted it",
        exit_status::DOWNLOAD_FAILED => "the host could not download a file",
        exit_status::UPLOAD_FAILED => "an output never arrived",
        exit_status::NO_FINISH_FILE => "the program does not use the BOINC API; add its version again with --wrap",
        status => return format!("the program exited with status {status}"),
    }
    .into()
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Attempt { task, host, stderr, .. } = &self.example;
        write!(f, "{} failed, such as task {task} on host {host}: {}.", counted(self.count, "attempt"), self.cause)?;
        let from_program = stderr.split_once("<stderr_txt>").and_then(|(_, rest)| rest.rsplit_once("</stderr_txt>"));
        let lines: Vec<_> =
            from_program.map_or("", |(text, _)| text).lines().filter(|it| !it.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(LINES_SHOWN)..]
            .iter()
            .try_for_each(|line| write!(f, "\n  | {}", harmless(line)))
    }
}
