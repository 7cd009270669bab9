//! The types of a submitter's request. The API accepts them as JSON.

use super::{BatchOutput, BatchReference, Parameter, Resources, TaskTable};
use crate::files::source::{NamedFile, StoredFile};
use crate::operations::job_spec::{DEFAULT_DEADLINE_SECONDS, DEFAULT_FPOPS, DEFAULT_MAX_OUTPUT_BYTES};
use muster_protocol::{BatchId, HostId, VersionNumber};
use muster_validator::Grouping;
use serde::{Deserialize, Deserializer, Serialize, de};
use std::fmt;
use std::sync::Arc;
use utoipa::ToSchema;

/// The limit on the number of a submission's columns, inputs, outputs and keywords, and of a request's submissions.
pub(super) const MAX_LIST_ITEMS: usize = 1000;

/// A request to submit tasks. Either all of its submissions are made, or none.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Order)]
pub struct SubmitRequest {
    #[serde(deserialize_with = "at_most::<_, _, MAX_LIST_ITEMS>")]
    pub submissions: Vec<Submission>,
    /// Create nothing. Inputs need not be uploaded.
    pub dry_run: bool,
    /// Submit even if no active host fits.
    pub allow_infeasible: bool,
    /// Any text of up to 200 bytes. A request that is sent again with the same key within 90 days gets the same answer,
    /// and creates nothing.
    pub key: Option<String>,
}

/// Each field means the same as the `muster submit` option of that name. Sizes are in bytes. A given field overrides
/// the app's template.
// Receipts hold a digest of this type's JSON, so a new field must not be serialized while it has its default value.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Submission {
    /// The name of the new batch. It is also returned in the answer.
    pub name: Option<String>,
    pub app: String,
    /// Add the tasks to this batch.
    #[schema(value_type = Option<i64>)]
    pub batch: Option<BatchId>,
    /// The resource keys of a job file, each with its value as text.
    #[schema(value_type = BTreeMap<String, String>, example = json!({"tasks": "100", "cores_per_task": "4", "time_limit": "2h"}))]
    pub resources: Resources,
    /// One task for each of these inputs.
    #[schema(value_type = Vec<StoredFile>)]
    pub each: Vec<NamedFile>,
    /// Further lists like `each`. The tasks are every combination of a row, a file of each list and a value of each
    /// parameter, and the last of these changes fastest.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "at_most::<_, _, MAX_LIST_ITEMS>")]
    #[schema(value_type = Vec<Vec<StoredFile>>)]
    pub more_each: Vec<Vec<NamedFile>>,
    #[schema(value_type = Option<TaskTable>)]
    pub table: Option<Arc<TaskTable>>,
    /// Each list has one input for each row of the table.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "at_most::<_, _, MAX_LIST_ITEMS>")]
    #[schema(value_type = Vec<Vec<StoredFile>>)]
    pub row_inputs: Vec<Vec<NamedFile>>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "at_most::<_, _, MAX_LIST_ITEMS>")]
    pub params: Vec<Parameter>,
    /// The tasks start once every task of these batches is validated.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "at_most::<_, _, MAX_LIST_ITEMS>")]
    pub after: Vec<BatchReference>,
    /// Outputs of one batch. Each of its tasks has tasks of its own here, which start once it is validated, with its
    /// outputs and its cells.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "at_most::<_, _, MAX_LIST_ITEMS>")]
    pub each_outputs: Vec<BatchOutput>,
    /// Every task gets the folder `name`, which has `TASK/OUTPUT` for each task of that batch, and `index.csv`.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "at_most::<_, _, MAX_LIST_ITEMS>")]
    pub input_outputs: Vec<BatchOutput>,
    /// The number of a new batch's first task. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_task: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_empty_cells: bool,
    /// `{}` stands for the task's number, `{name}` for its cell or parameter of that name, and `{cores}` for the cores
    /// that it is granted. `{input}` stands for the name of its file of `each`, `{input.name}` for the last part of
    /// that file's `origin`, and `{input.stem}` for that part without its extension. Further files are `input2` and so
    /// on. `{{}}` and `{{name}}` stand for `{}` and `{name}`.
    pub arguments: Vec<String>,
    #[schema(value_type = Vec<StoredFile>)]
    pub inputs: Vec<NamedFile>,
    /// Each is a file, a folder such as `results/`, or a pattern such as `*.dat`.
    pub outputs: Vec<String>,
    pub optional: Vec<String>,
    pub no_validate: Vec<String>,
    pub stdout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output: Option<u64>,
    pub disk: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fpops: Option<f64>,
    pub fpops_bound: Option<f64>,
    pub credit: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline_seconds: Option<u64>,
    /// `"auto"`, or how many tasks a host runs in one start, from 1 to 1000.
    #[serde(skip_serializing_if = "Grouping::is_auto")]
    #[schema(value_type = serde_json::Value, example = "auto")]
    pub group: Grouping,
    pub sticky: bool,
    pub priority: i32,
    /// The version number times 100, so 1.05 is written 105.
    #[schema(value_type = Option<u32>)]
    pub app_version: Option<VersionNumber>,
    pub keywords: Vec<u32>,
    pub size_class: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<u64>,
    #[schema(value_type = Option<i64>)]
    pub target_host: Option<HostId>,
    pub target_user: Option<String>,
    pub target_team: Option<String>,
    pub broadcast: bool,
}

/// Deserializes a list of at most `MAX_ITEMS` items. This protects lists whose items take far more memory than their
/// JSON.
fn at_most<'de, D: Deserializer<'de>, T: Deserialize<'de>, const MAX_ITEMS: usize>(
    list: D,
) -> Result<Vec<T>, D::Error> {
    struct Items<T>(Vec<T>, usize);

    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Items<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "a list of at most {} items; send the rest in another request", self.1)
        }

        fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Vec<T>, A::Error> {
            while let Some(item) = items.next_element()? {
                if self.0.len() == self.1 {
                    return Err(de::Error::invalid_length(self.1 + 1, &self));
                }
                self.0.push(item);
            }
            Ok(self.0)
        }
    }

    list.deserialize_seq(Items(Vec::new(), MAX_ITEMS))
}

impl Submission {
    pub(super) fn max_output(&self) -> u64 {
        self.max_output.unwrap_or(DEFAULT_MAX_OUTPUT_BYTES)
    }

    pub(super) fn fpops(&self) -> f64 {
        self.fpops.unwrap_or(DEFAULT_FPOPS)
    }

    pub(super) fn deadline_seconds(&self) -> u64 {
        self.deadline_seconds.unwrap_or(DEFAULT_DEADLINE_SECONDS)
    }

    pub(super) fn columns(&self) -> &[String] {
        self.table.as_ref().map_or(&[], |table| &table.columns)
    }

    /// Returns the outputs' names. The `--stdout` file is an output, whether or not it is also listed as one.
    pub(super) fn output_names(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().chain(self.stdout.iter().filter(|name| !self.outputs.contains(name)))
    }
}
