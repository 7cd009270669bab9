//! Many rows passed to one statement, which knows them as the table `given`.

use super::{ToValue, Value};
use crate::{Error, Result};
use sqlx::Arguments;
use sqlx::postgres::PgArguments;
use sqlx::sqlite::SqliteArguments;

/// SQLite is given a list of `VALUES`, padded to one of these lengths so that its statements can be reused.
const SQLITE_LENGTHS: [usize; 10] = [1, 4, 8, 16, 32, 48, 64, 96, 128, 192];

pub(crate) struct Set<'a, T> {
    items: &'a [T],
    columns: Vec<(&'static str, Vec<Value>)>,
}

impl<'a, T> Set<'a, T> {
    pub(crate) fn of(items: &'a [T]) -> Self {
        Set { items, columns: Vec::new() }
    }

    /// The first column must never be null: that is how padding is told from rows.
    pub(crate) fn column<V: ToValue>(mut self, name: &'static str, value: impl Fn(&'a T) -> V) -> Self {
        self.columns.push((name, self.items.iter().map(|item| value(item).to_value()).collect()));
        self
    }

    pub(super) fn into_columns(self) -> Columns {
        Columns { rows: self.items.len(), columns: self.columns }
    }
}

pub(super) struct Columns {
    pub(super) rows: usize,
    columns: Vec<(&'static str, Vec<Value>)>,
}

impl Columns {
    pub(super) fn names(&self) -> Vec<&'static str> {
        self.columns.iter().map(|(name, _)| *name).collect()
    }

    /// One array a column, zipped by `unnest`. A subquery hides each one's length from the planner, which for a
    /// single row would as soon read the whole of an index that it believes to be empty.
    pub(super) fn for_postgres(self, statement: &str) -> Result<(String, PgArguments)> {
        // Unlike a join, this is always a search of the index, whatever the statistics say.
        let statement = statement.replace(" IN (SELECT id FROM given)", " = ANY (ARRAY(SELECT id FROM given))");
        let names = self.names().join(", ");
        let arrays: Vec<_> = (1..=self.columns.len()).map(|number| format!("(SELECT ${number})")).collect();
        let mut arguments = PgArguments::default();
        for (_, values) in self.columns {
            macro_rules! array {
                ($variant:ident) => {{
                    let inner = |value| if let Value::$variant(inner) = value { inner } else { None };
                    arguments.add(values.into_iter().map(inner).collect::<Vec<_>>())
                }};
            }
            match values.first() {
                Some(Value::Integer(_)) | None => array!(Integer),
                Some(Value::Real(_)) => array!(Real),
                Some(Value::Text(_)) => array!(Text),
                Some(Value::Flag(_)) => array!(Flag),
            }
            .map_err(|error| Error::Statement(error.to_string()))?;
        }
        Ok((format!("WITH given ({names}) AS (SELECT * FROM unnest({})) {statement}", arrays.join(", ")), arguments))
    }

    /// One statement for each piece of the set.
    pub(super) fn for_sqlite(self, statement: &str) -> Result<Vec<(String, SqliteArguments)>> {
        let names = self.names().join(", ");
        let row = format!("({})", vec!["?"; self.columns.len()].join(","));
        let mut columns: Vec<_> = self.columns.into_iter().map(|(_, values)| values.into_iter()).collect();
        let (mut left, mut pieces) = (self.rows, Vec::new());
        while left > 0 {
            let longest = SQLITE_LENGTHS[SQLITE_LENGTHS.len() - 1];
            let length = SQLITE_LENGTHS.into_iter().find(|&length| length >= left).unwrap_or(longest);
            let mut arguments = SqliteArguments::default();
            arguments.reserve(length * columns.len(), 0);
            for _ in 0..length {
                for column in &mut columns {
                    bind(&mut arguments, column.next().unwrap_or(Value::Integer(None)))?;
                }
            }
            let rows = vec![row.as_str(); length].join(",");
            let given = format!("SELECT * FROM (VALUES {rows}) WHERE column1 IS NOT NULL");
            pieces.push((format!("WITH given ({names}) AS ({given}) {statement}"), arguments));
            left = left.saturating_sub(length);
        }
        Ok(pieces)
    }
}

pub(super) fn bind<A>(arguments: &mut A, value: Value) -> Result<()>
where
    A: Arguments,
    Option<i64>: for<'q> sqlx::Encode<'q, A::Database> + sqlx::Type<A::Database>,
    Option<f64>: for<'q> sqlx::Encode<'q, A::Database> + sqlx::Type<A::Database>,
    Option<String>: for<'q> sqlx::Encode<'q, A::Database> + sqlx::Type<A::Database>,
    Option<bool>: for<'q> sqlx::Encode<'q, A::Database> + sqlx::Type<A::Database>,
{
    match value {
        Value::Integer(value) => arguments.add(value),
        Value::Real(value) => arguments.add(value),
        Value::Text(value) => arguments.add(value),
        Value::Flag(value) => arguments.add(value),
    }
    .map_err(|error| Error::Statement(error.to_string()))
}
