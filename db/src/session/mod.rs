//! Runs statements in a session, and holds what the session has loaded or will write at commit.

mod account_changes;
pub(crate) mod counters;
pub(crate) mod loaded;
pub(crate) mod pending_counts;
pub(crate) mod space_changes;
pub(crate) mod submission_info;

use crate::driver::{Connection, Dialect, Row, RowSet, StatementInput, Value, collect_into, params};
use crate::{Error, Result};
use loaded::LoadedState;
use pending_counts::PendingCounts;
use space_changes::SpaceChanges;
use submission_info::SessionSubmissionCache;

/// A database connection in use. Dropping it without [`Session::commit`] rolls back whatever it wrote.
///
/// On PostgreSQL, statements are pipelined. Reads that take `&self` share a round trip if they are joined, and run in the
/// order in which they are first polled. A write of a set does not wait for the database at all, so its error may be
/// returned by the next read or by the commit.
pub struct Session {
    connection: Connection,
    pub(crate) submission_cache: SessionSubmissionCache,
    pub(crate) loaded: LoadedState,
    pub(crate) pending_counts: PendingCounts,
    pub(crate) space_changes: SpaceChanges,
}

impl Session {
    pub(crate) fn new(connection: Connection, submission_cache: SessionSubmissionCache) -> Session {
        Session {
            connection,
            submission_cache,
            loaded: LoadedState::default(),
            pending_counts: PendingCounts::default(),
            space_changes: SpaceChanges::new(),
        }
    }

    pub fn can_write(&self) -> bool {
        self.dialect().can_write
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.connection.dialect()
    }

    /// Commits the transaction, and returns once it is on disk.
    pub async fn commit(mut self) -> Result<()> {
        self.store_space_changes().await?;
        self.store_pending_counts().await?;
        self.connection.commit().await?;
        self.submission_cache.publish();
        Ok(())
    }

    /// Runs a schema script. The placeholders `{id}` and `{clustered}` are explained in the first migration.
    pub(crate) async fn change_schema(&mut self, script: &str) -> Result<()> {
        self.connection.change_schema(script).await
    }

    pub(crate) async fn has_table(&mut self, name: &str) -> Result<bool> {
        let find = match self.dialect().is_postgres {
            false => "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = $1",
            true => "SELECT 1 WHERE to_regclass($1) IS NOT NULL",
        };
        Ok(self.query_one(find, params![name]).await?.is_some())
    }

    /// Fails if the database cannot store all of Unicode. `SQL_ASCII` can, since it stores the bytes that it is given.
    pub async fn check_encoding(&mut self) -> Result<()> {
        if !self.dialect().is_postgres {
            return Ok(());
        }
        let ask = "SELECT current_setting('server_encoding') AS encoding";
        let encoding: String = self.query_row(ask, params![]).await?.get("encoding")?;
        if matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") { Ok(()) } else { Err(Error::Encoding(encoding)) }
    }

    pub(crate) async fn query(&self, statement: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        self.run(statement, StatementInput::Parameters(parameters)).await
    }

    pub(crate) async fn query_one(&self, statement: &str, parameters: Vec<Value>) -> Result<Option<Row>> {
        Ok(self.query(statement, parameters).await?.pop())
    }

    /// Returns a row that must exist, and fails with [`Error::Missing`] otherwise.
    pub(crate) async fn query_row(&self, statement: &str, parameters: Vec<Value>) -> Result<Row> {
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
        self.connection.run(statement, StatementInput::Parameters(Vec::new()), callback).await
    }

    /// Runs a statement that reads the set as the table `given`. SQLite may run the statement once for each piece of
    /// the set, so it must not aggregate or limit across rows. Use `CROSS JOIN`, which makes SQLite start from `given`.
    pub(crate) fn query_set<'a, T>(
        &'a self,
        statement: &'a str,
        set: RowSet<'_, T>,
    ) -> impl Future<Output = Result<Vec<Row>>> + use<'a, T> {
        self.run(statement, StatementInput::Set(set.into_columns()))
    }

    /// Like [`Session::query_set`], but passes each row to `callback` while PostgreSQL is still finding the next.
    pub(crate) fn for_each_row_of_set<'a, T, F: FnMut(Row) -> Result<()> + 'a>(
        &'a self,
        statement: &'a str,
        set: RowSet<'_, T>,
        callback: F,
    ) -> impl Future<Output = Result<()>> + use<'a, T, F> {
        self.connection.run(statement, StatementInput::Set(set.into_columns()), callback)
    }

    /// Like [`Session::query_set`], for a write that returns no rows.
    pub(crate) async fn execute_set<T>(&mut self, statement: &str, set: RowSet<'_, T>) -> Result<()> {
        self.connection.write(statement, set.into_columns()).await
    }

    pub(crate) async fn insert<T>(&mut self, table: &str, set: RowSet<'_, T>) -> Result<()> {
        self.upsert(table, set, "").await
    }

    /// Inserts the set's rows. `on_conflict` is an `ON CONFLICT` clause, or empty.
    pub(crate) async fn upsert<T>(&mut self, table: &str, set: RowSet<'_, T>, on_conflict: &str) -> Result<()> {
        let set = set.into_columns();
        if set.rows == 0 {
            return Ok(());
        }
        let names = set.names.join(", ");
        let or_fail = self.dialect().or_fail();
        let statement =
            format!("INSERT {or_fail} INTO {table} ({names}) SELECT {names} FROM given WHERE TRUE {on_conflict}");
        self.connection.write(&statement, set).await
    }

    /// Finds each row by the set's [keys](RowSet::key), and writes the other columns to it.
    pub(crate) async fn update<T>(&mut self, table: &str, set: RowSet<'_, T>) -> Result<()> {
        self.connection.update(table, set.into_columns()).await
    }

    async fn run(&self, statement: &str, input: StatementInput) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.connection.run(statement, input, collect_into(&mut rows)).await?;
        Ok(rows)
    }
}
