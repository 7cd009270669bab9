//! A connection in use: a write transaction, a snapshot, or plain reads.

use super::set::{Columns, bind};
use super::{Row, Set, Value, plans};
use crate::Result;
use crate::commons::CommonsCache;
use crate::job_changes::AsLoaded;
use futures::{StreamExt, TryStreamExt};
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgArguments;
use sqlx::sqlite::SqliteArguments;
use sqlx::{AssertSqlSafe, PgConnection, Postgres, Sqlite, SqliteConnection, Transaction};
use std::borrow::Cow;

/// Dropping it without [`Session::commit`] undoes whatever it wrote.
pub struct Session {
    link: Link,
    purpose: Use,
    pub(crate) commons: CommonsCache,
    pub(crate) as_loaded: AsLoaded,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Write,
    Poll,
    Read,
}

pub(super) enum Link {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(Transaction<'static, Sqlite>),
    Postgres(PoolConnection<Postgres>),
    PostgresTransaction(Transaction<'static, Postgres>),
}

enum Connection<'a> {
    Sqlite(&'a mut SqliteConnection),
    Postgres(&'a mut PgConnection),
}

enum Input {
    Parameters(Vec<Value>),
    Set(Columns),
}

impl Session {
    pub(super) fn new(link: Link, purpose: Use, commons: CommonsCache) -> Session {
        Session { link, purpose, commons, as_loaded: AsLoaded::default() }
    }

    pub fn can_write(&self) -> bool {
        self.purpose == Use::Write
    }

    /// Returns once the transaction is on disk.
    pub async fn commit(self) -> Result<()> {
        match self.link {
            Link::SqliteTransaction(transaction) => transaction.commit().await?,
            Link::PostgresTransaction(transaction) => transaction.commit().await?,
            Link::Sqlite(_) | Link::Postgres(_) => {}
        }
        Ok(())
    }

    pub(crate) async fn query(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        self.run(statement, Input::Parameters(parameters)).await
    }

    pub(crate) async fn query_one(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Option<Row>> {
        Ok(self.query(statement, parameters).await?.pop())
    }

    /// Hands over one row at a time, so that a result of any size takes little memory.
    pub(crate) async fn for_each_row<E: From<crate::Error>>(
        &mut self,
        statement: &str,
        mut take: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut rows = match self.connection() {
            Connection::Sqlite(it) => sqlx::query(AssertSqlSafe(statement)).fetch(it).map_ok(Row::Sqlite).boxed(),
            Connection::Postgres(it) => sqlx::query(AssertSqlSafe(statement)).fetch(it).map_ok(Row::Postgres).boxed(),
        };
        while let Some(row) = rows.try_next().await.map_err(crate::Error::from)? {
            take(row)?;
        }
        Ok(())
    }

    /// Runs a statement that reads the table `given`. SQLite may run it once for each piece of the set, so it
    /// must not aggregate or limit across rows. Join it with `CROSS JOIN`, which makes SQLite start from it.
    pub(crate) fn query_set<'a, T>(
        &'a mut self,
        statement: &'a str,
        set: Set<'_, T>,
    ) -> impl Future<Output = Result<Vec<Row>>> + use<'a, T> {
        self.run(statement, Input::Set(set.into_columns()))
    }

    pub(crate) async fn insert<T>(&mut self, table: &str, set: Set<'_, T>) -> Result<()> {
        self.upsert(table, set, "").await
    }

    /// `on_conflict` is that clause, or empty.
    pub(crate) async fn upsert<T>(&mut self, table: &str, set: Set<'_, T>, on_conflict: &str) -> Result<()> {
        let set = set.into_columns();
        let names = set.names().join(", ");
        let statement = format!("INSERT INTO {table} ({names}) SELECT {names} FROM given WHERE TRUE {on_conflict}");
        self.run(&statement, Input::Set(set)).await.map(drop)
    }

    /// The first `keys` columns find each row, and the others are written to it.
    pub(crate) async fn update<T>(&mut self, table: &str, keys: usize, set: Set<'_, T>) -> Result<()> {
        let set = set.into_columns();
        let names = set.names();
        let (keys, others) = names.split_at(keys);
        let found: Vec<_> = keys.iter().map(|name| format!("{table}.{name} = given.{name}")).collect();
        let written: Vec<_> = others.iter().map(|name| format!("{name} = given.{name}")).collect();
        let statement = format!("UPDATE {table} SET {} FROM given WHERE {}", written.join(", "), found.join(" AND "));
        self.run(&statement, Input::Set(set)).await.map(drop)
    }

    async fn run(&mut self, statement: &str, input: Input) -> Result<Vec<Row>> {
        if matches!(&input, Input::Set(set) if set.rows == 0) {
            return Ok(Vec::new());
        }
        let explain = self.purpose != Use::Read && plans::is_wanted(statement);
        let writes = self.can_write();
        match self.connection() {
            Connection::Postgres(connection) => {
                let statement = if writes { statement.into() } else { without_locks(statement) };
                let (sql, arguments) = match input {
                    Input::Set(set) => set.for_postgres(&statement)?,
                    Input::Parameters(values) => (statement.to_string(), arguments::<PgArguments>(values, bind)?),
                };
                if explain {
                    plans::log_postgres(connection, &statement, &sql, arguments.clone()).await?;
                }
                let rows = sqlx::query_with(AssertSqlSafe(sql), arguments).fetch_all(connection).await?;
                Ok(rows.into_iter().map(Row::Postgres).collect())
            }
            Connection::Sqlite(connection) => {
                let statement = without_locks(statement);
                let pieces = match input {
                    Input::Set(set) => set.for_sqlite(&without_statement_journal(&statement))?,
                    Input::Parameters(values) => {
                        vec![(statement.to_string(), arguments::<SqliteArguments>(values, bind)?)]
                    }
                };
                if let Some((sql, _)) = pieces.first().filter(|_| explain) {
                    plans::log_sqlite(connection, &statement, sql).await?;
                }
                let mut rows = Vec::new();
                for (sql, arguments) in pieces {
                    let piece = sqlx::query_with(AssertSqlSafe(sql), arguments).fetch_all(&mut *connection).await?;
                    rows.extend(piece.into_iter().map(Row::Sqlite));
                }
                Ok(rows)
            }
        }
    }

    fn connection(&mut self) -> Connection<'_> {
        match &mut self.link {
            Link::Sqlite(connection) => Connection::Sqlite(connection),
            Link::SqliteTransaction(transaction) => Connection::Sqlite(transaction),
            Link::Postgres(connection) => Connection::Postgres(connection),
            Link::PostgresTransaction(transaction) => Connection::Postgres(transaction),
        }
    }
}

/// A locking clause ends its statement. SQLite's one writer needs none, and a reader takes none.
fn without_locks(statement: &str) -> Cow<'_, str> {
    statement.split(" FOR UPDATE").next().unwrap_or(statement).into()
}

/// SQLite would copy each page that a statement changes, to be able to undo that statement alone. Here a failed
/// statement always ends its transaction, as PostgreSQL demands.
fn without_statement_journal(statement: &str) -> Cow<'_, str> {
    match statement.split_once(' ') {
        Some((verb @ ("INSERT" | "UPDATE"), rest)) => format!("{verb} OR FAIL {rest}").into(),
        _ => statement.into(),
    }
}

fn arguments<A: Default>(values: Vec<Value>, bind: fn(&mut A, Value) -> Result<()>) -> Result<A> {
    let mut arguments = A::default();
    values.into_iter().try_for_each(|value| bind(&mut arguments, value))?;
    Ok(arguments)
}
