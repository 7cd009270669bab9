//! The SQLite driver. Statements run on the caller's thread, because handing a statement to another thread costs more
//! than running most of them.

mod permissions;
mod pools;
mod writer_lock;

pub(super) use pools::Pools;

use super::input::StatementInput;
use super::row::{ColumnKey, collect_into};
use super::row_set::Columns;
use super::{Row, Value, plans};
use crate::{Error, Result};
use pools::Lease;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{CachedStatement, Statement, ToSql, ffi};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use tokio::task::block_in_place;

/// A set is passed as a list of `VALUES`, padded to one of these lengths so that statements can be reused. The
/// lengths are few and short, since a prepared statement takes memory for each of its values.
const PADDED_LENGTHS: [usize; 4] = [1, 4, 16, 32];

pub(super) struct SqliteConnection {
    /// The mutex only lets futures share the connection. A statement holds it without awaiting anything.
    lease: Mutex<Lease>,
    /// Whether the session's statements are too short to be worth `block_in_place`.
    is_quick: bool,
}

type RowCallback<'a, E> = &'a mut dyn FnMut(Row) -> std::result::Result<(), E>;

impl SqliteConnection {
    pub(super) fn commit(self) -> Result<()> {
        if self.lease().is_autocommit() { Ok(()) } else { self.execute("COMMIT") }
    }

    pub(super) fn change_schema(&mut self, script: &str) -> Result<()> {
        self.execute(&fill_placeholders(script))
    }

    fn execute(&self, script: &str) -> Result<()> {
        Ok(block_in_place(|| self.lease().execute_batch(script))?)
    }

    fn lease(&self) -> MutexGuard<'_, Lease> {
        self.lease.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.is_quick { work() } else { block_in_place(work) }
    }

    pub(super) fn run<E: From<Error>>(
        &self,
        statement: &str,
        input: StatementInput,
        explain: bool,
        callback: RowCallback<'_, E>,
    ) -> std::result::Result<(), E> {
        let lease = self.lease();
        self.blocking(|| match input {
            StatementInput::Set(set) => run_in_pieces(&lease, statement, &set, explain, callback),
            StatementInput::Parameters(values) => {
                let mut prepared = prepare(&lease, statement, explain.then_some(statement))?;
                bind_by_name(&mut prepared, &values)?;
                fetch(&mut prepared, callback)
            }
        })
    }

    /// Updates row by row, because SQLite's update from a join first copies all its rows to a temporary table.
    pub(super) fn update(&self, table: &str, set: &Columns) -> Result<()> {
        let equations: Vec<_> = set.names.iter().zip(1..).map(|(name, number)| format!("{name} = ?{number}")).collect();
        let conditions = equations[..set.keys].join(" AND ");
        let assignments = equations[set.keys..].join(", ");
        let sql = format!("UPDATE OR FAIL {table} SET {assignments} WHERE {conditions}");
        let lease = self.lease();
        self.blocking(|| {
            let mut update = prepare(&lease, &sql, plans::should_explain(&sql).then_some(&sql))?;
            (0..set.rows).try_for_each(|row| {
                bind_in_order(&mut update, set.row(row))?;
                fetch(&mut update, &mut |_| Ok(()))
            })
        })
    }
}

fn run_in_pieces<E: From<Error>>(
    lease: &Lease,
    statement: &str,
    set: &Columns,
    explain: bool,
    callback: RowCallback<'_, E>,
) -> std::result::Result<(), E> {
    let longest = PADDED_LENGTHS[PADDED_LENGTHS.len() - 1];
    let mut first = 0;
    while first < set.rows {
        let length = PADDED_LENGTHS.into_iter().find(|&length| length >= set.rows - first).unwrap_or(longest);
        let sql = with_values(statement, &set.names, length);
        let mut prepared = prepare(lease, &sql, (explain && first == 0).then_some(statement))?;
        // A cached statement comes with its parameters cleared, so the padding rows of its first piece are null. Any
        // further pieces are full.
        for _ in 0..((set.rows - first) / length).max(1) {
            bind_in_order(&mut prepared, (first..set.rows.min(first + length)).flat_map(|row| set.row(row)))?;
            fetch(&mut prepared, callback)?;
            first += length;
        }
    }
    Ok(())
}

fn prepare<'a>(lease: &'a Lease, sql: &str, explain_as: Option<&str>) -> Result<CachedStatement<'a>> {
    if let Some(statement) = explain_as {
        let mut explain = lease.prepare(&format!("EXPLAIN QUERY PLAN {sql}"))?;
        let mut steps = Vec::new();
        fetch(&mut explain, &mut collect_into(&mut steps))?;
        plans::log(statement, &steps, "detail")?;
    }
    Ok(lease.prepare_cached(sql)?)
}

/// Turns off SQLite's memory statistics, which take a global lock on every allocation. SQLite accepts this only before
/// its first connection is opened.
#[expect(unsafe_code, reason = "rusqlite has no safe form of this setting")]
fn configure_library() {
    static CONFIGURED: Once = Once::new();
    // SAFETY: the option takes one integer, and every connection is opened after this call has returned.
    CONFIGURED.call_once(|| _ = unsafe { ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0) });
}

/// Returns an in-memory database in which the schema scripts have been run.
pub(crate) fn scratch_database<'a>(scripts: impl Iterator<Item = &'a str>) -> Result<rusqlite::Connection> {
    configure_library();
    let database = rusqlite::Connection::open_in_memory()?;
    for script in scripts {
        database.execute_batch(&fill_placeholders(script))?;
    }
    Ok(database)
}

fn fill_placeholders(script: &str) -> String {
    script.replace("{id}", "INTEGER PRIMARY KEY").replace("{clustered}", "WITHOUT ROWID")
}

/// Defines the table `given` before a statement, as `rows` rows of parameters.
fn with_values(statement: &str, names: &[&str], rows: usize) -> String {
    let row = ["(", &"?,".repeat(names.len() - 1), "?),"].concat();
    let values = row.repeat(rows);
    let names = names.join(", ");
    let values = values.trim_end_matches(',');
    ["WITH given (", &names, ") AS (SELECT * FROM (VALUES ", values, ") WHERE column1 IS NOT NULL) ", statement]
        .concat()
}

fn bind_in_order<'a>(statement: &mut Statement<'_>, values: impl Iterator<Item = &'a Value>) -> Result<()> {
    Ok((1_usize..).zip(values).try_for_each(|(index, value)| statement.raw_bind_parameter(index, value))?)
}

/// Binds `$1`, `$2` and so on. SQLite takes these for names, and indexes them in order of first appearance.
fn bind_by_name(statement: &mut Statement<'_>, values: &[Value]) -> Result<()> {
    for index in 1..=statement.parameter_count() {
        let number = statement.parameter_name(index).and_then(|name| name[1..].parse::<usize>().ok());
        if let Some(value) = number.and_then(|number| values.get(number - 1)) {
            statement.raw_bind_parameter(index, value)?;
        }
    }
    Ok(())
}

fn fetch<E: From<Error>>(statement: &mut Statement<'_>, callback: RowCallback<'_, E>) -> std::result::Result<(), E> {
    let mut rows = statement.raw_query();
    let mut columns = None;
    while let Some(row) = rows.next().map_err(Error::from)? {
        let columns: &Arc<[_]> =
            columns.get_or_insert_with(|| row.as_ref().column_names().map(ColumnKey::of).collect());
        let values = (0..columns.len()).map(|index| value_of(row.get_ref_unwrap(index))).collect();
        callback(Row::new(columns.clone(), values))?;
    }
    Ok(())
}

fn value_of(stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Null => Value::Integer(None),
        ValueRef::Integer(number) => Value::Integer(Some(number)),
        ValueRef::Real(number) => Value::Real(Some(number)),
        ValueRef::Blob(bytes) => Value::Bytes(Some(bytes.into())),
        ValueRef::Text(bytes) => Value::Text(Some(match str::from_utf8(bytes) {
            Ok(text) => text.into(),
            Err(_) => String::from_utf8_lossy(bytes).into(),
        })),
    }
}

impl ToSql for Value {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Value::Integer(value) => value.to_sql(parameter),
            Value::Real(value) => value.to_sql(parameter),
            Value::Text(value) => value.to_sql(parameter),
            Value::Flag(value) => value.to_sql(parameter),
            Value::Bytes(value) => value.to_sql(parameter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::params;

    fn first_row(statement: &mut Statement<'_>) -> Row {
        let mut rows = Vec::new();
        fetch(statement, &mut collect_into(&mut rows)).unwrap();
        rows.remove(0)
    }

    #[test]
    fn parameters_may_come_in_any_order_be_repeated_or_be_unused() {
        let database = scratch_database([].into_iter()).unwrap();
        let mut statement = database.prepare("SELECT $3 || $1 || $3 AS text").unwrap();
        bind_by_name(&mut statement, &["a", "b", "c"].map(|text| Value::Text(Some(text.into())))).unwrap();
        assert_eq!(first_row(&mut statement).get::<String>("text").unwrap(), "cac");
    }

    #[test]
    fn padding_keeps_no_values_of_an_earlier_call() {
        let database = scratch_database([].into_iter()).unwrap();
        let sql = with_values("SELECT sum(a * b) AS total FROM given", &["a", "b"], 4);
        for (values, total) in [(params![1, 2, 3, 4], 14), (params![5, 6], 30)] {
            let mut statement = database.prepare_cached(&sql).unwrap();
            bind_in_order(&mut statement, values.iter()).unwrap();
            assert_eq!(first_row(&mut statement).get::<i64>("total").unwrap(), total);
        }
    }
}
