//! Decides from all of a batch's outputs together whether they have a header, which one output often cannot show.

use super::output_table::{OutputTable, Separator};
use anyhow::{Result, bail};
use muster_project::index::is_number;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The ways in which programs write that a number is missing.
const MISSING_VALUES: [&str; 7] = ["", "-", "na", "n/a", "null", "none", "missing"];
const HEADER_FIX: &str = "say whether the outputs start with a header, with --header yes or --header no";

/// What an output's first row seems to be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FirstRow {
    /// Text above rows with numbers.
    Names,
    /// Text above a second row of text, in a column of numbers, as with a title or a row of units.
    Stacked,
    /// Numbers, or the only row and with a number in it.
    Values,
    /// Text and numbers, like the rows below it.
    LabelledValues,
    /// Text and numbers, with text above a number.
    Doubtful,
    /// Text above rows without numbers.
    Words,
    /// Text, with no row below it.
    Lone,
}

impl FirstRow {
    fn of(first: &[String], mut others: impl Iterator<Item = Vec<String>>) -> FirstRow {
        let is_text = |cell: &String| !is_number(cell) && !MISSING_VALUES.contains(&cell.to_lowercase().as_str());
        let has_number = |cells: &[String]| cells.iter().any(|cell| is_number(cell));
        if !first.iter().any(is_text) {
            return FirstRow::Values;
        }
        let heads_number = |top: &[String], below: &[String]| {
            top.iter().zip(below).any(|(top, below)| is_text(top) && is_number(below))
        };
        match (others.next(), has_number(first)) {
            (None, true) => FirstRow::Values,
            (None, false) => FirstRow::Lone,
            (Some(second), true) if heads_number(first, &second) => FirstRow::Doubtful,
            (Some(_), true) => FirstRow::LabelledValues,
            (Some(second), false) if has_number(&second) => FirstRow::Names,
            (Some(second), false) => match others.find(|row| has_number(row)) {
                Some(row) if heads_number(&second, &row) => FirstRow::Stacked,
                Some(_) => FirstRow::Names,
                None => FirstRow::Words,
            },
        }
    }
}

/// The outputs that have one number of columns.
struct Width {
    outputs: u64,
    /// The first of them, and how many outputs came before it.
    example: PathBuf,
    position: u64,
}

#[derive(Default)]
pub(super) struct Survey {
    /// By whether an output is a lone line of text, and its number of columns.
    widths: BTreeMap<(bool, usize), Width>,
    /// The first output with each kind of first row.
    examples: BTreeMap<FirstRow, PathBuf>,
    first_row: Vec<String>,
    outputs: u64,
    first_rows_differ: bool,
    /// Whether some row is anything but two whole numbers around a comma.
    has_plain_row: bool,
}

impl Survey {
    pub(super) fn add(&mut self, path: &Path, table: &OutputTable) {
        let mut rows = table.rows();
        let Some(first) = rows.next() else { return };
        let kind = FirstRow::of(&first, rows);
        self.examples.entry(kind).or_insert_with(|| path.into());
        let new_width = || Width { outputs: 0, example: path.into(), position: self.outputs };
        self.widths.entry((kind == FirstRow::Lone, first.len())).or_insert_with(new_width).outputs += 1;
        self.has_plain_row =
            self.has_plain_row || table.separator != Separator::Comma || !table.rows().all(|row| may_be_decimal(&row));
        self.first_rows_differ |= self.outputs > 0 && first != self.first_row;
        self.first_row = first;
        self.outputs += 1;
    }

    /// Returns the first output of the most common width. A lone line of text, which may be an error message, is the
    /// last choice.
    pub(super) fn typical_output(&self) -> Option<&Path> {
        let best =
            self.widths.iter().max_by_key(|((is_lone, _), width)| (!is_lone, width.outputs, Reverse(width.position)));
        best.map(|(_, width)| width.example.as_path())
    }

    /// Fails if every row, such as `1,5`, could as well be one number with a decimal comma.
    pub(super) fn check_commas(&self) -> Result<()> {
        match self.examples.values().next() {
            Some(path) if !self.has_plain_row => bail!(
                "the lines of {} and the other outputs, such as {}, could be two numbers or one with a decimal comma; \
                 add --separator comma or --separator none",
                path.display(),
                self.first_row.join(",")
            ),
            _ => Ok(()),
        }
    }

    pub(super) fn has_header(&self) -> Result<bool> {
        let example = |kind| self.examples.get(&kind).map(|path| path.display());
        if let Some(path) = example(FirstRow::Stacked) {
            bail!("{path} has two lines of text above its numbers; to take the first as the header, add --header yes");
        }
        let values = example(FirstRow::Values).or(example(FirstRow::LabelledValues));
        let is_repeated = self.outputs > 1 && !self.first_rows_differ;
        let unclear = match (example(FirstRow::Names), &values) {
            (Some(names), Some(values)) => bail!("{names} starts with names, but {values} with values; {HEADER_FIX}"),
            (Some(_), None) => return Ok(true),
            (None, Some(_)) => example(FirstRow::LabelledValues).filter(|_| is_repeated),
            (None, None) if example(FirstRow::Words).is_some() && is_repeated && self.first_row.len() > 1 => {
                return Ok(true);
            }
            (None, None) => example(FirstRow::Words),
        };
        match example(FirstRow::Doubtful).or(unclear) {
            Some(path) => bail!("the first line of {path} could be names or values; {HEADER_FIX}"),
            None => Ok(false),
        }
    }
}

fn may_be_decimal(row: &[String]) -> bool {
    matches!(row, [whole, fraction] if whole.parse::<i64>().is_ok() && is_number(&format!("0.{fraction}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_header(outputs: &[&str]) -> Result<bool, String> {
        let mut survey = Survey::default();
        for (task, output) in outputs.iter().enumerate() {
            survey.add(Path::new(&task.to_string()), &OutputTable::read(output.as_bytes(), None, true).unwrap());
        }
        let verdict = survey.check_commas().and_then(|()| survey.has_header());
        verdict.map_err(|error| error.to_string().split(';').next().unwrap().into())
    }

    #[test]
    fn the_outputs_together_show_whether_there_is_a_header() {
        for outputs in [&["a,b", "a,b\n1,2", ""][..], &[",b\n0,x"], &["a,b\nx,y", "a,b\nz,y"], &["e\nNA\n1"]] {
            assert_eq!(has_header(outputs), Ok(true), "{outputs:?}");
        }
        for outputs in
            [&["yes", "yes"][..], &["0,0\n1,2.5", "0,0\n1,3"], &["NA,1\n2,3"], &["e,1\nf,2", "e,3\nf,2"], &[]]
        {
            assert_eq!(has_header(outputs), Ok(false), "{outputs:?}");
        }
    }

    #[test]
    fn what_is_ambiguous_names_an_output() {
        for outputs in [&["t,280,300\n0,1,2"][..], &["x\ny", "z\ny"], &["name,280\nx,1", "name,280\ny,2"]] {
            assert_eq!(has_header(outputs).unwrap_err(), "the first line of 0 could be names or values");
        }
        assert_eq!(has_header(&["1.5", "e\n2"]).unwrap_err(), "1 starts with names, but 0 with values");
        assert_eq!(has_header(&["Run,\nt,e\n1,2"]).unwrap_err(), "0 has two lines of text above its numbers");
        assert!(has_header(&["-1,5", "2,25"]).unwrap_err().contains("such as 2,25, could be two numbers"));
    }
}
