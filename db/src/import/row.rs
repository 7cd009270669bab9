//! One row of a BOINC table. Older projects lack the later columns, which read as zero or empty.

use muster_protocol::Time;
use muster_protocol::xml::decode_bytes;
use std::collections::HashMap;
use std::sync::Arc;

pub struct BoincRow {
    pub(super) column_indexes: Arc<HashMap<String, usize>>,
    /// The raw column values. Numbers are also held as text.
    pub(super) values: Vec<Vec<u8>>,
}

impl BoincRow {
    pub fn has(&self, column: &str) -> bool {
        self.column_indexes.contains_key(column)
    }

    pub fn bytes(&self, column: &str) -> &[u8] {
        self.column_indexes.get(column).map_or(&[], |&index| &self.values[index])
    }

    /// Returns the column as text. BOINC stores the bytes that it was sent, so one column may mix UTF-8 and Latin-1.
    pub fn text(&self, column: &str) -> String {
        decode_bytes(self.bytes(column)).into_owned()
    }

    /// Returns the column as a finite number, or zero if it does not hold one.
    pub fn number(&self, column: &str) -> f64 {
        self.parsed(column).filter(|number: &f64| number.is_finite()).unwrap_or(0.0)
    }

    pub fn integer(&self, column: &str) -> i64 {
        self.parsed(column).unwrap_or_else(|| self.number(column) as i64)
    }

    /// Returns the column as a count. A negative value reads as zero.
    pub fn count(&self, column: &str) -> u32 {
        self.integer(column).clamp(0, i32::MAX.into()) as u32
    }

    pub fn size(&self, column: &str) -> u64 {
        self.integer(column).max(0).unsigned_abs()
    }

    pub fn flag(&self, column: &str) -> bool {
        self.integer(column) != 0
    }

    pub fn time(&self, column: &str) -> Time {
        const MAX_UNIX_SECONDS: f64 = 1e11;
        Time((1000.0 * self.number(column).clamp(0.0, MAX_UNIX_SECONDS)).round() as i64)
    }

    pub fn id(&self) -> i64 {
        self.integer("id")
    }

    fn parsed<T: std::str::FromStr>(&self, column: &str) -> Option<T> {
        std::str::from_utf8(self.bytes(column)).ok()?.parse().ok()
    }
}
