//! Passes many rows to one statement, which reads them as the table `given`.

use super::{ToValue, Value};

pub(crate) struct RowSet<'a, T> {
    items: &'a [T],
    columns: Columns,
}

impl<'a, T> RowSet<'a, T> {
    pub(crate) fn of(items: &'a [T]) -> Self {
        RowSet::of_columns(items, Vec::new())
    }

    /// Builds a set from columns that are known only at run time. Each column must have a value for every item.
    pub(crate) fn of_columns(items: &'a [T], columns: Vec<(&'static str, Vec<Value>)>) -> Self {
        let (names, values) = columns.into_iter().unzip();
        RowSet { items, columns: Columns { rows: items.len(), keys: 0, names, values } }
    }

    /// Adds a column. The first column must never be null, because a null there marks a padding row.
    pub(crate) fn column<V: ToValue>(mut self, name: &'static str, value: impl Fn(&'a T) -> V) -> Self {
        // A statement with an empty set is never run.
        if !self.items.is_empty() {
            self.columns.names.push(name);
            self.columns.values.push(self.items.iter().map(|item| value(item).to_value()).collect());
        }
        self
    }

    /// Adds a column by which an update finds each row. Keys must be added before all other columns.
    pub(crate) fn key<V: ToValue>(mut self, name: &'static str, value: impl Fn(&'a T) -> V) -> Self {
        debug_assert!(self.items.is_empty() || self.columns.keys == self.columns.names.len());
        self.columns.keys += 1;
        self.column(name, value)
    }

    pub(crate) fn into_columns(self) -> Columns {
        self.columns
    }
}

impl<'a, T: Copy + ToValue> RowSet<'a, T> {
    /// Builds a set whose only column is the key `id`.
    pub(crate) fn of_ids(ids: &'a [T]) -> Self {
        RowSet::of(ids).key("id", |id| *id)
    }
}

/// The values of a [`RowSet`], column by column.
pub(crate) struct Columns {
    pub(crate) rows: usize,
    /// How many of the first columns are keys.
    pub(super) keys: usize,
    pub(crate) names: Vec<&'static str>,
    pub(super) values: Vec<Vec<Value>>,
}

impl Columns {
    pub(super) fn row(&self, row: usize) -> impl Iterator<Item = &Value> {
        self.values.iter().map(move |column| &column[row])
    }
}
