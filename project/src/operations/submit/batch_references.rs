//! How a submission names other batches and their outputs.

use super::Submission;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, ensure};
use muster_protocol::BatchId;
use muster_protocol::names::check_input_name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A batch's id, or a name. A name is that of a submission in the same request, or else of the caller's newest batch
/// with that name. A name that no submission has and that is a number stands for that id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "a batch's id or name")]
pub enum BatchReference {
    #[schema(value_type = i64)]
    Id(BatchId),
    Name(String),
}

/// An output of the tasks of another batch.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchOutput {
    /// The name that the program opens the file or folder by.
    pub name: String,
    pub batch: BatchReference,
    /// The output's name in that batch.
    pub output: String,
}

impl BatchReference {
    /// Returns whether this is the name of `submission`.
    pub(super) fn names(&self, submission: &Submission) -> bool {
        matches!(self, BatchReference::Name(name) if submission.name.as_ref() == Some(name))
    }
}

impl Submission {
    pub(super) fn parent_references(&self) -> impl Iterator<Item = &BatchReference> {
        self.after.iter().chain(self.each_outputs.iter().chain(&self.input_outputs).map(|output| &output.batch))
    }

    /// Returns the names of the folders that `input_outputs` fill.
    pub(super) fn gathered_names(&self) -> Vec<&String> {
        crate::distinct(self.input_outputs.iter().map(|output| &output.name))
    }

    /// Returns the names of the inputs that come from other batches.
    pub(super) fn passed_names(&self) -> impl Iterator<Item = &String> {
        self.each_outputs.iter().map(|output| &output.name).chain(self.gathered_names())
    }

    pub(super) fn check_parents(&self) -> Result<()> {
        ensure!(
            !self.broadcast || self.parent_references().next().is_none(),
            Invalid,
            "`broadcast` cannot wait for another batch or take its outputs; submit it once that batch is done"
        );
        let misnamed = |error| Invalid(format!("{error}; give the batch's output another name as an input"));
        self.passed_names().try_for_each(|name| check_input_name(name).map_err(misnamed))
    }
}
