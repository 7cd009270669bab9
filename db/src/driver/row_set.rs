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
        RowSet { items, columns: Columns { rows: items.len(), names, values } }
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

    pub(crate) fn into_columns(self) -> Columns {
        self.columns
    }
}

impl<'a, T: Copy + ToValue> RowSet<'a, T> {
    /// Builds a set with the single column `id`.
    pub(crate) fn of_ids(ids: &'a [T]) -> Self {
        RowSet::of(ids).column("id", |id| *id)
    }
}

pub(crate) struct Columns {
    pub(crate) rows: usize,
    pub(crate) names: Vec<&'static str>,
    pub(super) values: Vec<Vec<Value>>,
}

impl Columns {
    pub(super) fn row(&self, row: usize) -> impl Iterator<Item = &Value> {
        self.values.iter().map(move |column| &column[row])
    }
}
