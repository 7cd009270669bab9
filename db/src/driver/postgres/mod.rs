//! The PostgreSQL driver.

mod address;
mod backend;
mod lease;
mod pools;
mod settings;
mod tls;
mod values;
mod watchdog;

pub(super) use pools::Pools;

use super::input::StatementInput;
use super::row::{ColumnKey, collect_into};
use super::row_set::Columns;
use super::{Row, plans};
use crate::{Error, Result};
use lease::Lease;
use muster_protocol::md5_hex;
use std::sync::Arc;
use values::Query;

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
        self.0.run_script(script).await
    }

    pub(super) async fn check_writable(&self) -> Result<()> {
        let ask = "SELECT 1 WHERE current_setting('transaction_read_only') = 'on'";
        let reason =
            "PostgreSQL is read-only; connect to the primary server, and turn default_transaction_read_only off";
        let query = Query::new(ask, StatementInput::Parameters(Vec::new()));
        self.fetch(query, |_| Err(Error::Unavailable(reason.into()))).await
    }

    pub(super) async fn update(&self, table: &str, set: Columns) -> Result<()> {
        let (keys, others) = set.names.split_at(set.keys);
        let conditions: Vec<_> = keys.iter().map(|name| format!("{table}.{name} = given.{name}")).collect();
        let assignments: Vec<_> = others.iter().map(|name| format!("{name} = given.{name}")).collect();
        let sql =
            format!("UPDATE {table} SET {} FROM given WHERE {}", assignments.join(", "), conditions.join(" AND "));
        self.write(&sql, set, plans::should_explain(&sql)).await
    }

    pub(super) async fn write(&self, statement: &str, set: Columns, explain: bool) -> Result<()> {
        let rows = set.rows;
        let query = Query::new(statement, StatementInput::Set(set));
        if explain {
            Box::pin(self.explain(statement, query.clone())).await?;
        }
        self.0.write(query, rows).await
    }

    pub(super) async fn run<E: From<Error>>(
        &self,
        statement: &str,
        input: StatementInput,
        explain: bool,
        callback: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let query = Query::new(statement, input);
        if explain {
            Box::pin(self.explain(statement, query.clone())).await?;
        }
        self.fetch(query, callback).await
    }

    /// Logs the plan that serves all values of the parameters. A plain `EXPLAIN` would make one for the values given.
    async fn explain(&self, statement: &str, query: Query) -> Result<()> {
        let (sql, types) = query.key;
        let name = format!("explained_{}", md5_hex(&sql));
        let list = |items: Vec<&str>| if items.is_empty() { String::new() } else { format!("({})", items.join(", ")) };
        let parameters = list(types.iter().map(|sql_type| sql_type.name()).collect());
        let nulls = list(vec!["NULL"; types.len()]);
        let mut steps = Vec::new();
        for command in
            [format!("PREPARE {name}{parameters} AS {sql}"), format!("EXPLAIN (COSTS OFF) EXECUTE {name}{nulls}")]
        {
            self.fetch(Query::new(&command, StatementInput::Parameters(Vec::new())), collect_into(&mut steps)).await?;
        }
        plans::log(statement, &steps, "QUERY PLAN")
    }

    async fn fetch<E: From<Error>>(
        &self,
        query: Query,
        mut callback: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut columns = None;
        let convert = |row: tokio_postgres::Row| {
            let columns: &Arc<_> = columns
                .get_or_insert_with(|| row.columns().iter().map(|column| ColumnKey::of(column.name())).collect());
            let mut values = Vec::with_capacity(row.len());
            for index in 0..row.len() {
                values.push(row.try_get(index).map_err(Error::from)?);
            }
            callback(Row::new(columns.clone(), values))
        };
        self.0.read(query, convert).await
    }
}
