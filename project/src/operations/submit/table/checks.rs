//! Checks a table, and the way in which arguments and paths use its columns.

use super::{TaskTable, UNEVEN_ROWS};
use crate::error::{Result, bail, ensure};
use crate::operations::submit::placeholders::ArgumentTemplate;
use muster_protocol::xml::shorten;

impl TaskTable {
    pub(in crate::operations::submit) fn check(&self) -> Result<()> {
        let columns = &self.columns;
        ensure!(self.row_count() > 0, Invalid, "the table has no rows below its column names; add one for each task");
        for (index, column) in columns.iter().enumerate() {
            ensure!(
                !column.is_empty() && !column.contains(['{', '}']),
                Invalid,
                "column {} of the table needs a name without braces",
                index + 1
            );
            ensure!(
                !columns[..index].contains(column),
                Invalid,
                "the table has two columns called {column:?}; rename one"
            );
        }
        ensure!(self.rows.width == columns.len(), Invalid, "{UNEVEN_ROWS}");
        Ok(())
    }

    /// Fails if a column that is in use has an empty cell. `uses` counts the uses of each column.
    pub(in crate::operations::submit) fn check_filled(&self, uses: &[usize], fix: &str) -> Result<()> {
        let gap_in = |row| self.row(row).zip(uses).position(|(cell, &uses)| uses > 0 && cell.trim().is_empty());
        let mut gaps = (0..self.row_count()).filter_map(|row| Some((row, gap_in(row)?)));
        let Some((row, column)) = gaps.next() else { return Ok(()) };
        let others = gaps.count();
        bail!(
            Invalid,
            "{} has no value for {{{}}}{}; {fix}",
            self.describe_row(row),
            self.columns[column],
            if others > 0 { format!(", and {others} more of its rows lack a value") } else { String::new() }
        )
    }

    /// Names a row for a message.
    pub fn describe_row(&self, row: usize) -> String {
        let cells = Vec::from_iter(self.row(row)).join(" | ");
        format!("row {} below the table's header ({:?})", row + 1, shorten(&cells, 100))
    }

    /// Returns `path` as each row fills it in, as with `pdb/{name}.pdb`.
    pub fn paths(&self, path: &str) -> Result<impl Iterator<Item = String>> {
        self.check()?;
        let template = ArgumentTemplate::parse(&[path.into()], &self.columns)?;
        ensure!(
            template.has_only_values(),
            Invalid,
            "only the table's columns are filled in within a path; for a task for each file, use `each`"
        );
        self.check_filled(&template.uses(self.columns.len()), "fill it in")?;
        Ok((0..self.row_count()).map(move |row| template.fill(0, &Vec::from_iter(self.row(row))).concat()))
    }
}
