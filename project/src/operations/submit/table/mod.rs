//! A table whose rows make tasks, as a request holds it.

mod cells;
mod checks;
mod header;
mod reading;
mod separator;
mod suspicious_rows;

pub use cells::Commas;
pub use reading::{MAX_TABLE_BYTES, read_table};
pub use separator::{check_quotes, declared_separator, detect_separator};

use super::text_list::{AppendTo, TextList};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::fmt;
use utoipa::ToSchema;

const MAX_ROWS: usize = 1_000_000;
const UNEVEN_ROWS: &str = "each row of the table needs one cell for each column";

/// One task for each row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Table)]
pub struct TaskTable {
    pub columns: Vec<String>,
    #[schema(value_type = Vec<Vec<String>>)]
    rows: Rows,
}

/// Rows that all have the same number of cells.
#[derive(Clone, Debug, Default, PartialEq)]
struct Rows {
    cells: TextList,
    count: usize,
    width: usize,
}

impl TaskTable {
    pub fn row_count(&self) -> usize {
        self.rows.count
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = &str> {
        self.rows.row(row)
    }

    fn column(&self, column: usize) -> impl Iterator<Item = &str> {
        (0..self.rows.count).map(move |row| self.rows.cells.get(row * self.rows.width + column))
    }
}

impl Rows {
    fn row(&self, row: usize) -> impl Iterator<Item = &str> {
        self.cells.iter_from(row * self.width).take(self.width)
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.count).map(|row| Vec::from_iter(self.row(row))))
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Rows, D::Error> {
        deserializer.deserialize_seq(RowsVisitor)
    }
}

struct RowsVisitor;

impl<'de> de::Visitor<'de> for RowsVisitor {
    type Value = Rows;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list of at most {MAX_ROWS} items; send the rest in another request")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut given: A) -> Result<Rows, A::Error> {
        let mut rows = Rows::default();
        while given.next_element_seed(AppendTo(&mut rows.cells))?.is_some() {
            rows.count += 1;
            if rows.count == 1 {
                rows.width = rows.cells.len();
            }
            if rows.count > MAX_ROWS {
                return Err(de::Error::invalid_length(rows.count, &self));
            }
            if rows.cells.len() != rows.count * rows.width {
                return Err(de::Error::custom(UNEVEN_ROWS));
            }
        }
        Ok(rows)
    }
}
