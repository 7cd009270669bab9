//! PostgreSQL's side of the seam.

use super::row::gather;
use super::session::{Input, Use};
use super::set::Columns;
use super::{Row, Value, plans};
use crate::{Error, Result};
use futures::TryStreamExt;
use sqlx::pool::{PoolConnection, PoolOptions};
use sqlx::postgres::{PgArguments, PgConnectOptions, PgRow};
use sqlx::{
    Arguments, AssertSqlSafe, Column, ConnectOptions, Connection, Executor, PgConnection, PgPool, Postgres, Row as _,
    Transaction,
};
use std::sync::Arc;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(5);
/// A connection that was in use this lately is not tested before it is used again.
const TRUSTED_FOR: Duration = Duration::from_millis(100);
/// A writer finds all its rows by key. Left to itself, PostgreSQL plans a scan while a table is small and keeps
/// that plan as the table grows. The two time limits keep a server that has stalled from stopping the others.
const WRITER_SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; \
    SET enable_mergejoin = off; SET enable_bitmapscan = off; SET enable_material = off; SET jit = off; \
    SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '30s'";
/// Any number, by which servers that start together take turns to migrate.
const SCHEMA_LOCK: i64 = 0x6d75_7374_6572;

pub(super) struct Pools {
    writers: PgPool,
    readers: PgPool,
}

pub(super) enum Link {
    Plain(PoolConnection<Postgres>),
    Transaction(Transaction<'static, Postgres>),
}

impl Pools {
    pub(super) async fn connect(url: &url::Url) -> Result<Pools> {
        let options = PgConnectOptions::from_url(url)
            .map_err(|error| Error::Address(format!("the database address is not valid: {error}")))?
            .application_name("muster")
            .statement_cache_capacity(200)
            .disable_statement_logging();
        // A pool would retry in silence and then report a timeout, where this names the cause.
        let first = tokio::time::timeout(2 * PATIENCE, options.connect()).await;
        first.map_err(|_| Error::Unavailable("the connection timed out".into()))??.close().await?;
        let pool = |size| {
            let pool = PoolOptions::<Postgres>::new().max_connections(size).acquire_timeout(PATIENCE);
            pool.test_before_acquire(false).before_acquire(|connection, it| {
                Box::pin(async move { Ok(it.idle_for < TRUSTED_FOR || connection.ping().await.is_ok()) })
            })
        };
        let writers = pool(10)
            .after_connect(|connection, _| Box::pin(async { connection.execute(WRITER_SETTINGS).await.map(drop) }))
            .connect_lazy_with(options.clone());
        Ok(Pools { writers, readers: pool(6).connect_lazy_with(options) })
    }

    pub(super) async fn link(&self, purpose: Use) -> Result<Link> {
        Ok(match purpose {
            Use::Write => Link::Transaction(self.writers.begin().await?),
            Use::Snapshot => {
                Link::Transaction(self.readers.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?)
            }
            Use::Poll => Link::Plain(self.writers.acquire().await?),
            Use::Read => Link::Plain(self.readers.acquire().await?),
        })
    }

    pub(super) async fn close(&self) {
        tokio::join!(self.readers.close(), self.writers.close());
    }
}

impl Link {
    pub(super) async fn commit(self) -> Result<()> {
        match self {
            Link::Transaction(transaction) => Ok(transaction.commit().await?),
            Link::Plain(_) => Ok(()),
        }
    }

    pub(super) async fn change_schema(&mut self, script: &str) -> Result<()> {
        let script = script.replace("{id}", "BIGINT PRIMARY KEY").replace("{clustered}", "");
        let script = format!("SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({SCHEMA_LOCK}); {script}");
        Ok(self.connection().execute(sqlx::raw_sql(AssertSqlSafe(script))).await.map(drop)?)
    }

    pub(super) async fn run<E: From<Error>>(
        &mut self,
        statement: &str,
        input: Input,
        explain: bool,
        mut take: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (sql, arguments) = match input {
            Input::Set(set) => with_arrays(statement, set)?,
            Input::Parameters(values) => (statement.into(), parameters(values)?),
        };
        if explain {
            let mut steps = Vec::new();
            self.fetch(format!("EXPLAIN (COSTS OFF) {sql}"), arguments.clone(), gather(&mut steps)).await?;
            plans::log(statement, &steps, "QUERY PLAN")?;
        }
        self.fetch(sql, arguments, &mut take).await
    }

    async fn fetch<E: From<Error>>(
        &mut self,
        sql: String,
        arguments: PgArguments,
        mut take: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (mut rows, mut names) = (sqlx::query_with(AssertSqlSafe(sql), arguments).fetch(self.connection()), None);
        while let Some(row) = rows.try_next().await.map_err(Error::from)? {
            let names: &Arc<_> = names.get_or_insert_with(|| row.columns().iter().map(|it| it.name().into()).collect());
            take(Row::new(names.clone(), values_of(&row).map_err(Error::from)?))?;
        }
        Ok(())
    }

    fn connection(&mut self) -> &mut PgConnection {
        match self {
            Link::Plain(connection) => connection,
            Link::Transaction(transaction) => transaction,
        }
    }
}

fn values_of(row: &PgRow) -> sqlx::Result<Vec<Value>> {
    const BOOL: u32 = 16;
    const INT8: u32 = 20;
    const INT4: u32 = 23;
    const FLOAT8: u32 = 701;
    let mut values = Vec::with_capacity(row.len());
    for (place, column) in row.columns().iter().enumerate() {
        values.push(match column.type_info().oid().map(|oid| oid.0) {
            Some(BOOL) => Value::Flag(row.try_get_unchecked(place)?),
            Some(INT8 | INT4) => Value::Integer(row.try_get_unchecked(place)?),
            Some(FLOAT8) => Value::Real(row.try_get_unchecked(place)?),
            _ => Value::Text(row.try_get(place)?),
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
        }
        .map_err(|error| Error::Statement(error.to_string()))?;
    }
    Ok(arguments)
}

/// One array a column, zipped by `unnest`. A subquery hides each one's length from the planner, which for a single
/// row would as soon read the whole of an index that it believes to be empty.
fn with_arrays(statement: &str, set: Columns) -> Result<(String, PgArguments)> {
    // Unlike a join, this is always a search of the index, whatever the statistics say.
    let statement = statement.replace(" IN (SELECT id FROM given)", " = ANY (ARRAY(SELECT id FROM given))");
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
        }
        .map_err(|error| Error::Statement(error.to_string()))?;
    }
    let (names, arrays) = (set.names.join(", "), arrays.join(", "));
    Ok((format!("WITH given ({names}) AS (SELECT * FROM unnest({arrays})) {statement}"), arguments))
}
