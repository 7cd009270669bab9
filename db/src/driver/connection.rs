//! Passes each call to the driver of the database in use.

use super::{Columns, Dialect, Row, SessionMode, StatementInput, plans, postgres, sqlite};
use crate::{Error, Result};
use std::path::Path;

pub(crate) struct Pools(DriverPools);

enum DriverPools {
    Sqlite(sqlite::Pools),
    Postgres(postgres::Pools),
}

impl Pools {
    pub(crate) fn sqlite(path: &Path) -> Result<Pools> {
        Ok(Pools(DriverPools::Sqlite(sqlite::Pools::open(path)?)))
    }

    /// Returns `None` if another process has the database open.
    pub(crate) fn sqlite_exclusively(path: &Path) -> Result<Option<Pools>> {
        Ok(sqlite::Pools::open_exclusively(path)?.map(DriverPools::Sqlite).map(Pools))
    }

    pub(crate) fn postgres(url: &url::Url, application_name: &str) -> Result<Pools> {
        Ok(Pools(DriverPools::Postgres(postgres::Pools::new(url, application_name)?)))
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        matches!(self.0, DriverPools::Sqlite(_))
    }

    pub(crate) async fn acquire(&self, mode: SessionMode) -> Result<Connection> {
        let driver = match &self.0 {
            DriverPools::Sqlite(pools) => Driver::Sqlite(pools.acquire(mode).await?),
            DriverPools::Postgres(pools) => Driver::Postgres(pools.acquire(mode).await?),
        };
        Ok(Connection { driver, mode })
    }

    pub(crate) async fn check_writable(&self) -> Result<()> {
        match &self.0 {
            DriverPools::Sqlite(pools) => pools.check_writable(),
            DriverPools::Postgres(pools) => pools.acquire(SessionMode::Read).await?.check_writable().await,
        }
    }

    pub(crate) async fn close(&self) {
        match &self.0 {
            DriverPools::Sqlite(pools) => pools.close().await,
            DriverPools::Postgres(pools) => pools.close().await,
        }
    }
}

/// A connection in use. Dropping it rolls back any transaction.
pub(crate) struct Connection {
    driver: Driver,
    mode: SessionMode,
}

enum Driver {
    Sqlite(sqlite::SqliteConnection),
    Postgres(postgres::PostgresConnection),
}

impl Connection {
    pub(crate) fn dialect(&self) -> Dialect {
        Dialect { is_postgres: matches!(self.driver, Driver::Postgres(_)), can_write: self.mode == SessionMode::Write }
    }

    pub(crate) async fn commit(self) -> Result<()> {
        match self.driver {
            Driver::Sqlite(connection) => connection.commit(),
            Driver::Postgres(connection) => connection.commit().await,
        }
    }

    pub(crate) async fn change_schema(&mut self, script: &str) -> Result<()> {
        match &mut self.driver {
            Driver::Sqlite(connection) => connection.change_schema(script),
            Driver::Postgres(connection) => connection.change_schema(script).await,
        }
    }

    pub(crate) async fn update(&self, table: &str, set: Columns) -> Result<()> {
        match &self.driver {
            _ if set.rows == 0 => Ok(()),
            Driver::Sqlite(connection) => connection.update(table, &set),
            Driver::Postgres(connection) => connection.update(table, set).await,
        }
    }

    /// Runs a statement that returns no rows. It is not run if its set is empty.
    pub(crate) async fn write(&self, statement: &str, set: Columns) -> Result<()> {
        match &self.driver {
            _ if set.rows == 0 => Ok(()),
            Driver::Sqlite(connection) => {
                connection.run(statement, StatementInput::Set(set), plans::should_explain(statement), &mut |_| Ok(()))
            }
            Driver::Postgres(connection) => connection.write(statement, set, plans::should_explain(statement)).await,
        }
    }

    /// Passes each row of the result to `callback`. A statement whose set is empty is not run.
    pub(crate) async fn run<E: From<Error>>(
        &self,
        statement: &str,
        input: StatementInput,
        mut callback: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        if matches!(&input, StatementInput::Set(set) if set.rows == 0) {
            return Ok(());
        }
        let explain = plans::should_explain(statement);
        match &self.driver {
            Driver::Sqlite(connection) => connection.run(statement, input, explain, &mut callback),
            Driver::Postgres(connection) => connection.run(statement, input, explain, callback).await,
        }
    }
}
