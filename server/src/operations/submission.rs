//! What a submitter asks for, and the checks on it that need no host. The API takes these types as JSON.

use super::{NamedFile, check_distinct};
use crate::source::StoredFile;
use anyhow::{Result, anyhow, ensure};
use muster_protocol::command_line::{self, Passing};
use muster_protocol::files::{Layout, Particulars};
use muster_protocol::names::check_file_name;
use muster_protocol::{BatchId, HostId, VersionNumber};
use muster_scheduler::App;
use serde::{Deserialize, Deserializer, Serialize, de};
use std::collections::{BTreeMap, HashSet};
use std::fmt;
use utoipa::ToSchema;

/// Of a submission's columns, inputs, outputs, keywords and resources, and of an order's submissions.
const MOST_OF_A_KIND: usize = 1000;
const MOST_ARGUMENTS: usize = 10_000;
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
    /// It comes back in the answer.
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
    /// `{}` stands for the task's number, and `{column}` for its cell.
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
            fpops: 3.6e12,
            fpops_bound: None,
            credit: None,
            deadline_seconds: 7 * 86_400,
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

    /// What stands between braces in the arguments.
    fn placeholders(&self) -> impl Iterator<Item = &str> {
        let pieces = self.arguments.iter().flat_map(|word| word.split('{').skip(1));
        pieces.filter_map(|piece| Some(piece.split_once('}')?.0))
    }

    pub(super) fn check_numbers(&self) -> Result<()> {
        for (kind, count, most) in [
            ("columns", self.columns().len(), MOST_OF_A_KIND),
            ("inputs", self.inputs.len(), MOST_OF_A_KIND),
            ("outputs", self.outputs.len().max(self.optional.len()).max(self.no_validate.len()), MOST_OF_A_KIND),
            ("keywords", self.keywords.len(), MOST_OF_A_KIND),
            ("arguments", self.arguments.len(), MOST_ARGUMENTS),
        ] {
            ensure!(count <= most, "a task can have at most {most} {kind}, not {count}; put them together in a file");
        }
        command_line::check_length(&self.arguments).map_err(too_long)?;
        let most_size = 1 << 50;
        let is_fpops = |fpops| (1.0..=1e24).contains(&fpops);
        ensure!(
            is_fpops(self.fpops) && self.fpops_bound.is_none_or(is_fpops),
            "--fpops and --fpops-bound must be from 1 to 1e24"
        );
        ensure!(self.fpops_bound.is_none_or(|bound| bound >= self.fpops), "--fpops-bound is below --fpops; raise it");
        ensure!(self.credit.is_none_or(|credit| (0.0..=1e15).contains(&credit)), "--credit must be from 0 to 1e15");
        ensure!((1..=365 * 86_400).contains(&self.deadline_seconds), "--deadline must be from 1 second to 365 days");
        ensure!(
            self.max_output.max(self.disk.unwrap_or(0)) <= most_size,
            "--max-output and --disk must be at most 1024T"
        );
        ensure!(
            !self.sticky || !self.inputs.is_empty(),
            "--sticky keeps the --input files, and there are none; add one"
        );
        Ok(())
    }

    /// Returns warnings.
    pub(super) fn check_table(&self) -> Result<Vec<String>> {
        let Some(Table { columns, rows }) = &self.table else { return Ok(Vec::new()) };
        ensure!(self.each.is_empty(), "--each and --table both say which tasks there are; leave out one of them");
        ensure!(!rows.is_empty(), "the table has no rows below its column names; add one for each task");
        for (place, column) in columns.iter().enumerate() {
            ensure!(
                !column.is_empty() && !column.contains(['{', '}']),
                "column {} of the table needs a name without braces",
                place + 1
            );
            ensure!(!columns[..place].contains(column), "the table has two columns called {column:?}; rename one");
        }
        ensure!(
            rows.iter().all(|row| row.len() == columns.len()),
            "each row of the table needs one cell for each column"
        );
        let named = || self.placeholders();
        let mut warnings = Vec::new();
        for name in named().filter(|name| !name.is_empty() && !columns.iter().any(|column| column == name)) {
            let near = columns.iter().find(|it| it.eq_ignore_ascii_case(name.trim())).map(String::as_str);
            if let Some(near) = near.or(muster_config::nearest(name, columns.iter().map(String::as_str))) {
                anyhow::bail!("the table has no column {name:?}; did you mean {{{near}}}?");
            }
            warnings.push(format!("the table has no column {name:?}, so the program gets {{{name}}} as it is"));
        }
        let unused: Vec<_> = columns
            .iter()
            .filter(|column| !named().any(|name| name == *column))
            .map(|it| format!("{{{it}}}"))
            .collect();
        ensure!(
            unused.len() < columns.len(),
            "no argument names a column of the table; after --, write any of {}",
            unused.join(" ")
        );
        warnings.extend(
            (!unused.is_empty())
                .then(|| format!("no argument has {}, so that goes only into the index", unused.join(" or "))),
        );
        Ok(warnings)
    }

    /// `--stdout` makes an output, whether or not it is named as one too.
    pub(super) fn output_names(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().chain(self.stdout.iter().filter(|name| !self.outputs.contains(name)))
    }

    pub(super) fn check_files(&self, app: &App) -> Result<()> {
        self.inputs.iter().chain(&self.each).try_for_each(|input| input.check("input"))?;
        self.output_names().try_for_each(|name| check_file_name(name).map_err(|why| anyhow!(why)))?;
        for name in self.optional.iter().chain(&self.no_validate) {
            ensure!(self.output_names().any(|output| output == name), "{name} is not an output; add --output {name}");
        }
        let packages = app.live_versions().map(|version| &version.package);
        // The file that the client starts does not lie in the task's folder.
        let of_app = packages.flat_map(|package| package.files().skip(1)).map(|signed| signed.file.name.as_str());
        let of_app: std::collections::BTreeSet<_> = of_app.collect();
        let shared = || {
            let inputs = self.inputs.iter().map(|input| &input.name);
            inputs.chain(self.output_names()).map(String::as_str).chain(of_app.iter().copied())
        };
        check_distinct(shared())?;
        let taken: HashSet<_> = shared().map(str::to_lowercase).collect();
        let clash = self.each.iter().find(|own| taken.contains(&own.name.to_lowercase()));
        check_distinct(shared().chain(clash.map(|own| own.name.as_str())))
    }

    /// What can pass on every task's arguments. Fails if the app has versions and none can.
    pub(super) fn passing(&self, app: &App) -> Result<Passing> {
        let (mut passing, mut obstacle) = (Passing::Any, None);
        let uses: Vec<_> =
            self.columns().iter().map(|it| self.placeholders().filter(|name| name == it).count()).collect();
        for cells in self.table.as_ref().map_or(&[Vec::new()][..], |table| &table.rows) {
            let of_cells = cells.iter().zip(&uses).map(|(cell, uses)| cell.len() * uses).sum();
            command_line::check_bytes(of_cells).map_err(too_long)?;
            // A task number has at most ten digits.
            let longest =
                Particulars::filled(&self.arguments, u32::MAX.into(), self.columns(), cells.clone()).arguments;
            command_line::check_length(&longest).map_err(too_long)?;
            ensure!(
                !longest.iter().any(|word| word.contains('\0')),
                "an argument holds a NUL, which no program can be given; remove it"
            );
            (passing, obstacle) =
                (passing.max(Passing::of(&longest)), obstacle.or(command_line::check_unwrapped(&longest).err()));
        }
        let layout = Layout { stdout: self.stdout.clone(), ..Layout::default() };
        let suits: Vec<_> = app.live_versions().map(|version| passing.suits(Some(&version.package), &layout)).collect();
        if suits.is_empty() || suits.contains(&true) {
            return Ok(passing);
        }
        let why = obstacle.unwrap_or_else(|| match passing {
            Passing::NotBoincsWrapper if app.live_versions().any(|it| it.package.wrapper.is_some()) => {
                "BOINC's wrapper would change an argument that holds a space, ' or $".into()
            }
            _ => "only the wrapper can keep standard output".into(),
        });
        Err(anyhow!(
            "{why}, and {} has no version with muster's wrapper; add one with `muster version add --wrap`",
            app.name
        ))
    }
}

fn too_long(why: String) -> anyhow::Error {
    anyhow!("{why}; pass them in a file with --input")
}
