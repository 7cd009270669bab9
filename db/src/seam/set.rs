//! Many rows passed to one statement, which knows them as the table `given`.

use super::{ToValue, Value};

pub(crate) struct Set<'a, T> {
    items: &'a [T],
    columns: Vec<(&'static str, Vec<Value>)>,
}

impl<'a, T> Set<'a, T> {
    pub(crate) fn of(items: &'a [T]) -> Self {
        Set { items, columns: Vec::new() }
    }

    /// For columns that are known only at run time. Each has a value for every item.
    pub(crate) fn of_columns(items: &'a [T], columns: Vec<(&'static str, Vec<Value>)>) -> Self {
        Set { items, columns }
    }

    /// The first column must never be null: that is how padding is told from rows.
    pub(crate) fn column<V: ToValue>(mut self, name: &'static str, value: impl Fn(&'a T) -> V) -> Self {
        self.columns.push((name, self.items.iter().map(|item| value(item).to_value()).collect()));
        self
    }

    pub(super) fn into_columns(self) -> Columns {
        let (names, values) = self.columns.into_iter().unzip();
        Columns { rows: self.items.len(), names, values }
    }
}

impl<'a, T: Copy + ToValue> Set<'a, T> {
    /// With the one column `id`.
    pub(crate) fn of_ids(ids: &'a [T]) -> Self {
        Set::of(ids).column("id", |id| *id)
    }
}

pub(super) struct Columns {
    pub(super) rows: usize,
    pub(super) names: Vec<&'static str>,
    pub(super) values: Vec<Vec<Value>>,
}

impl Columns {
    /// All `None` past the last row.
    pub(super) fn row(&self, row: usize) -> impl Iterator<Item = Option<&Value>> {
        self.values.iter().map(move |column| column.get(row))
    }
}
