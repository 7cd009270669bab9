//! With `MUSTER_LOG=plans=debug`, logs once how the database runs each statement that writes or polls.

use crate::Result;
use sqlx::postgres::PgArguments;
use sqlx::{AssertSqlSafe, PgConnection, Row, SqliteConnection};
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use tracing::Level;

static EXPLAINED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub(super) fn is_wanted(statement: &str) -> bool {
    tracing::enabled!(target: "plans", Level::DEBUG)
        && EXPLAINED.lock().unwrap_or_else(PoisonError::into_inner).insert(statement.into())
}

pub(super) async fn log_sqlite(connection: &mut SqliteConnection, statement: &str, sql: &str) -> Result<()> {
    let steps = sqlx::query(AssertSqlSafe(format!("EXPLAIN QUERY PLAN {sql}"))).fetch_all(connection).await?;
    log(statement, steps.iter().map(|step| step.try_get("detail")).collect::<sqlx::Result<_>>()?);
    Ok(())
}

pub(super) async fn log_postgres(
    connection: &mut PgConnection,
    statement: &str,
    sql: &str,
    arguments: PgArguments,
) -> Result<()> {
    let explain = AssertSqlSafe(format!("EXPLAIN (COSTS OFF) {sql}"));
    let steps = sqlx::query_with(explain, arguments).fetch_all(connection).await?;
    log(statement, steps.iter().map(|step| step.try_get(0)).collect::<sqlx::Result<_>>()?);
    Ok(())
}

fn log(statement: &str, steps: Vec<&str>) {
    let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    tracing::debug!(target: "plans", "{} => {}", one_line(statement), one_line(&steps.join(" | ")));
}
