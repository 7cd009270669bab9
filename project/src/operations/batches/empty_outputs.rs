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

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EmptyOutputs {
    count: u64,
    example: EmptyOutput,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct EmptyOutput {
    task: u64,
    name: String,
    stderr: String,
}

pub(super) async fn find(project: &Project, batch: BatchId) -> Result<Option<EmptyOutputs>> {
    let (count, first) = project.database.snapshot().await?.empty_outputs(batch, MAX_EXAMINED_OUTPUTS).await?;
    let example = first.into_iter().min_by_key(|output| stderr_lines(&output.stderr).next().is_none());
    Ok(example.map(|empty| EmptyOutputs {
        count,
        example: EmptyOutput { task: empty.task, name: empty.name, stderr: empty.stderr },
    }))
}

impl fmt::Display for EmptyOutputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let EmptyOutput { task, name, stderr } = &self.example;
        let outputs = counted(self.count, "validated output");
        let verb = if self.count == 1 { "is" } else { "are" };
        write!(f, "{outputs} {verb} empty, such as {} of task {task}.", without_control_chars(name))?;
        write_stderr(f, stderr)
    }
}
