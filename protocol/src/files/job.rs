//! The inputs, outputs and arguments of jobs.

use super::Download;
use crate::boinc_properties::ExactCost;
use crate::{Time, is_default};
use muster_wrapper::output_names::archive_name;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// Stands in a stored argument for the number of cores that the job is granted.
pub const CORES_PLACEHOLDER: &str = "{cores}";

/// One file that an instance is to upload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputSpec {
    pub name: String,
    pub max_size: u64,
    /// An instance may succeed without writing this output.
    pub optional: bool,
    /// The output may differ between instances that agree, as a log does.
    pub uncompared: bool,
    /// The slot gets a link in BOINC's format, through which the program writes the output.
    #[serde(skip_serializing_if = "is_default")]
    pub linked: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub gzip_when_done: bool,
    /// The suffix of the copy that a script gets, such as `.tgz`.
    #[serde(skip_serializing_if = "is_default")]
    pub suffix: String,
    /// The name is a folder such as `results/` or a pattern such as `*.dat`, whose files travel and are stored as one
    /// gzipped tar file.
    #[serde(skip_serializing_if = "is_default")]
    pub packed: bool,
}

impl OutputSpec {
    /// Returns the file in the task's folder that the client uploads. `position` is the output's index in its layout.
    pub fn open_name(&self, position: usize) -> Cow<'_, str> {
        if self.packed { archive_name(position).into() } else { self.name.as_str().into() }
    }
}

/// The files that all jobs of a submission have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub inputs: Vec<Download>,
    pub outputs: Vec<OutputSpec>,
    /// The name of the output that receives the program's stdout.
    pub stdout: Option<String>,
    /// Hosts keep the shared inputs after their instances are done.
    #[serde(default)]
    pub sticky: bool,
    /// The column names for each job's `cells`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// The client reports an instance at its next scheduler request, and not at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reported_later: bool,
}

impl Layout {
    /// The names under which a host reports the inputs that it keeps.
    pub fn sticky_names(&self) -> impl Iterator<Item = String> {
        let is_sticky =
            |input: &&Download| self.sticky || input.physical.as_ref().is_some_and(|physical| physical.sticky);
        self.inputs.iter().filter(is_sticky).map(|input| input.client_name("input"))
    }
}

/// The arguments, inputs and other data that distinguish one job from the others of its submission.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobPayload {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Download>,
    /// Where the job's own input came from, for the index of a fetched batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The job's row of a table, its parameters and its other values, for the index of a fetched batch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<String>,
    /// Where [`CORES_PLACEHOLDER`] is to be filled in, in order: the index of an argument, and an offset in it. The
    /// same text elsewhere is only text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cores_at: Vec<(usize, usize)>,
    /// The text that `arguments` were split from, which the client gets as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command_line: Option<String>,
    /// What the client shows in place of the app's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sub_app: Option<String>,
    /// `cost` and `created_at` are set for a job that joined an existing submission.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Option<ExactCost>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub created_at: Option<Time>,
}

impl JobPayload {
    /// Returns the payload with the arguments that the program gets on a host that grants it `cores` cores.
    pub fn with_cores(&self, cores: u32) -> Cow<'_, JobPayload> {
        let mut filled = Cow::Borrowed(self);
        for &(index, offset) in self.cores_at.iter().rev() {
            let payload = filled.to_mut();
            payload.arguments[index].replace_range(offset..offset + CORES_PLACEHOLDER.len(), &cores.to_string());
            payload.cores_at.pop();
        }
        filled
    }

    /// Makes the payload for one job, replacing `{}` in each argument with its task number.
    pub fn numbered(arguments: &[String], task: u64) -> JobPayload {
        let arguments = arguments.iter().map(|argument| argument.replace("{}", &task.to_string())).collect();
        JobPayload { arguments, ..JobPayload::default() }
    }
}
