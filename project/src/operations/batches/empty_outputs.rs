//! Finds validated outputs that are empty, which is what a script leaves when one of its commands fails unnoticed.

use super::failures::{stderr_lines, write_stderr};
use crate::Project;
use crate::error::Result;
use muster_protocol::BatchId;
use muster_protocol::text::{counted, without_control_chars};
use serde::{Deserialize, Serialize};
use std::fmt;
use utoipa::ToSchema;

/// How many empty outputs are examined. The first whose program wrote to stderr is preferred as the example.
const MAX_EXAMINED_OUTPUTS: usize = 20;
const MAX_COUNTED_OUTPUTS: u64 = 5000;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EmptyOutputs {
    count: u64,
    /// Whether there are more than `count`, which stops at 5,000. Absent if there are not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    more: bool,
    example: EmptyOutput,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct EmptyOutput {
    task: u64,
    name: String,
    stderr: String,
}

pub(super) async fn find(project: &Project, batch: BatchId) -> Result<Option<EmptyOutputs>> {
    let mut session = project.database.snapshot().await?;
    let (count, first) = session.empty_outputs(batch, MAX_COUNTED_OUTPUTS + 1, MAX_EXAMINED_OUTPUTS).await?;
    let example = first.into_iter().min_by_key(|output| stderr_lines(&output.stderr).next().is_none());
    Ok(example.map(|empty| EmptyOutputs {
        count: count.min(MAX_COUNTED_OUTPUTS),
        more: count > MAX_COUNTED_OUTPUTS,
        example: EmptyOutput { task: empty.task, name: empty.name, stderr: empty.stderr },
    }))
}

impl fmt::Display for EmptyOutputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let EmptyOutput { task, name, stderr } = &self.example;
        let outputs = counted(self.count, "validated output");
        let verb = if self.count == 1 { "is" } else { "are" };
        let more_than = if self.more { "More than " } else { "" };
        write!(f, "{more_than}{outputs} {verb} empty, such as {} of task {task}.", without_control_chars(name))?;
        write_stderr(f, stderr)
    }
}
