//! The SQLite driver. Statements run on the caller's thread, because handing a statement to another thread costs more
//! than running most of them.

mod permissions;
mod pools;
mod writer_lock;

pub(super) use pools::Pools;

use super::row::collect_into;
use super::row_set::Columns;
use super::statement::{StatementInput, without_locks};
use super::{Row, Value, plans};
use crate::{Error, Result};
use pools::Lease;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Statement, ToSql, ffi};
use std::sync::{Arc, Once};
use tokio::task::block_in_place;

/// A set is passed as a list of `VALUES`, padded to one of these lengths so that statements can be reused.
const PADDED_LENGTHS: [usize; 10] = [1, 4, 8, 16, 32, 48, 64, 96, 128, 192];
const PADDING: &Value = &Value::Integer(None);

pub(super) struct SqliteConnection {
    lease: Lease,
    /// Whether the session's statements are too short to be worth `block_in_place`.
    is_quick: bool,
}

type RowCallback<'a, E> = &'a mut dyn FnMut(Row) -> std::result::Result<(), E>;

impl SqliteConnection {
    pub(super) fn commit(self) -> Result<()> {
        if self.lease.is_autocommit() { Ok(()) } else { self.execute("COMMIT") }
    }

    pub(super) fn change_schema(&mut self, script: &str) -> Result<()> {
        self.execute(&fill_placeholders(script))
    }

    fn execute(&self, script: &str) -> Result<()> {
        Ok(block_in_place(|| self.lease.execute_batch(script))?)
    }

    fn blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.is_quick { work() } else { block_in_place(work) }
    }

    pub(super) fn run<E: From<Error>>(
        &mut self,
        statement: &str,
        input: StatementInput,
        explain: bool,
        callback: RowCallback<'_, E>,
    ) -> std::result::Result<(), E> {
        self.blocking(|| match input {
            StatementInput::Set(set) => self.run_in_pieces(statement, &set, explain, callback),
            StatementInput::Parameters(values) => {
                let sql = without_locks(statement).replace('$', "?");
                fetch(&mut *self.prepare(&sql, explain.then_some(statement))?, values.iter(), callback)
            }
        })
    }

    fn run_in_pieces<E: From<Error>>(
        &self,
        statement: &str,
        set: &Columns,
        explain: bool,
        callback: RowCallback<'_, E>,
    ) -> std::result::Result<(), E> {
        let body = without_statement_journal(without_lock_order(statement));
        let names = set.names.join(", ");
        let row = format!("({})", vec!["?"; set.names.len()].join(","));
        let longest = PADDED_LENGTHS[PADDED_LENGTHS.len() - 1];
        for first in (0..set.rows).step_by(longest) {
            let length = PADDED_LENGTHS.into_iter().find(|&length| length >= set.rows - first).unwrap_or(longest);
            let rows = vec![row.as_str(); length].join(",");
            let sql =
                format!("WITH given ({names}) AS (SELECT * FROM (VALUES {rows}) WHERE column1 IS NOT NULL) {body}");
            let values = (first..first + length).flat_map(|row| set.row(row).map(|value| value.unwrap_or(PADDING)));
            fetch(&mut *self.prepare(&sql, (explain && first == 0).then_some(statement))?, values, callback)?;
        }
        Ok(())
    }

    /// Updates row by row, because SQLite's update from a join first copies all its rows to a temporary table.
    pub(super) fn update(&mut self, table: &str, keys: usize, set: &Columns) -> Result<()> {
        let equations: Vec<_> = set.names.iter().zip(1..).map(|(name, number)| format!("{name} = ?{number}")).collect();
        let conditions = equations[..keys].join(" AND ");
        let assignments = equations[keys..].join(", ");
        let sql = format!("UPDATE OR FAIL {table} SET {assignments} WHERE {conditions}");
        self.blocking(|| {
            let mut update = self.prepare(&sql, plans::should_explain(&sql).then_some(&sql))?;
            (0..set.rows).try_for_each(|row| fetch(&mut update, set.row(row).flatten(), &mut |_| Ok(())))
        })
    }

    fn prepare(&self, sql: &str, explain_as: Option<&str>) -> Result<rusqlite::CachedStatement<'_>> {
        if let Some(statement) = explain_as {
            let mut explain = self.lease.prepare(&format!("EXPLAIN QUERY PLAN {sql}"))?;
            let mut steps = Vec::new();
            fetch(&mut explain, [].iter(), &mut collect_into(&mut steps))?;
            plans::log(statement, &steps, "detail")?;
        }
        Ok(self.lease.prepare_cached(sql)?)
    }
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

fn fetch<'a, E: From<Error>>(
    statement: &mut Statement<'_>,
    values: impl Iterator<Item = &'a Value>,
    callback: RowCallback<'_, E>,
) -> std::result::Result<(), E> {
    for (number, value) in (1..=statement.parameter_count()).zip(values) {
        statement.raw_bind_parameter(number, value).map_err(Error::from)?;
    }
    let mut rows = statement.raw_query();
    let mut names = None;
    while let Some(row) = rows.next().map_err(Error::from)? {
        let names: &Arc<[_]> = names.get_or_insert_with(|| row.as_ref().column_names().map(Box::from).collect());
        callback(Row::new(names.clone(), (0..names.len()).map(|index| value_of(row.get_ref_unwrap(index))).collect()))?;
    }
    Ok(())
}

fn value_of(stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Null => Value::Integer(None),
        ValueRef::Integer(number) => Value::Integer(Some(number)),
        ValueRef::Real(number) => Value::Real(Some(number)),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Text(Some(match str::from_utf8(bytes) {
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
        }
    }
}

/// Strips the locking clause and the `ORDER BY` before it. Such a statement orders a set's rows only to lock them in
/// order, and SQLite's single writer takes no row locks.
fn without_lock_order(statement: &str) -> &str {
    let unlocked = without_locks(statement);
    let parts = unlocked.rsplit_once("ORDER BY").filter(|_| unlocked.len() < statement.len());
    parts.map_or(unlocked, |(before, _)| before)
}

/// Adds `OR FAIL` to an insert or update. Otherwise SQLite would copy each changed page, to be able to undo that
/// statement alone. That is not needed, since a failed statement always ends its transaction, as PostgreSQL demands.
fn without_statement_journal(statement: &str) -> String {
    match statement.split_once(' ') {
        Some((verb @ ("INSERT" | "UPDATE"), rest)) => format!("{verb} OR FAIL {rest}"),
        _ => statement.into(),
    }
}
