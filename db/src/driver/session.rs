//! Runs statements in a session: a write transaction, a snapshot, or plain reads.

use super::row::collect_into;
use super::row_set::Columns;
use super::{Row, RowSet, Value, params, plans, postgres, sqlite};
use crate::activity::PendingCounts;
use crate::job_changes::LoadedState;
use crate::space::SpaceChanges;
use crate::submission_info::SessionSubmissionCache;
use crate::{Error, Result};

/// A database connection in use. Dropping it without [`Session::commit`] rolls back whatever it wrote.
pub struct Session {
    connection: DriverConnection,
    mode: SessionMode,
    pub(crate) submission_cache: SessionSubmissionCache,
    pub(crate) loaded: LoadedState,
    pub(crate) pending_counts: PendingCounts,
    pub(crate) space_changes: SpaceChanges,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SessionMode {
    Write,
    Poll,
    Snapshot,
    Read,
}

pub(super) enum DriverConnection {
    Sqlite(sqlite::SqliteConnection),
    Postgres(postgres::PostgresConnection),
}

pub(super) enum StatementInput {
    Parameters(Vec<Value>),
    Set(Columns),
}

impl Session {
    pub(super) fn new(link: DriverConnection, purpose: SessionMode, commons: SessionSubmissionCache) -> Session {
        Session {
            connection: link,
            mode: purpose,
            submission_cache: commons,
            loaded: LoadedState::default(),
            pending_counts: PendingCounts::default(),
            space_changes: SpaceChanges::new(),
        }
    }

    pub fn can_write(&self) -> bool {
        self.mode == SessionMode::Write
    }

    /// Commits the transaction, and returns once it is on disk.
    pub async fn commit(mut self) -> Result<()> {
        self.store_space_changes().await?;
        self.store_pending_counts().await?;
        match self.connection {
            DriverConnection::Sqlite(link) => link.commit()?,
            DriverConnection::Postgres(link) => link.commit().await?,
        }
        self.submission_cache.publish();
        Ok(())
    }

    pub(super) fn is_postgres(&self) -> bool {
        matches!(self.connection, DriverConnection::Postgres(_))
    }

    pub(super) async fn has_table(&mut self, name: &str) -> Result<bool> {
        let find = match self.connection {
            DriverConnection::Sqlite(_) => "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = $1",
            DriverConnection::Postgres(_) => "SELECT 1 WHERE to_regclass($1) IS NOT NULL",
        };
        Ok(self.query_one(find, params![name]).await?.is_some())
    }

    /// Fails if the database cannot store all of Unicode. `SQL_ASCII` can, since it stores the bytes that it is given.
    pub async fn check_encoding(&mut self) -> Result<()> {
        if !self.is_postgres() {
            return Ok(());
        }
        let ask = "SELECT current_setting('server_encoding') AS encoding";
        let encoding: String = self.query_row(ask, params![]).await?.get("encoding")?;
        if matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") { Ok(()) } else { Err(Error::Encoding(encoding)) }
    }

    /// Updates PostgreSQL's statistics after a bulk load. Otherwise it would plan as if the tables were still empty.
    pub async fn analyze(&mut self) -> Result<()> {
        match &mut self.connection {
            DriverConnection::Sqlite(_) => Ok(()),
            DriverConnection::Postgres(link) => link.change_schema("ANALYZE").await,
        }
    }

    /// Runs a schema script. The placeholders `{id}` and `{clustered}` are explained in the first migration.
    pub(super) async fn change_schema(&mut self, script: &str) -> Result<()> {
        match &mut self.connection {
            DriverConnection::Sqlite(link) => link.change_schema(script),
            DriverConnection::Postgres(link) => link.change_schema(script).await,
        }
    }

    pub(crate) async fn query(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        self.run(statement, StatementInput::Parameters(parameters)).await
    }

    pub(crate) async fn query_one(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Option<Row>> {
        Ok(self.query(statement, parameters).await?.pop())
    }

    /// Returns a row that must exist, and fails with [`Error::Missing`] otherwise.
    pub(crate) async fn query_row(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Row> {
        self.query_one(statement, parameters).await?.ok_or_else(|| Error::Missing(statement.into()))
    }

    /// Runs a statement and discards any rows that it returns.
    pub(crate) async fn execute(&mut self, statement: &str, parameters: Vec<Value>) -> Result<()> {
        self.query(statement, parameters).await.map(drop)
    }

    /// Passes one row at a time to `callback`, so that a result of any size needs little memory.
    pub(crate) async fn for_each_row<E: From<Error>>(
        &mut self,
        statement: &str,
        callback: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.stream(statement, StatementInput::Parameters(Vec::new()), callback).await
    }

    /// Runs a statement that reads the set as the table `given`. SQLite may run the statement once for each piece of
    /// the set, so it must not aggregate or limit across rows. Use `CROSS JOIN`, which makes SQLite start from `given`.
    pub(crate) fn query_set<'a, T>(
        &'a mut self,
        statement: &'a str,
        set: RowSet<'_, T>,
    ) -> impl Future<Output = Result<Vec<Row>>> + use<'a, T> {
        self.run(statement, StatementInput::Set(set.into_columns()))
    }

    pub(crate) async fn insert<T>(&mut self, table: &str, set: RowSet<'_, T>) -> Result<()> {
        self.upsert(table, set, "").await
    }

    /// Inserts the set's rows. `on_conflict` is an `ON CONFLICT` clause, or empty.
    pub(crate) async fn upsert<T>(&mut self, table: &str, set: RowSet<'_, T>, on_conflict: &str) -> Result<()> {
        let set = set.into_columns();
        let names = set.names.join(", ");
        let statement = format!("INSERT INTO {table} ({names}) SELECT {names} FROM given WHERE TRUE {on_conflict}");
        self.run(&statement, StatementInput::Set(set)).await.map(drop)
    }

    /// Updates rows from a set. The first `keys` columns identify each row, and the other columns are written to it.
    pub(crate) async fn update<T>(&mut self, table: &str, keys: usize, set: RowSet<'_, T>) -> Result<()> {
        let set = set.into_columns();
        if let (DriverConnection::Sqlite(link), 1..) = (&mut self.connection, set.rows) {
            return link.update(table, keys, &set);
        }
        let (keys, others) = set.names.split_at(keys);
        let conditions: Vec<_> = keys.iter().map(|name| format!("{table}.{name} = given.{name}")).collect();
        let assignments: Vec<_> = others.iter().map(|name| format!("{name} = given.{name}")).collect();
        let statement =
            format!("UPDATE {table} SET {} FROM given WHERE {}", assignments.join(", "), conditions.join(" AND "));
        self.run(&statement, StatementInput::Set(set)).await.map(drop)
    }

    async fn run(&mut self, statement: &str, input: StatementInput) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.stream(statement, input, collect_into(&mut rows)).await?;
        Ok(rows)
    }

    async fn stream<E: From<Error>>(
        &mut self,
        statement: &str,
        input: StatementInput,
        mut callback: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        if matches!(&input, StatementInput::Set(set) if set.rows == 0) {
            return Ok(());
        }
        let explain = matches!(self.mode, SessionMode::Write | SessionMode::Poll) && plans::should_explain(statement);
        let statement = if self.can_write() { statement } else { without_locks(statement) };
        match &mut self.connection {
            DriverConnection::Sqlite(link) => link.run(statement, input, explain, &mut callback),
            DriverConnection::Postgres(link) => link.run(statement, input, explain, callback).await,
        }
    }
}

/// Strips the `FOR UPDATE` clause, which must end the statement. SQLite's single writer needs no row locks, and readers
/// take none.
pub(super) fn without_locks(statement: &str) -> &str {
    statement.split(" FOR UPDATE").next().unwrap_or(statement)
}
