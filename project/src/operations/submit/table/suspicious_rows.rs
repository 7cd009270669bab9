//! Finds the rows of a table that hold units or totals instead of a job.

use super::TaskTable;
use muster_config::Diagnostic;

/// Counts the cells of a column that are not empty.
#[derive(Clone, Default)]
struct ColumnTally<'a> {
    numbers: usize,
    others: usize,
    first_other: Option<&'a str>,
}

impl<'a> ColumnTally<'a> {
    fn add(&mut self, cell: &'a str) {
        if cell.parse::<f64>().is_ok() {
            self.numbers += 1;
        } else if !cell.is_empty() {
            self.others += 1;
            self.first_other.get_or_insert(cell);
        }
    }
}

/// Returns warnings about rows that may hold units or totals, which would otherwise become jobs unnoticed.
pub(super) fn warnings(table: &TaskTable) -> Vec<Diagnostic> {
    let mut tallies = vec![ColumnTally::default(); table.columns.len()];
    for row in 0..table.row_count() {
        tallies.iter_mut().zip(table.row(row)).for_each(|(tally, cell)| tally.add(cell));
    }
    let mixed_column_warning = |(name, tally): (&String, ColumnTally<'_>)| {
        let other = tally.first_other.filter(|_| tally.numbers > tally.others)?;
        let problem = format!("the column {name:?} holds numbers, but also {other:?}, which the program gets as it is");
        Some(Diagnostic::warning(0, problem, "correct it if it is a mistake"))
    };
    let total = total_label(table).map(|cell| {
        let problem = format!("the last row, {cell:?}, makes a task like any other");
        Diagnostic::warning(0, problem, "remove it if it is a total")
    });
    table.columns.iter().zip(tallies).filter_map(mixed_column_warning).chain(total).collect()
}

/// Returns a cell of the last row that says "total" or similar, if there is one.
pub(super) fn total_label(table: &TaskTable) -> Option<&str> {
    let is_total = |cell: &&str| {
        ["total", "totals", "grand total", "sum", "summe"].contains(&cell.to_lowercase().trim_end_matches(':'))
    };
    table.row(table.row_count().checked_sub(1)?).find(is_total)
}

/// Whether a number in the last row is the sum of its column, allowing for the rounding of a spreadsheet.
pub(super) fn last_row_adds_up(table: &TaskTable) -> bool {
    let above = table.row_count().saturating_sub(1);
    above > 1
        && table.row(above).enumerate().any(|(column, cell)| {
            let sum: f64 = table.column(column).take(above).filter_map(|cell| cell.parse::<f64>().ok()).sum();
            cell.parse::<f64>().is_ok_and(|total| total != 0.0 && (total - sum).abs() <= total.abs() * 1e-3)
        })
}

/// Detects a first row that holds units or more column names: it has no number, and has text above a column of numbers.
/// Returns the cell with that text.
pub(super) fn second_header_cell(table: &TaskTable) -> Option<&str> {
    let first = (table.row_count() > 1).then(|| Vec::from_iter(table.row(0)))?;
    let is_number = |cell: &str| cell.parse::<f64>().is_ok();
    let is_above_numbers = |&(column, cell): &(usize, &str)| {
        let mut below = table.column(column).skip(1).filter(|cell| !cell.is_empty()).peekable();
        !cell.is_empty() && below.peek().is_some() && below.all(is_number)
    };
    let (_, cell) = first.iter().copied().enumerate().find(is_above_numbers)?;
    // With `--commas text`, a number may still have its comma.
    (!first.iter().any(|cell| is_number(&cell.replace(',', "")))).then_some(cell)
}
