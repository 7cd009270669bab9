//! Gathers the columns of all outputs, and finds where each output's cells belong among them.

use muster_config::Diagnostic;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// Outputs whose headers all differ would otherwise make a table as wide as it is long.
const MAX_COLUMNS: usize = 10_000;

/// A column's name, and how many earlier columns of the same output have that name. Without a header, it is empty.
type ColumnKey = (String, usize);

pub(super) struct OutputColumns {
    has_header: bool,
    /// Whether the user has said that there is a header, so that a first row counts as one whatever it holds.
    is_header_certain: bool,
    positions: HashMap<ColumnKey, usize>,
    names: Vec<String>,
    first_output: Option<PathBuf>,
    /// The first output whose header has other names than that of `first_output`.
    differing_output: Option<PathBuf>,
}

impl OutputColumns {
    pub(super) fn new(has_header: bool, is_header_certain: bool) -> OutputColumns {
        let (positions, names) = Default::default();
        OutputColumns { has_header, is_header_certain, positions, names, first_output: None, differing_output: None }
    }

    /// Returns the position of each cell of an output that starts with `first_row`, and adds any new columns.
    pub(super) fn place(&mut self, path: &Path, first_row: &[String]) -> Result<Vec<usize>, Diagnostic> {
        let keys = self.keys(first_row);
        let known = keys.iter().filter(|key| self.positions.contains_key(key)).count();
        if self.names.len() + keys.len() - known > MAX_COLUMNS {
            let problem = format!("the merged table would have over {MAX_COLUMNS} columns");
            return Err(Diagnostic::error(0, problem, "keep each line whole with --separator none"));
        }
        let first = self.first_output.get_or_insert_with(|| path.into()).display();
        if !self.names.is_empty() && (known < keys.len() || known < self.names.len()) {
            if !self.has_header {
                let problem =
                    format!("the number of cells is {} here, but {} in {first}", keys.len(), self.names.len());
                return Err(Diagnostic::error(0, problem, "keep each line whole with --separator none"));
            }
            if known == 0 && !self.is_header_certain {
                let problem = format!("its first line has none of the names in the header of {first}");
                return Err(Diagnostic::error(0, problem, "if it is a header too, add --header yes"));
            }
            self.differing_output.get_or_insert_with(|| path.into());
        }
        let position = |key: ColumnKey| {
            *self.positions.entry(key).or_insert_with_key(|(name, _)| {
                self.names.push(name.clone());
                self.names.len() - 1
            })
        };
        Ok(keys.into_iter().map(position).collect())
    }

    fn keys(&self, first_row: &[String]) -> Vec<ColumnKey> {
        let mut counts = HashMap::<&str, usize>::new();
        let mut keys = Vec::new();
        for cell in first_row {
            let name = if self.has_header { cell.as_str() } else { "" };
            let count = counts.entry(name).or_default();
            keys.push((name.to_owned(), *count));
            *count += 1;
        }
        keys
    }

    /// Returns the columns' names. One that has none is named `stem`, with its position unless it is the only column.
    pub(super) fn names(&self, stem: &str) -> Vec<String> {
        let named = |(position, name): (usize, &String)| match name.as_str() {
            "" if self.names.len() == 1 => stem.into(),
            "" => format!("{stem}_{position}"),
            _ => name.clone(),
        };
        (1..).zip(&self.names).map(named).collect()
    }

    pub(super) fn difference_warning(&self) -> Option<String> {
        let first = self.first_output.as_ref()?.display();
        let other = self.differing_output.as_ref()?.display();
        Some(format!("the outputs' headers differ, as those of {first} and {other} do, so some merged cells are empty"))
    }
}
