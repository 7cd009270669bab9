//! The PostgreSQL driver.

mod lease;
mod pools;

pub(super) use pools::Pools;

use super::input::StatementInput;
use super::row::{ColumnKey, collect_into};
use super::row_set::Columns;
use super::{Row, Value, plans};
use crate::{Error, Result};
use lease::Lease;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{Arguments, AssertSqlSafe, Column, Row as _};
use std::sync::Arc;

/// An arbitrary advisory lock key, which makes servers that start together take turns to migrate.
const SCHEMA_LOCK: i64 = 0x6d75_7374_6572;

pub(super) struct PostgresConnection(Lease);

impl PostgresConnection {
    pub(super) async fn commit(self) -> Result<()> {
        self.0.commit().await
    }

    pub(super) async fn change_schema(&mut self, script: &str) -> Result<()> {
        let script = script.replace("{id}", "BIGINT PRIMARY KEY").replace("{clustered}", "");
        // Turn the timeouts off, because a restore copies files before it commits.
        let no_timeouts = "SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0";
        let script = format!("{no_timeouts}; SELECT pg_advisory_xact_lock({SCHEMA_LOCK}); {script}");
        self.0.execute(script).await
    }

    pub(super) async fn check_writable(&mut self) -> Result<()> {
        let ask = "SELECT 1 WHERE current_setting('transaction_read_only') = 'on'";
        let reason =
            "PostgreSQL is read-only; connect to the primary server, and turn default_transaction_read_only off";
        self.fetch(ask.into(), PgArguments::default(), |_| Err(Error::Unavailable(reason.into()))).await
    }

    pub(super) async fn update(&mut self, table: &str, set: Columns) -> Result<()> {
        let (keys, others) = set.names.split_at(set.keys);
        let conditions: Vec<_> = keys.iter().map(|name| format!("{table}.{name} = given.{name}")).collect();
        let assignments: Vec<_> = others.iter().map(|name| format!("{name} = given.{name}")).collect();
        let sql =
            format!("UPDATE {table} SET {} FROM given WHERE {}", assignments.join(", "), conditions.join(" AND "));
        self.run(&sql, StatementInput::Set(set), plans::should_explain(&sql), |_| Ok(())).await
    }

    pub(super) async fn run<E: From<Error>>(
        &mut self,
        statement: &str,
        input: StatementInput,
        explain: bool,
        mut callback: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (sql, arguments) = match input {
            StatementInput::Set(set) => with_arrays(statement, set)?,
            StatementInput::Parameters(values) => (statement.into(), parameters(values)?),
        };
        if explain {
            let mut steps = Vec::new();
            self.fetch(format!("EXPLAIN (COSTS OFF) {sql}"), arguments.clone(), collect_into(&mut steps)).await?;
            plans::log(statement, &steps, "QUERY PLAN")?;
        }
        self.fetch(sql, arguments, &mut callback).await
    }

    async fn fetch<E: From<Error>>(
        &mut self,
        sql: String,
        arguments: PgArguments,
        mut callback: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut columns = None;
        let convert = |row: PgRow| {
            let columns: &Arc<_> = columns
                .get_or_insert_with(|| row.columns().iter().map(|column| ColumnKey::of(column.name())).collect());
            callback(Row::new(columns.clone(), values_of(&row).map_err(Error::from)?))
        };
        self.0.fetch(sqlx::query_with(AssertSqlSafe(sql), arguments), convert).await
    }
}

fn values_of(row: &PgRow) -> sqlx::Result<Vec<Value>> {
    const BOOL: u32 = 16;
    const BYTEA: u32 = 17;
    const INT8: u32 = 20;
    const INT4: u32 = 23;
    const FLOAT8: u32 = 701;
    let mut values = Vec::with_capacity(row.len());
    for (index, column) in row.columns().iter().enumerate() {
        values.push(match column.type_info().oid().map(|oid| oid.0) {
            Some(BOOL) => Value::Flag(row.try_get_unchecked(index)?),
            Some(BYTEA) => Value::Bytes(row.try_get_unchecked(index)?),
            Some(INT8 | INT4) => Value::Integer(row.try_get_unchecked(index)?),
            Some(FLOAT8) => Value::Real(row.try_get_unchecked(index)?),
            _ => Value::Text(row.try_get(index)?),
        });
    }
    Ok(values)
}

fn parameters(values: Vec<Value>) -> Result<PgArguments> {
    let mut arguments = PgArguments::default();
    for value in values {
        match value {
            Value::Integer(value) => arguments.add(value),
            Value::Real(value) => arguments.add(value),
            Value::Text(value) => arguments.add(value),
            Value::Flag(value) => arguments.add(value),
            Value::Bytes(value) => arguments.add(value),
        }
        .map_err(|error| Error::Statement(error.to_string()))?;
    }
    Ok(arguments)
}

/// Passes a set as one array per column, zipped by `unnest`. A subquery hides each array's length from the planner,
/// which for a single row might otherwise scan a whole index that it believes to be empty.
fn with_arrays(statement: &str, set: Columns) -> Result<(String, PgArguments)> {
    let arrays: Vec<_> = (1..=set.names.len()).map(|number| format!("(SELECT ${number})")).collect();
    let mut arguments = PgArguments::default();
    for values in set.values {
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
            Some(Value::Bytes(_)) => array!(Bytes),
        }
        .map_err(|error| Error::Statement(error.to_string()))?;
    }
    let names = set.names.join(", ");
    let arrays = arrays.join(", ");
    Ok((format!("WITH given ({names}) AS (SELECT * FROM unnest({arrays})) {statement}"), arguments))
}
