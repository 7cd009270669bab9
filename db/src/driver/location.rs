//! Parses and displays the location of a project's database.

use crate::{Error, Result};
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(url::Url),
}

impl Location {
    /// Returns the path of a SQLite database, followed by those of the files that may lie beside it: the write-ahead
    /// log, its index, and the writers' lock.
    pub fn sqlite_files(database: &Path) -> [PathBuf; 4] {
        ["", "-wal", "-shm", ".turn"].map(|suffix| {
            let mut name = database.as_os_str().to_owned();
            name.push(suffix);
            name.into()
        })
    }

    /// Parses a database URL. A relative SQLite path, like the default path, is resolved against the project's
    /// `folder`.
    pub fn parse(url: Option<&str>, folder: &Path) -> Result<Location> {
        let Some(url) = url else { return Ok(Location::Sqlite(folder.join("muster.db"))) };
        if let Some(path) = url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")).filter(|it| !it.is_empty()) {
            return Ok(Location::Sqlite(folder.join(path)));
        }
        match url::Url::parse(url) {
            Ok(url) if matches!(url.scheme(), "postgres" | "postgresql") => Ok(Location::Postgres(url)),
            // The message omits the address, since it may hold a password.
            _ => Err(Error::Address(
                "the database address must look like postgres://USER:PASSWORD@HOST:PORT/NAME or sqlite:PATH".into(),
            )),
        }
    }
}

/// Shows the location without any password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Sqlite(path) => write!(f, "SQLite at {}", path.display()),
            Location::Postgres(url) => {
                write!(f, "PostgreSQL at {}", &url[url::Position::BeforeHost..url::Position::AfterPath])
            }
        }
    }
}
