//! Opens either database, and starts sessions on it.

use super::session::{DriverConnection, SessionMode};
use super::{Location, MIGRATIONS, Migration, Session, migrations, params, postgres, sqlite};
use crate::submission_info::SubmissionCache;
use crate::{Error, Result};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub struct Database {
    pools: Arc<Pools>,
    submission_cache: SubmissionCache,
}

enum Pools {
    Sqlite(sqlite::Pools),
    Postgres(postgres::Pools),
}

impl Database {
    /// Opens a project's database. Fails with [`Error::Older`] if it needs an [`Upgrade`](super::Upgrade) first.
    pub async fn open(location: &Location) -> Result<Database> {
        Database::open_with(location, MIGRATIONS).await
    }

    /// Like [`Database::open`], but acts as a release whose migrations are `history`.
    pub async fn open_with(location: &Location, history: &[Migration]) -> Result<Database> {
        if matches!(location, Location::Sqlite(path) if !path.exists()) {
            return Err(Error::NoProject);
        }
        let database = Database::connect(location).await?;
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
        let database = Database::connect(location).await?;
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
        if let Pools::Sqlite(pools) = &*self.pools {
            return pools.check_writable();
        }
        let ask = "SELECT 1 WHERE current_setting('transaction_read_only') = 'on'";
        if self.read().await?.query(ask, params![]).await?.is_empty() {
            return Ok(());
        }
        let reason =
            "PostgreSQL is read-only; connect to the primary server, and turn default_transaction_read_only off";
        Err(Error::Unavailable(reason.into()))
    }

    pub(crate) async fn connect(location: &Location) -> Result<Database> {
        let pools = match location {
            Location::Sqlite(path) => Pools::Sqlite(sqlite::Pools::open(path)?),
            Location::Postgres(url) => Pools::Postgres(postgres::Pools::connect(url, "muster").await?),
        };
        Ok(Database::from_pools(pools))
    }

    /// Returns `None` if another process has the SQLite database open. No other can open it until this one is closed.
    pub(super) fn open_exclusively(path: &Path) -> Result<Option<Database>> {
        Ok(sqlite::Pools::open_exclusively(path)?.map(Pools::Sqlite).map(Database::from_pools))
    }

    /// Connects under a name by which other upgrades can tell this process from a server.
    pub(super) async fn connect_to_upgrade(url: &url::Url) -> Result<Database> {
        Ok(Database::from_pools(Pools::Postgres(postgres::Pools::connect(url, "muster-upgrade").await?)))
    }

    fn from_pools(pools: Pools) -> Database {
        Database { pools: pools.into(), submission_cache: SubmissionCache::default() }
    }

    /// Starts a write transaction, whose `FOR UPDATE` reads lock the rows that they find.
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

    /// Like [`Database::read`], but for frequent queries. As in a write transaction, every row is found by key.
    pub async fn poll(&self) -> Result<Session> {
        self.session(SessionMode::Poll).await
    }

    async fn session(&self, purpose: SessionMode) -> Result<Session> {
        let link = match &*self.pools {
            Pools::Sqlite(pools) => DriverConnection::Sqlite(pools.acquire(purpose).await?),
            Pools::Postgres(pools) => DriverConnection::Postgres(pools.acquire(purpose).await?),
        };
        Ok(Session::new(link, purpose, self.submission_cache.for_session()))
    }

    pub async fn close(&self) {
        match &*self.pools {
            Pools::Sqlite(pools) => pools.close().await,
            Pools::Postgres(pools) => pools.close().await,
        }
    }
}
