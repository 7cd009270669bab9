//! Brings a database of an older format up to date, while no other muster has it open.

use super::Database;
use super::migrations::{self, Migration};
use crate::driver::{Location, params};
use crate::session::Session;
use crate::{Error, Result};
use std::fs::File;
use std::path::Path;
use std::time::Duration;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

/// How long a short command, or another new process that is only reading the format, may take to close the database.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Finds another muster's connection. Every release names its PostgreSQL connections `muster`. A connection that waits
/// for a lock is ignored, because it is about to read the format.
const OTHER_CONNECTION: &str = "SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'muster' AND wait_event_type IS DISTINCT FROM 'Lock'";

/// A write transaction with sole use of the database. Dropping it without [`Upgrade::finish`] changes nothing.
pub struct Upgrade {
    /// A session for reading the database as it was before the upgrade.
    pub session: Session,
    /// The format that the database is in.
    pub from: usize,
    database: Database,
    history: Vec<Migration>,
    /// Makes processes take turns to upgrade a SQLite database.
    _folder_lock: Option<File>,
}

impl Upgrade {
    /// Waits for any upgrade that is under way, and returns `None` if the database is up to date after that. Fails
    /// with [`Error::InUse`] if another process keeps the database open.
    pub async fn begin(location: &Location, history: &[Migration]) -> Result<Option<Upgrade>> {
        match location {
            Location::Sqlite(path) => begin_on_sqlite(location, path, history).await,
            Location::Postgres(url) => begin_on_postgres(url, history).await,
        }
    }

    /// Applies all the missing migrations, or none.
    pub async fn finish(mut self) -> Result<()> {
        migrations::apply_missing(&mut self.session, &self.history).await?;
        self.session.commit().await?;
        self.database.close().await;
        Ok(())
    }
}

async fn begin_on_sqlite(location: &Location, path: &Path, history: &[Migration]) -> Result<Option<Upgrade>> {
    let folder_lock = block_in_place(|| lock_folder_of(path))
        .map_err(|error| Error::Unavailable(format!("cannot lock the folder of {}: {error}", path.display())))?;
    let from = match Database::open_with(location, history).await {
        Err(Error::Older { found, .. }) => found,
        current => {
            current?.close().await;
            return Ok(None);
        }
    };
    let in_use = Error::InUse { found: from, known: history.len() };
    let database = wait_until_unused(in_use, async || Database::open_exclusively(path)).await?;
    let session = database.write().await?;
    Ok(Some(Upgrade { session, from, database, history: history.into(), _folder_lock: Some(folder_lock) }))
}

/// Locks the database's folder. The database file itself cannot be locked, because closing a second handle on it would
/// release SQLite's own locks.
fn lock_folder_of(path: &Path) -> std::io::Result<File> {
    let folder = File::open(path.canonicalize()?.parent().unwrap_or(path))?;
    folder.lock().map(|()| folder)
}

async fn begin_on_postgres(url: &url::Url, history: &[Migration]) -> Result<Option<Upgrade>> {
    let database = Database::connect_to_upgrade(url)?;
    let mut session = database.write().await?;
    // An empty schema change takes the schema lock, and so waits for other processes' changes.
    session.change_schema("").await?;
    let from = migrations::format_of(&mut session, history).await?;
    if from == history.len() {
        return Ok(None);
    }
    // The table lock keeps an older server from starting, but would also hide a running one, so look before and after.
    for script in ["", "LOCK TABLE migrations IN ACCESS EXCLUSIVE MODE"] {
        session.change_schema(script).await?;
        let is_unused = async || {
            session.change_schema("SELECT pg_stat_clear_snapshot()").await?;
            Ok(session.query(OTHER_CONNECTION, params![]).await?.is_empty().then_some(()))
        };
        wait_until_unused(Error::InUse { found: from, known: history.len() }, is_unused).await?;
    }
    Ok(Some(Upgrade { session, from, database, history: history.into(), _folder_lock: None }))
}

async fn wait_until_unused<T>(in_use: Error, mut attempt: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + CLOSE_TIMEOUT;
    loop {
        match attempt().await? {
            Some(value) => return Ok(value),
            None if Instant::now() >= deadline => return Err(in_use),
            None => sleep(POLL_INTERVAL).await,
        }
    }
}
