//! Opens either database, and starts sessions on it.

pub(crate) mod migrations;
pub(crate) mod schema;
mod small_outputs;
mod statistics;
pub(crate) mod upgrade;

use crate::driver::{Location, Pools, SessionMode};
use crate::session::Session;
use crate::session::submission_info::SubmissionCache;
use crate::{Error, Result};
use migrations::{MIGRATIONS, Migration};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub struct Database {
    pools: Arc<Pools>,
    submission_cache: SubmissionCache,
}

impl Database {
    /// Opens a project's database. Fails with [`Error::Older`] if it needs an [`Upgrade`](crate::Upgrade) first.
    pub async fn open(location: &Location) -> Result<Database> {
        Database::open_with(location, MIGRATIONS).await
    }

    /// Like [`Database::open`], but acts as a release whose migrations are `history`.
    pub async fn open_with(location: &Location, history: &[Migration]) -> Result<Database> {
        if matches!(location, Location::Sqlite(path) if !path.exists()) {
            return Err(Error::NoProject);
        }
        let database = Database::connect(location)?;
        let mut session = database.read().await?;
        if !session.has_table("migrations").await? {
            return Err(Error::NoProject);
        }
        let found = migrations::format_of(&mut session, history).await?;
        drop(session);
        if found < history.len() {
            // An upgrade waits until every connection is closed.
            database.close().await;
            return Err(Error::Older { found, known: history.len() });
        }
        Ok(database)
    }

    /// Opens a database, and gives it the schema if it is empty.
    pub async fn create(location: &Location) -> Result<Database> {
        let database = Database::connect(location)?;
        let mut session = database.write().await?;
        migrations::create_tables(&mut session, MIGRATIONS.len()).await?;
        session.commit().await?;
        Ok(database)
    }

    /// Fails with [`Error::Newer`] if a later release has migrated the database since it was opened.
    pub async fn check_format(&self) -> Result<()> {
        migrations::format_of(&mut self.read().await?, MIGRATIONS).await.map(drop)
    }

    /// Fails, naming the cause, if every write would fail because of permissions or a read-only server.
    pub async fn check_writable(&self) -> Result<()> {
        self.pools.check_writable().await
    }

    pub(crate) fn connect(location: &Location) -> Result<Database> {
        let pools = match location {
            Location::Sqlite(path) => Pools::sqlite(path)?,
            Location::Postgres(url) => Pools::postgres(url, "muster")?,
        };
        Ok(Database::from_pools(pools))
    }

    /// Returns `None` if another process has the SQLite database open. No other can open it until this one is closed.
    fn open_exclusively(path: &Path) -> Result<Option<Database>> {
        Ok(Pools::sqlite_exclusively(path)?.map(Database::from_pools))
    }

    /// Connects under a name by which other upgrades can tell this process from a server.
    fn connect_to_upgrade(url: &url::Url) -> Result<Database> {
        Ok(Database::from_pools(Pools::postgres(url, "muster-upgrade")?))
    }

    fn from_pools(pools: Pools) -> Database {
        Database { pools: pools.into(), submission_cache: SubmissionCache::default() }
    }

    /// Whether write transactions take turns, so that nothing is gained by running several at once.
    pub fn has_one_writer(&self) -> bool {
        self.pools.is_sqlite()
    }

    /// Starts a write transaction, whose locking reads lock the rows that they find.
    pub async fn write(&self) -> Result<Session> {
        self.session(SessionMode::Write).await
    }

    /// Starts a read-only session whose statements all see the same snapshot.
    pub async fn snapshot(&self) -> Result<Session> {
        self.session(SessionMode::Snapshot).await
    }

    /// Starts a read-only session in which each statement sees the latest commit.
    pub async fn read(&self) -> Result<Session> {
        self.session(SessionMode::Read).await
    }

    /// Like [`Database::read`], but for frequent, short queries. Long reads cannot take up its connections.
    pub async fn poll(&self) -> Result<Session> {
        self.session(SessionMode::Poll).await
    }

    async fn session(&self, mode: SessionMode) -> Result<Session> {
        Ok(Session::new(self.pools.acquire(mode).await?, self.submission_cache.for_session()))
    }

    pub async fn close(&self) {
        self.pools.close().await;
    }
}
