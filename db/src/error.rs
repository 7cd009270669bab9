//! Database failures, sorted by what the caller should do about them.

use rusqlite::ErrorCode;
use std::error::Error as _;
use tokio_postgres::error::SqlState;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The transaction lost a race and can simply be run again.
    #[error("the database ended a transaction that conflicted with another: {0}")]
    Conflict(String),
    /// Nothing is wrong with the statement; the database cannot serve just now.
    #[error("the database is not available: {0}")]
    Unavailable(String),
    #[error("the database refused a statement: {0}")]
    Statement(String),
    #[error("the database holds a value that muster cannot read, in the column {column}: {reason}")]
    Unreadable { column: &'static str, reason: String },
    #[error("the database lacks a row that it must hold ({0}); check it with `muster audit`")]
    Missing(String),
    #[error(
        "a newer muster has brought the database to format {found}, and this one reads up to format {known}; use the \
         newer release, or restore a backup from before the upgrade"
    )]
    Newer { found: usize, known: usize },
    #[error("the database is in format {found}, and must be upgraded to format {known} first")]
    Older { found: usize, known: usize },
    #[error(
        "this muster must upgrade the database from format {found} to format {known}, but another muster has it open, \
         probably the server of the older release; stop every server of the project, then run this again. Nothing was \
         changed"
    )]
    InUse { found: usize, known: usize },
    #[error(
        "the database has the encoding {0}, which cannot hold the names of all volunteers and computers; make one with \
         `createdb --encoding UTF8 --locale C --template template0 NAME`"
    )]
    Encoding(String),
    #[error(
        "the migration to format {to} failed: {reason}. Nothing was changed, so your previous release can still open the database, \
         in format {from}"
    )]
    Migration { from: usize, to: usize, reason: String },
    #[error("muster cannot create its tables: {0}; use an empty database in which muster may create tables")]
    Occupied(String),
    #[error("the database was made by a build of muster whose format was never released; use that build")]
    Unreleased,
    #[error("the database holds no muster project; check <database_url> in config.xml")]
    NoProject,
    #[error("BOINC's database cannot be read: {0}")]
    Boinc(String),
    #[error("{0}")]
    Address(String),
}

impl Error {
    /// Whatever keeps a connection to PostgreSQL from being made means that the database is not available.
    pub(crate) fn connecting(error: tokio_postgres::Error) -> Error {
        Error::Unavailable(cause_of(&error))
    }
}

fn cause_of(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(database_error), _) => database_error.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Error {
        let message = cause_of(&error);
        if error.is_closed() {
            return Error::Unavailable(message);
        }
        let code = error.code().map_or("", SqlState::code);
        match code.get(..2) {
            Some("40") => Error::Conflict(message),
            // These SQLSTATE classes mean: connection failure, idle too long, authorisation, no such database, out of
            // resources, lock timeout, shutdown and system error.
            Some("08" | "25" | "28" | "3D" | "53" | "55" | "57" | "58") => Error::Unavailable(message),
            _ => Error::Statement(message),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, OutOfMemory, ReadOnly, SystemIoFailure};
        match error.sqlite_error_code() {
            Some(DatabaseBusy | OutOfMemory | ReadOnly | SystemIoFailure | DiskFull | CannotOpen) => {
                Error::Unavailable(error.to_string())
            }
            _ => Error::Statement(error.to_string()),
        }
    }
}
