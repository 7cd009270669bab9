//! `muster batch fetch --merge`: joins one output of every task with the task's parameters in one table.
//!
//! It reads the fetched files one at a time, in three passes: for their form, for their columns and for their rows.

mod columns;
mod output_table;
mod survey;

use super::folder::FetchFolder;
use super::index::read_rows;
use crate::output::{self, counted, without_control_chars};
use anyhow::{Result, bail, ensure};
use columns::OutputColumns;
use muster_config::Diagnostic;
use muster_project::index::{CellStyle, Headings, IndexRow, csv_line, escape_formulas};
use muster_protocol::names::check_open_name;
use muster_protocol::units::size_text;
use output_table::{OutputTable, Separator};
use serde::Serialize;
use std::fmt;
use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use survey::Survey;

const MERGED_FILE: &str = "merged.csv";
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const MAX_NAMED_PROBLEMS: u64 = 5;

#[derive(clap::Args)]
#[command(next_help_heading = "Merging")]
pub(super) struct MergeOptions {
    /// Join this output of every task, which is one line or a table, with the task's parameters in DIR/merged.csv
    #[arg(long, value_name = "NAME", value_parser = |name: &str| check_open_name(name).map(|()| name.to_owned()))]
    merge: Option<String>,
    /// Whether that output starts with the names of its columns [default: as the outputs show]
    #[arg(long, value_name = "yes|no", requires = "merge", hide_possible_values = true, value_parser = clap::builder::BoolishValueParser::new())]
    header: Option<bool>,
    /// What separates that output's cells [default: as each output shows]
    #[arg(long, value_name = "KIND", requires = "merge")]
    separator: Option<Separator>,
}

#[derive(Serialize)]
pub(super) struct MergeReport {
    file: PathBuf,
    tasks: u64,
    rows: u64,
}

impl fmt::Display for MergeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} merged in {}", counted(self.rows, "row"), counted(self.tasks, "task"), self.file.display())
    }
}

pub(super) struct Merge<'a> {
    pub(super) options: &'a MergeOptions,
    pub(super) folder: &'a FetchFolder,
    /// The names of the tasks' own cells.
    pub(super) parameters: &'a [String],
    pub(super) style: CellStyle,
    /// Whether an output that cannot be merged is left out, instead of being an error.
    pub(super) is_partial: bool,
}

/// The fetched output of one validated task.
struct TaskOutput {
    row: IndexRow,
    path: PathBuf,
    /// `Ok(None)` if the task has no such file.
    table: Result<Option<OutputTable>, Diagnostic>,
}

impl Merge<'_> {
    /// Writes the merged table, if the options ask for one.
    pub(super) fn run(&self) -> Result<Option<MergeReport>> {
        let Some(name) = &self.options.merge else { return Ok(None) };
        let survey = self.survey(name)?;
        let has_header = self.options.header.map_or_else(|| survey.has_header(), Ok)?;
        let mut columns = OutputColumns::new(has_header, self.options.header.is_some());
        // The others are compared with a typical output, so that an odd first one does not rule them all out. Any
        // problem of its own is reported with theirs.
        if let Some(path) = survey.typical_output()
            && let Some(first_row) = self.read(path).ok().flatten().and_then(|table| table.rows().next())
        {
            _ = columns.place(path, &first_row);
        }
        let has_inputs = self.gather_columns(name, &mut columns)?;
        self.write(name, &mut columns, has_header, has_inputs).map(Some)
    }

    fn outputs(&self, name: &str) -> Result<impl Iterator<Item = TaskOutput>> {
        let validated = read_rows(&self.folder.path)?.filter(|row| row.state == "validated");
        Ok(validated.map(move |row| {
            let path = self.folder.path.join(row.task.to_string()).join(name);
            TaskOutput { row, table: self.read(&path), path }
        }))
    }

    fn read(&self, path: &Path) -> Result<Option<OutputTable>, Diagnostic> {
        let mut bytes = Vec::new();
        match File::open(path).and_then(|file| file.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Diagnostic::error(0, error.to_string(), "give --merge the name of a file")),
            Ok(length) if length as u64 > MAX_OUTPUT_BYTES => {
                let fix = format!("only outputs of up to {} can be merged", size_text(MAX_OUTPUT_BYTES));
                Err(Diagnostic::error(0, "the output is too large", fix))
            }
            Ok(_) => OutputTable::read(&bytes, self.options.separator, self.options.header != Some(false)).map(Some),
        }
    }

    /// Reads the form of every output. Fails if their separator is ambiguous, or if none exists.
    fn survey(&self, name: &str) -> Result<Survey> {
        let mut survey = Survey::default();
        let mut first_task = None;
        let mut is_found = false;
        for TaskOutput { row, path, table } in self.outputs(name)? {
            first_task.get_or_insert(row.task);
            is_found |= !matches!(table, Ok(None));
            table.iter().flatten().for_each(|table| survey.add(&path, table));
        }
        if let Some(task) = first_task.filter(|_| !is_found) {
            let entries = fs::read_dir(self.folder.path.join(task.to_string())).into_iter().flatten().flatten();
            let mut names = Vec::from_iter(entries.take(10).map(|entry| format!("{:?}", entry.file_name())));
            names.sort();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            bail!("no task has an output {name:?} for --merge; task {task} has {names}");
        }
        if self.options.separator.is_none() && !name.to_lowercase().ends_with(".csv") {
            survey.check_commas()?;
        }
        Ok(survey)
    }

    /// Adds every output's columns, and names the outputs that cannot be merged. Returns whether a task has an input.
    fn gather_columns(&self, name: &str, columns: &mut OutputColumns) -> Result<bool> {
        let mut has_inputs = false;
        let mut problems = 0;
        for TaskOutput { row, path, table } in self.outputs(name)? {
            has_inputs |= row.input.is_some();
            let first_row = table.map(|table| table.and_then(|table| table.rows().next()));
            let Err(problem) = first_row.and_then(|first| first.map(|first| columns.place(&path, &first)).transpose())
            else {
                continue;
            };
            let problem = without_control_chars(&problem.in_file(&path).to_string());
            ensure!(self.is_partial, "{problem}. To merge the other outputs without it, add --partial");
            problems += 1;
            output::warn((problems <= MAX_NAMED_PROBLEMS).then_some(problem));
        }
        output::warn((problems > 0).then(|| format!("{} could not be merged", counted(problems, "output"))));
        output::warn(columns.difference_warning());
        Ok(has_inputs)
    }

    fn write(
        &self,
        name: &str,
        columns: &mut OutputColumns,
        has_header: bool,
        has_inputs: bool,
    ) -> Result<MergeReport> {
        let mut headings = Headings::default();
        headings.add(["task"].into_iter().chain(has_inputs.then_some("input")), "muster");
        headings.add(self.parameters, "table");
        let first_value = headings.names.len();
        headings.add(columns.names(&Path::new(name).file_stem().unwrap_or_default().to_string_lossy()), "output");
        let mut writer = BufWriter::new(self.folder.create_temp_file()?);
        writer.write_all(csv_line(&headings.names, self.style).as_bytes())?;

        let mut report = MergeReport { file: self.folder.path.join(MERGED_FILE), tasks: 0, rows: 0 };
        let mut rowless = Tally::default();
        let mut commented = Tally::default();
        let mut marked = Tally::default();
        for TaskOutput { row, path, table } in self.outputs(name)? {
            let Ok(table) = table else { continue };
            let mut rows = table.iter().flat_map(OutputTable::rows).peekable();
            let Ok(positions) = rows.peek().map_or(Ok(Vec::new()), |first| columns.place(&path, first)) else {
                continue;
            };
            let mut cells = vec![row.task.to_string()];
            cells.extend(has_inputs.then(|| row.input.unwrap_or_default()));
            cells.extend(self.parameters.iter().map(|column| row.cells.get(column).cloned().unwrap_or_default()));
            cells.resize(headings.names.len(), String::new());
            let rows_before = report.rows;
            let mut is_marked = false;
            for values in rows.skip(has_header.into()) {
                is_marked |=
                    self.style == CellStyle::Spreadsheet && values.iter().any(|cell| escape_formulas(cell) != *cell);
                for (value, position) in values.into_iter().zip(&positions) {
                    let Some(cell) = cells.get_mut(first_value + position) else {
                        bail!("{} changed while it was being merged", path.display());
                    };
                    *cell = value;
                }
                writer.write_all(csv_line(&cells, self.style).as_bytes())?;
                report.rows += 1;
            }
            report.tasks += u64::from(report.rows > rows_before);
            rowless.add(report.rows == rows_before, row.task);
            commented.add(table.is_some_and(|table| table.has_comments), row.task);
            marked.add(is_marked, row.task);
        }
        self.folder.replace(MERGED_FILE, writer.into_inner().map_err(|error| error.into_error())?)?;
        output::warn(rowless.describe().map(|tasks| format!("{name} is missing or has no rows for {tasks}")));
        output::warn(commented.describe().map(|tasks| format!("lines that start with # were skipped for {tasks}")));
        output::warn(marked.describe().map(|tasks| {
            format!(
                "a ' was put before cells that a spreadsheet would run as formulas for {tasks}; --exact leaves it out"
            )
        }));
        Ok(report)
    }
}

/// Counts tasks, and remembers the first as an example.
#[derive(Default)]
struct Tally {
    count: u64,
    first: Option<u64>,
}

impl Tally {
    fn add(&mut self, applies: bool, task: u64) {
        if applies {
            self.count += 1;
            self.first.get_or_insert(task);
        }
    }

    fn describe(&self) -> Option<String> {
        let first = self.first?;
        Some(if self.count == 1 { format!("task {first}") } else { format!("{} tasks, such as {first}", self.count) })
    }
}
