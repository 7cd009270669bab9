//! The index of a batch: a table with a row for each task, which says what the task was given and how it ran.

use crate::task_run::TaskRun;
use muster_protocol::text::shell_word;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

/// The columns before the tasks' own. One of those with such a name is headed `table.NAME`.
const LEADING_COLUMNS: [&str; 4] = ["task", "state", "input", "arguments"];
/// The columns after the tasks' own. These give way to a task's column of the same name, and become `muster.NAME`.
const RUN_COLUMNS: [&str; 6] = ["version", "platform", "host", "run_seconds", "cpu_seconds", "peak_memory"];

/// One task of the index. Its JSON is a line of `index.jsonl`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IndexRow {
    pub task: u64,
    pub state: String,
    pub input: Option<String>,
    pub arguments: Vec<String>,
    pub cells: BTreeMap<String, String>,
    #[serde(flatten)]
    pub run: TaskRun,
}

/// Lays out the rows of `index.csv`.
pub struct IndexTable {
    columns: Vec<String>,
}

impl IndexTable {
    /// `columns` are the names of the tasks' own cells.
    pub fn new(columns: &[String]) -> IndexTable {
        IndexTable { columns: columns.into() }
    }

    /// Returns how many of the first columns say what a task was given, as opposed to how it ran.
    pub fn given_columns(&self) -> usize {
        LEADING_COLUMNS.len() + self.columns.len()
    }

    pub fn header(&self) -> Vec<String> {
        let mut headings = Headings::default();
        headings.add(LEADING_COLUMNS, "muster");
        headings.add(&self.columns, "table");
        headings.add(RUN_COLUMNS, "muster");
        headings.names
    }

    pub fn cells(&self, row: &IndexRow) -> Vec<String> {
        fn text(value: &Option<impl ToString>) -> String {
            value.as_ref().map(ToString::to_string).unwrap_or_default()
        }
        let TaskRun { version, platform, host, run_seconds, cpu_seconds, peak_memory } = &row.run;
        let arguments = Vec::from_iter(row.arguments.iter().map(|word| shell_word(word))).join(" ");
        let leading = [row.task.to_string(), row.state.clone(), text(&row.input), arguments];
        let own = self.columns.iter().map(|column| text(&row.cells.get(column)));
        let run = [text(version), text(platform), text(host), text(run_seconds), text(cpu_seconds), text(peak_memory)];
        leading.into_iter().chain(own).chain(run).collect()
    }

    /// Returns the first line of a file that is safe to open in a spreadsheet.
    pub fn header_line(&self) -> String {
        csv_line(&self.header(), CellStyle::Spreadsheet)
    }

    /// Returns a task's line of that file.
    pub fn line(&self, row: &IndexRow) -> String {
        csv_line(&self.cells(row), CellStyle::Spreadsheet)
    }
}

/// The distinct headings of a table whose columns come from several sources.
#[derive(Default)]
pub struct Headings {
    pub names: Vec<String>,
}

impl Headings {
    /// Adds columns. A name that is taken becomes `SOURCE.NAME`, without displacing another of the new names.
    pub fn add(&mut self, names: impl IntoIterator<Item = impl ToString>, source: &str) {
        let names = Vec::from_iter(names.into_iter().map(|name| name.to_string()));
        let new: HashSet<_> = names.iter().collect();
        let mut taken: HashSet<_> = self.names.iter().cloned().collect();
        for name in &names {
            let mut heading = name.clone();
            while taken.contains(&heading) || (heading != *name && new.contains(&heading)) {
                heading = format!("{source}.{heading}");
            }
            taken.insert(heading.clone());
            self.names.push(heading);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CellStyle {
    /// Text that a spreadsheet would run as a formula starts with `'`.
    Spreadsheet,
    Exact,
}

/// Returns the cells as one line of CSV, with its line break.
pub fn csv_line(cells: &[impl AsRef<str>], style: CellStyle) -> String {
    let cells = cells.iter().map(|cell| match style {
        CellStyle::Spreadsheet => Cow::Owned(escape_formulas(cell.as_ref()).into_bytes()),
        CellStyle::Exact => Cow::Borrowed(cell.as_ref().as_bytes()),
    });
    let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    writer.write_record(cells).expect("writing to memory cannot fail");
    String::from_utf8_lossy(&writer.into_inner().expect("writing to memory cannot fail")).into_owned()
}

/// Puts `'` before text that a spreadsheet would run as a formula. The parts after semicolons, tabs and line breaks are
/// checked too, because some spreadsheets split cells there.
pub fn escape_formulas(cell: &str) -> String {
    let inert = |piece: &str| {
        let bare = piece.trim_start_matches([' ', '"']).trim_end_matches([';', '\t', '\n', '\r']);
        let is_formula = bare.trim_start().starts_with(['=', '+', '-', '@']) && !is_number(bare);
        if is_formula { format!("'{piece}") } else { piece.into() }
    };
    cell.split_inclusive([';', '\t', '\n', '\r']).map(inert).collect()
}

/// Returns whether the text is a number, even with a decimal comma or with Fortran's `D` before its exponent.
pub fn is_number(text: &str) -> bool {
    text.replace(',', ".").replace(['d', 'D'], "e").parse::<f64>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_column_has_its_own_heading_and_the_tasks_own_keep_theirs_where_they_can() {
        let table = IndexTable::new(&["host", "task", "table.task", "muster.host"].map(String::from));
        assert_eq!(
            table.header_line(),
            "task,state,input,arguments,host,table.table.task,table.task,muster.host,\
             version,platform,muster.muster.host,run_seconds,cpu_seconds,peak_memory\n"
        );
    }

    #[test]
    fn only_the_style_for_spreadsheets_marks_formulas() {
        let cells = ["=1+1", "-1.5", "-1,5", "-1D-3", "--heat", "a;@b"];
        assert_eq!(csv_line(&cells, CellStyle::Spreadsheet), "'=1+1,-1.5,\"-1,5\",-1D-3,'--heat,a;'@b\n");
        assert_eq!(csv_line(&cells, CellStyle::Exact), "=1+1,-1.5,\"-1,5\",-1D-3,--heat,a;@b\n");
    }
}
