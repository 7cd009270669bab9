//! The cells that a child has from its parent task. A parent may have millions of tasks, so a submission is checked
//! against a few samples, and each child's own cells are read only when it is written.

use crate::Project;
use crate::error::{Result, bail, ensure};
use muster_db::EachParent;
use muster_protocol::command_line::ArgumentPassing;
use std::collections::HashMap;
use std::ops::Range;

#[derive(Clone)]
pub(in crate::operations::submit) struct Inheritance {
    /// How many tasks the parent has.
    pub(in crate::operations::submit) tasks: u64,
    pub(in crate::operations::submit) cells: CellSamples,
    /// The name by which the children open the first of their parent's outputs.
    pub(in crate::operations::submit) input_name: Option<String>,
}

/// A parent's columns, with enough of their cells to stand for all.
#[derive(Clone, Default)]
pub(in crate::operations::submit) struct CellSamples {
    columns: Vec<ColumnSample>,
    has_rows: bool,
}

#[derive(Clone, Default)]
struct ColumnSample {
    name: String,
    first: String,
    longest: String,
    /// The cell that the fewest kinds of version can pass to a program.
    hardest: (ArgumentPassing, String),
    has_gap: bool,
}

/// What one parent task gives its children.
#[derive(Clone, Default)]
pub(in crate::operations::submit) struct ParentCells {
    /// One cell for each of [`CellSamples::names`].
    pub(in crate::operations::submit) cells: Vec<String>,
    /// Where the parent's own input came from.
    pub(in crate::operations::submit) source: Option<String>,
}

fn cell_named<'a>(name: &str, columns: &[String], cells: &'a [String]) -> &'a str {
    columns.iter().position(|column| column == name).and_then(|index| cells.get(index)).map_or("", String::as_str)
}

impl CellSamples {
    pub(super) fn add(&mut self, columns: &[String], cells: &[String]) {
        if !self.names().eq(columns) {
            for name in columns {
                if self.names().all(|known| known != name) {
                    self.columns.push(ColumnSample {
                        name: name.clone(),
                        has_gap: self.has_rows,
                        ..Default::default()
                    });
                }
            }
        }
        for column in &mut self.columns {
            let cell = cell_named(&column.name, columns, cells);
            let passing = ArgumentPassing::of(&[cell.to_owned()]);
            if !self.has_rows {
                column.first = cell.into();
            }
            if !self.has_rows || passing > column.hardest.0 || cell.contains('\0') {
                column.hardest = (passing, cell.into());
            }
            if cell.len() > column.longest.len() {
                column.longest = cell.into();
            }
            column.has_gap |= cell.trim().is_empty();
        }
        self.has_rows = true;
    }

    pub(in crate::operations::submit) fn names(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|column| &column.name)
    }

    pub(in crate::operations::submit) fn retain(&mut self, is_kept: impl Fn(&String) -> bool) {
        self.columns.retain(|column| is_kept(&column.name));
    }

    fn row(&self, pick: impl Fn(&ColumnSample) -> &String) -> ParentCells {
        ParentCells { cells: self.columns.iter().map(|column| pick(column).clone()).collect(), source: None }
    }

    pub(in crate::operations::submit) fn first(&self) -> ParentCells {
        self.row(|column| &column.first)
    }

    /// Returns the rows that are hardest to pass on: for their characters, and for their length.
    pub(in crate::operations::submit) fn extremes(&self) -> [ParentCells; 2] {
        [self.row(|column| &column.hardest.1), self.row(|column| &column.longest)]
    }

    /// Fails if a column that is in use has an empty cell. `uses` counts the uses of each column.
    pub(in crate::operations::submit) fn check_filled(&self, uses: &[usize]) -> Result<()> {
        match self.columns.iter().zip(uses).find(|&(column, &uses)| column.has_gap && uses > 0) {
            Some((ColumnSample { name, .. }, _)) => {
                bail!(
                    Invalid,
                    "some parent tasks have no value for {{{name}}}; pass empty cells on with `allow_empty_cells`"
                )
            }
            None => Ok(()),
        }
    }

    /// Reads the cells of the parents of a stage's jobs at these indexes, by their task numbers.
    pub(in crate::operations::submit) async fn read(
        &self,
        project: &Project,
        each: &EachParent,
        indexes: Range<u64>,
    ) -> Result<HashMap<u64, ParentCells>> {
        let tasks = crate::distinct(indexes.filter_map(|index| each.parent_of(index)));
        let mut records = project.database.read().await?.records_of_tasks(each.batch, &tasks).await?;
        // The outputs are kept from the moment that the draft began, so this check is final.
        records.retain(|record| !record.cleared || record.canonical.is_none());
        ensure!(
            records.len() == tasks.len(),
            Conflict,
            "outputs of batch {} were deleted meanwhile; submit that batch again",
            each.batch
        );
        let by_task = records.into_iter().map(|record| {
            let cell = |name: &String| cell_named(name, &record.layout.columns, &record.payload.cells).to_owned();
            let cells = self.names().map(cell).collect();
            (record.task, ParentCells { cells, source: record.payload.source })
        });
        Ok(by_task.collect())
    }
}
