//! Prints rows as a table, or as one JSON object per line.

use crate::output::{Output, credit, print, without_control_chars};
use anyhow::Result;
use muster_protocol::Time;
use serde::Serialize;
use serde_json::Value;

/// One row of a listing. JSON shows all of its fields, and a table those that [`columns!`] names.
pub(crate) trait Row: Serialize {
    /// The path of each column's field, such as `batch.id`. Its last part is the heading.
    const COLUMNS: &'static [&'static str];

    fn cells(&self) -> serde_json::Result<Vec<Value>>;
}

/// Implements [`Row`] with the given fields as the columns: `columns!(BatchRow<'_>: batch.id, space);`.
macro_rules! columns {
    ($row:ty: $($($field:ident).+),+) => {
        impl $crate::listing::Row for $row {
            const COLUMNS: &'static [&'static str] = &[$(stringify!($($field).+)),+];

            fn cells(&self) -> serde_json::Result<Vec<serde_json::Value>> {
                Ok(vec![$(serde_json::to_value(&self.$($field).+)?),+])
            }
        }
    };
}
pub(crate) use columns;

/// Prints rows a page at a time, so that a listing of any length takes little memory.
pub(crate) struct Listing {
    json: bool,
    /// The width of each column so far. It is empty until the headings are printed.
    widths: Vec<usize>,
}

impl Listing {
    pub(crate) fn new(output: Output) -> Listing {
        Listing { json: output.json, widths: Vec::new() }
    }

    pub(crate) fn page<R: Row>(&mut self, rows: impl IntoIterator<Item = R>) -> Result<()> {
        let lines = self.lines(rows)?;
        if lines.is_empty() { Ok(()) } else { print(lines.join("\n")) }
    }

    fn lines<R: Row>(&mut self, rows: impl IntoIterator<Item = R>) -> serde_json::Result<Vec<String>> {
        if self.json {
            return rows.into_iter().map(|row| serde_json::to_string(&row)).collect();
        }
        let mut table: Vec<Vec<String>> = Vec::new();
        if self.widths.is_empty() {
            let heading = |path: &&str| path.rsplit('.').next().unwrap_or(path).trim().to_uppercase();
            table.push(R::COLUMNS.iter().map(heading).collect());
            self.widths = vec![0; R::COLUMNS.len()];
        }
        for row in rows {
            table.push(row.cells()?.iter().map(cell_text).collect());
        }
        for (column, width) in self.widths.iter_mut().enumerate() {
            *width = table.iter().map(|row| row[column].chars().count()).fold(*width, usize::max);
        }
        let padded = |row: &Vec<String>| -> String {
            row.iter().zip(&self.widths).map(|(cell, width)| format!("{cell:width$}  ")).collect()
        };
        Ok(table.iter().map(|row| padded(row).trim_end().to_owned()).collect())
    }
}

/// Formats a time for a table, in one word.
pub(crate) fn date_text(time: Time) -> String {
    muster_project::utc(time, "%Y-%m-%dT%H:%MZ")
}

fn cell_text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
        Value::String(text) => without_control_chars(text),
        Value::Number(number) if number.is_f64() => credit(number.as_f64().unwrap_or_default()),
        Value::Number(number) => number.to_string(),
        Value::Object(pairs) if pairs.is_empty() => "-".into(),
        Value::Object(pairs) => pairs
            .iter()
            .map(|(name, count)| format!("{} {}", cell_text(count), without_control_chars(name)))
            .collect::<Vec<_>>()
            .join(", "),
        Value::Array(items) => items.iter().map(cell_text).collect::<Vec<_>>().join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::OrderedMap;

    #[derive(Serialize)]
    struct Owner {
        name: &'static str,
    }

    #[derive(Serialize)]
    struct Computer {
        id: u32,
        #[serde(flatten)]
        owner: Owner,
        gpus: OrderedMap<&'static str, u32>,
    }
    columns!(Computer: owner.name, gpus);

    fn computer(name: &'static str) -> Computer {
        Computer { id: 7, owner: Owner { name }, gpus: OrderedMap(vec![("nvidia", 2), ("amd", 1)]) }
    }

    #[test]
    fn a_table_has_one_line_of_headings_and_keeps_its_widths() -> Result<()> {
        let mut listing = Listing::new(Output { json: false });
        assert_eq!(listing.lines([computer("emmy n")])?, ["NAME    GPUS", "emmy n  2 nvidia, 1 amd"]);
        assert_eq!(listing.lines([computer("ada")])?, ["ada     2 nvidia, 1 amd"]);
        Ok(())
    }

    #[test]
    fn json_has_every_field_in_order() -> Result<()> {
        let lines = Listing::new(Output { json: true }).lines([computer("ada")])?;
        assert_eq!(lines, [r#"{"id":7,"name":"ada","gpus":{"nvidia":2,"amd":1}}"#]);
        Ok(())
    }
}
