//! Manages a PostgreSQL connection while it is in use. A connection that stops responding, as after a failover, is
//! abandoned, but a slow statement is waited for.

use super::pools::CONNECTION_TIMEOUT;
use crate::{Error, Result};
use futures::{FutureExt, TryStreamExt};
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Execute, Executor, Postgres};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

const READ_ONLY_SQLSTATE: &str = "25006";
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(15);
/// Finds any statement of muster's that has been running for most of `RESPONSE_TIMEOUT`. A match on another connection's
/// statement only delays the decision to give up.
const FIND_RUNNING_STATEMENT: &str =
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'muster%'
    AND state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client' AND pid <> pg_backend_pid()
    AND coalesce(query_start < now() - interval '10 seconds', TRUE)";

/// A connection taken from the pool. Dropping it rolls back any transaction.
pub(super) struct Lease {
    connection: Option<PoolConnection<Postgres>>,
    options: Arc<PgConnectOptions>,
    is_in_transaction: bool,
    /// Whether the connection is unusable: part of a response is outstanding and may never come, or the server has
    /// become a standby.
    is_broken: bool,
}

impl Lease {
    pub(super) fn new(connection: PoolConnection<Postgres>, options: Arc<PgConnectOptions>) -> Lease {
        Lease { connection: Some(connection), options, is_in_transaction: false, is_broken: false }
    }

    pub(super) async fn begin(&mut self, statement: &str) -> Result<()> {
        self.is_in_transaction = true;
        self.execute(statement.into()).await
    }

    pub(super) async fn commit(mut self) -> Result<()> {
        if self.is_in_transaction {
            self.execute("COMMIT".into()).await?;
            self.is_in_transaction = false;
        }
        Ok(())
    }

    pub(super) async fn execute(&mut self, script: String) -> Result<()> {
        self.fetch(sqlx::raw_sql(AssertSqlSafe(script)), |_| Ok(())).await
    }

    pub(super) async fn fetch<E: From<Error>>(
        &mut self,
        query: impl Execute<'static, Postgres> + 'static,
        mut callback: impl FnMut(PgRow) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        if self.is_broken {
            return Err(unresponsive_error().into());
        }
        let connection = self.connection.as_mut().ok_or_else(unresponsive_error)?;
        // This stays set if the future is dropped, or `callback` fails, before the response has ended.
        self.is_broken = true;
        let mut rows = connection.fetch(query);
        loop {
            match wait_for_response(&self.options, rows.try_next()).await? {
                Ok(Some(row)) => callback(row)?,
                end => {
                    let code = end.as_ref().err().and_then(|error| error.as_database_error()?.code());
                    self.is_broken = code.is_some_and(|code| code == READ_ONLY_SQLSTATE);
                    return Ok(end.map(drop).map_err(Error::from)?);
                }
            }
        }
    }
}

async fn wait_for_response<T>(options: &PgConnectOptions, answer: impl Future<Output = T>) -> Result<T> {
    let mut answer = pin!(answer);
    // Most rows have already arrived, and need no timer.
    if let Some(answer) = answer.as_mut().now_or_never() {
        return Ok(answer);
    }
    loop {
        if let Ok(answer) = timeout(RESPONSE_TIMEOUT, &mut answer).await {
            return Ok(answer);
        }
        if !Box::pin(may_be_running(options)).await {
            // The statement may have finished just now.
            return timeout(Duration::from_secs(1), answer).await.map_err(|_| unresponsive_error());
        }
    }
}

async fn may_be_running(options: &PgConnectOptions) -> bool {
    let ask = async {
        let mut connection = options.connect().await?;
        let found = connection.fetch_optional(FIND_RUNNING_STATEMENT).await?;
        connection.close().await.map(|()| found.is_some())
    };
    // An error from the database, such as for too many connections, shows that the server is alive.
    matches!(timeout(CONNECTION_TIMEOUT, ask).await, Ok(Ok(true) | Err(sqlx::Error::Database(_))))
}

fn unresponsive_error() -> Error {
    Error::Unavailable("the connection stopped responding".into())
}

impl Drop for Lease {
    // An unusable connection is detached, because the pool would wait for it forever.
    fn drop(&mut self) {
        match self.connection.take() {
            Some(connection) if self.is_broken => drop(connection.detach()),
            Some(mut connection) if self.is_in_transaction => drop(tokio::spawn(async move {
                if !matches!(timeout(CONNECTION_TIMEOUT, connection.execute("ROLLBACK")).await, Ok(Ok(_))) {
                    drop(connection.detach());
                }
            })),
            _ => {}
        }
    }
}
