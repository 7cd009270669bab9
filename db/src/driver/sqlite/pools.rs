//! The SQLite connection pools: one writer, and several readers.

use super::SqliteConnection;
use super::permissions::{check_writable, make_companions_writable};
use super::writer_lock::WriterLock;
use crate::driver::SessionMode;
use crate::{Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::block_in_place;

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const BUSY_INTERVAL: Duration = Duration::from_millis(1);
/// The caches, whose sizes are in KiB, are small. The system caches the file too, and each commit empties the readers'.
const WRITER_PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -8192;
    PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 67108864";
const EXCLUSIVE_PRAGMAS: &str = "PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL;
    BEGIN EXCLUSIVE; COMMIT";
const READER_PRAGMAS: &str = "PRAGMA query_only = ON; PRAGMA cache_size = -512";

pub(in crate::driver) struct Pools {
    writer: Arc<Pool>,
    /// These connections are separate from the readers, so that a few long reads cannot delay uploads or workers.
    pollers: Arc<Pool>,
    readers: Arc<Pool>,
    writer_lock: WriterLock,
}

struct Pool {
    path: PathBuf,
    /// The pragmas that each new connection runs.
    settings: &'static str,
    /// One permit for each connection, granted in order of arrival.
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
}

/// A connection taken from a pool. Dropping it rolls back any transaction and returns the connection.
pub(super) struct Lease {
    connection: Option<Connection>,
    pool: Arc<Pool>,
    _permit: OwnedSemaphorePermit,
}

impl Pools {
    /// Opens the database, creating the file if it is missing.
    pub(in crate::driver) fn open(path: &Path) -> Result<Pools> {
        // SQLite gives its other files the mode of this file. If it cannot be created, connecting reports why.
        let _ = File::options().write(true).create_new(true).mode(0o600).open(path);
        let pools = Pools::unconnected(path, WRITER_PRAGMAS)?;
        // A read-only database can still be read and backed up. Its writer connects once it can write.
        if pools.check_writable().is_ok() {
            pools.writer.release(block_in_place(|| pools.writer.connect(OpenFlags::SQLITE_OPEN_CREATE))?);
        }
        Ok(pools)
    }

    /// Returns `None` if another process has the database open, since in WAL mode even an idle connection holds a
    /// shared lock. Only the writer of the result can be used.
    pub(in crate::driver) fn open_exclusively(path: &Path) -> Result<Option<Pools>> {
        let pools = Pools::unconnected(path, EXCLUSIVE_PRAGMAS)?;
        pools.check_writable()?;
        match block_in_place(|| pools.writer.connect(OpenFlags::empty())) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => return Ok(None),
            connection => pools.writer.release(connection?),
        }
        Ok(Some(pools))
    }

    fn unconnected(path: &Path, writer_settings: &'static str) -> Result<Pools> {
        let pool = |size, settings| {
            Arc::new(Pool { path: path.into(), settings, permits: Semaphore::new(size).into(), idle: Mutex::default() })
        };
        make_companions_writable(path);
        let writer_lock = WriterLock::open(path)?;
        Ok(Pools {
            writer: pool(1, writer_settings),
            pollers: pool(6, READER_PRAGMAS),
            readers: pool(6, READER_PRAGMAS),
            writer_lock,
        })
    }

    pub(in crate::driver) fn check_writable(&self) -> Result<()> {
        check_writable(&self.writer.path)
    }

    pub(in crate::driver) async fn acquire(&self, mode: SessionMode) -> Result<SqliteConnection> {
        let pool = match mode {
            SessionMode::Write => &self.writer,
            SessionMode::Poll => &self.pollers,
            SessionMode::Snapshot | SessionMode::Read => &self.readers,
        };
        // Take the connection first, so that this process does not hold the writer lock against other processes while
        // it waits for its own connection.
        let connection = SqliteConnection { lease: pool.acquire().await?.into(), is_quick: mode == SessionMode::Poll };
        match mode {
            SessionMode::Write => {
                let _guard = self.writer_lock.acquire(BUSY_TIMEOUT).await?;
                connection.execute("BEGIN IMMEDIATE")?;
            }
            SessionMode::Snapshot => connection.lease().execute_batch("BEGIN")?,
            SessionMode::Poll | SessionMode::Read => {}
        }
        Ok(connection)
    }

    /// Closes the connections. The writer closes last, and checkpoints the write-ahead log into the database file.
    pub(in crate::driver) async fn close(&self) {
        for pool in [&self.readers, &self.pollers, &self.writer] {
            pool.permits.close();
            block_in_place(|| pool.idle.lock().unwrap_or_else(PoisonError::into_inner).clear());
        }
    }
}

impl Pool {
    async fn acquire(self: &Arc<Pool>) -> Result<Lease> {
        let permit = tokio::time::timeout(BUSY_TIMEOUT, self.permits.clone().acquire_owned()).await;
        let permit = permit.ok().and_then(|permit| permit.ok());
        let _permit = permit.ok_or_else(|| Error::Unavailable("no connection became free in time".into()))?;
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        if idle.is_none() && self.settings == WRITER_PRAGMAS {
            check_writable(&self.path)?;
        }
        let connection = idle.map_or_else(|| block_in_place(|| self.connect(OpenFlags::empty())), Ok)?;
        Ok(Lease { connection: Some(connection), pool: self.clone(), _permit })
    }

    fn connect(&self, extra_flags: OpenFlags) -> rusqlite::Result<Connection> {
        super::configure_library();
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | extra_flags;
        let mut connection = Connection::open_with_flags(&self.path, flags)?;
        connection.busy_handler(Some(wait_while_busy))?;
        connection.set_prepared_statement_cache_capacity(400);
        // Without this setting, a statement would be planned again for each new value of a parameter.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.execute_batch(self.settings)?;
        Ok(connection)
    }

    fn release(&self, connection: Connection) {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(connection);
    }
}

/// Waits for another process's lock, and returns whether to try again. SQLite's own handler sleeps for longer each time,
/// and the database would then stand idle whenever two processes take turns.
fn wait_while_busy(attempts: i32) -> bool {
    std::thread::sleep(BUSY_INTERVAL);
    BUSY_INTERVAL * attempts.unsigned_abs() < BUSY_TIMEOUT
}

impl std::ops::Deref for Lease {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("it is there until the lease is dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        // A connection that cannot roll back is closed, which also undoes its transaction.
        if connection.is_autocommit() || connection.execute_batch("ROLLBACK").is_ok() {
            self.pool.release(connection);
        }
    }
}
