//! What a submitter asks for. The API takes these types as JSON.

use crate::operations::job_rules::{USUAL_DEADLINE_SECONDS, USUAL_FPOPS};
use crate::source::{NamedFile, StoredFile};
use muster_protocol::files::Particulars;
use muster_protocol::{BatchId, HostId, VersionNumber};
use serde::{Deserialize, Deserializer, Serialize, de};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;
use utoipa::ToSchema;

/// Of a submission's columns, inputs, outputs, keywords and resources, and of an order's submissions.
pub(super) const MOST_OF_A_KIND: usize = 1000;
const MOST_ROWS: usize = 1_000_000;

/// Either all its submissions are made, or none.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Order {
    #[serde(deserialize_with = "at_most::<_, _, MOST_OF_A_KIND>")]
    pub submissions: Vec<Submission>,
    /// Create nothing. Inputs need not be uploaded.
    pub dry_run: bool,
    /// Submit although no active host fits.
    pub allow_infeasible: bool,
    /// Any text of up to 200 bytes. An order that is sent again with the same key gets the same answer, and makes nothing.
    pub key: Option<String>,
}

/// Each field is as the option of `muster submit` that has its name. Sizes are in bytes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Submission {
    /// Of the new batch. It also comes back in the answer.
    pub name: Option<String>,
    pub app: String,
    /// Add the tasks to this batch.
    #[schema(value_type = Option<i64>)]
    pub batch: Option<BatchId>,
    /// The resource keys of a job file, each with its value as text.
    #[schema(example = json!({"tasks": "100", "cores_per_task": "4", "time_limit": "2h"}))]
    pub resources: BTreeMap<String, String>,
    /// One task for each of these inputs.
    #[schema(value_type = Vec<StoredFile>)]
    pub each: Vec<NamedFile>,
    pub table: Option<Table>,
    /// `{}` stands for the task's number, `{column}` for its cell, and `{input}` for the name of its file of `each`.
    pub arguments: Vec<String>,
    #[schema(value_type = Vec<StoredFile>)]
    pub inputs: Vec<NamedFile>,
    pub outputs: Vec<String>,
    pub optional: Vec<String>,
    pub no_validate: Vec<String>,
    pub stdout: Option<String>,
    pub max_output: u64,
    pub disk: Option<u64>,
    pub fpops: f64,
    pub fpops_bound: Option<f64>,
    pub credit: Option<f64>,
    pub deadline_seconds: u64,
    pub sticky: bool,
    pub priority: i32,
    /// 1.05 is 105.
    #[schema(value_type = Option<u32>)]
    pub app_version: Option<VersionNumber>,
    pub keywords: Vec<u32>,
    pub size_class: Option<u32>,
    pub bandwidth: u64,
    #[schema(value_type = Option<i64>)]
    pub target_host: Option<HostId>,
    pub target_user: Option<String>,
    pub target_team: Option<String>,
    pub broadcast: bool,
}

/// One task for each row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub columns: Vec<String>,
    #[serde(deserialize_with = "at_most::<_, _, MOST_ROWS>")]
    pub rows: Vec<Vec<String>>,
}

/// For a list whose items take many times as much memory as they do text.
fn at_most<'de, D: Deserializer<'de>, T: Deserialize<'de>, const MOST: usize>(list: D) -> Result<Vec<T>, D::Error> {
    struct Items<T>(Vec<T>, usize);

    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Items<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "a list of at most {} items; send the rest in another order", self.1)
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

    list.deserialize_seq(Items(Vec::new(), MOST))
}

impl Default for Submission {
    fn default() -> Submission {
        Submission {
            name: None,
            app: String::new(),
            batch: None,
            resources: BTreeMap::new(),
            each: Vec::new(),
            table: None,
            arguments: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            optional: Vec::new(),
            no_validate: Vec::new(),
            stdout: None,
            max_output: 100 << 20,
            disk: None,
            fpops: USUAL_FPOPS,
            fpops_bound: None,
            credit: None,
            deadline_seconds: USUAL_DEADLINE_SECONDS,
            sticky: false,
            priority: 0,
            app_version: None,
            keywords: Vec::new(),
            size_class: None,
            bandwidth: 0,
            target_host: None,
            target_user: None,
            target_team: None,
            broadcast: false,
        }
    }
}

impl Submission {
    /// How many tasks its files or rows make.
    pub(super) fn listed_tasks(&self) -> Option<u64> {
        self.table
            .as_ref()
            .map(|table| table.rows.len())
            .or(Some(self.each.len()).filter(|&count| count > 0))
            .map(|count| count as u64)
    }

    pub(super) fn columns(&self) -> &[String] {
        self.table.as_ref().map_or(&[], |table| &table.columns)
    }

    /// What may stand between braces in the arguments.
    pub(super) fn fillers(&self) -> &[String] {
        static OF_EACH: LazyLock<[String; 1]> = LazyLock::new(|| ["input".into()]);
        if self.each.is_empty() { self.columns() } else { &*OF_EACH }
    }

    /// What those stand for in the task at this place.
    pub(super) fn fillings(&self, place: usize) -> &[String] {
        let of_file = self.each.get(place).map(|file| std::slice::from_ref(&file.name));
        of_file.or(self.table.as_ref().map(|table| &*table.rows[place])).unwrap_or_default()
    }

    /// The task at this place. A sweep adds `columns` of its own after the table's, with `own_cells`.
    pub(super) fn task(&self, place: usize, number: u64, columns: &[String], own_cells: &[String]) -> Particulars {
        let names = [self.fillers(), columns.get(self.columns().len()..).unwrap_or_default()].concat();
        let mut task = Particulars::filled(&self.arguments, number, &names, [self.fillings(place), own_cells].concat());
        if let Some(file) = self.each.get(place) {
            task.cells.remove(0);
            task.source = file.source.origin();
        }
        task
    }

    /// `--stdout` makes an output, whether or not it is named as one too.
    pub(super) fn output_names(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().chain(self.stdout.iter().filter(|name| !self.outputs.contains(name)))
    }
}
