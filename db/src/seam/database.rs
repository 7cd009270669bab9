//! Opens either database, and starts sessions on it.

use super::session::{Link, Use};
use super::turnstile::Turnstile;
use super::{Session, migrations, params};
use crate::commons::CommonsCache;
use crate::{Error, Result};
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, Executor, PgPool, Pool, SqlitePool};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const SQLITE_PATIENCE: Duration = Duration::from_secs(30);
const POSTGRES_PATIENCE: Duration = Duration::from_secs(5);
/// A writer finds all its rows by key. Left to itself, PostgreSQL plans a scan while a table is small and keeps
/// that plan as the table grows. The two time limits keep a server that has stalled from stopping the others.
const POSTGRES_WRITER_SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; \
    SET enable_mergejoin = off; SET enable_bitmapscan = off; SET enable_material = off; SET jit = off; \
    SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '30s'";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(url::Url),
}

impl Location {
    /// A relative SQLite path, and the default, lie in the project's `folder`.
    pub fn parse(url: Option<&str>, folder: &Path) -> Result<Location> {
        let Some(url) = url else { return Ok(Location::Sqlite(folder.join("muster.db"))) };
        if let Some(path) = url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")).filter(|it| !it.is_empty()) {
            return Ok(Location::Sqlite(folder.join(path)));
        }
        match url::Url::parse(url) {
            Ok(url) if matches!(url.scheme(), "postgres" | "postgresql") => Ok(Location::Postgres(url)),
            // The address is not repeated, since it may hold a password.
            _ => Err(Error::Address(
                "the database address must look like postgres://USER:PASSWORD@HOST:PORT/NAME or sqlite:PATH".into(),
            )),
        }
    }
}

/// Leaves out any password.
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

#[derive(Clone)]
pub struct Database {
    pools: Pools,
    commons: CommonsCache,
}

#[derive(Clone)]
enum Pools {
    Sqlite { writer: SqlitePool, readers: SqlitePool, turnstile: Arc<Turnstile> },
    Postgres { writers: PgPool, readers: PgPool },
}

impl Database {
    /// Opens a project's database, bringing an older format up to date.
    pub async fn open(location: &Location) -> Result<Database> {
        if matches!(location, Location::Sqlite(path) if !path.exists()) {
            return Err(Error::NoProject);
        }
        let database = Database::connect(location).await?;
        let applied = "SELECT max(version) AS format FROM _sqlx_migrations";
        let format = match database.read().await?.query_one(applied, params![]).await {
            Ok(row) => row.map(|row| row.maybe("format")).transpose()?.flatten(),
            Err(Error::Statement(why)) if why.contains("no such table") || why.contains("does not exist") => None,
            Err(error) => return Err(error),
        };
        match format.ok_or(Error::NoProject)? {
            migrations::FORMAT => database.check_history().await?,
            newer if newer > migrations::FORMAT => return Err(Error::Newer(newer)),
            _ => database.migrate().await?,
        }
        Ok(database)
    }

    /// Opens a database that may be empty, and gives it the schema.
    pub async fn create(location: &Location) -> Result<Database> {
        let database = Database::connect(location).await?;
        database.migrate().await?;
        Ok(database)
    }

    async fn connect(location: &Location) -> Result<Database> {
        let pools = match location {
            Location::Sqlite(path) => connect_sqlite(path).await?,
            Location::Postgres(url) => connect_postgres(url).await?,
        };
        Ok(Database { pools, commons: CommonsCache::default() })
    }

    /// Only reads, unlike a migration with nothing to do.
    async fn check_history(&self) -> Result<()> {
        let find = "SELECT checksum FROM _sqlx_migrations ORDER BY version";
        let (applied, known): (Vec<Vec<u8>>, _) = match &self.pools {
            Pools::Sqlite { readers, .. } => {
                (sqlx::query_scalar(find).fetch_all(readers).await?, migrations::for_sqlite())
            }
            Pools::Postgres { readers, .. } => {
                (sqlx::query_scalar(find).fetch_all(readers).await?, migrations::for_postgres())
            }
        };
        let is_ours = known.iter().map(|migration| &*migration.checksum).eq(applied.iter().map(Vec::as_slice));
        if is_ours { Ok(()) } else { Err(Error::Unreleased) }
    }

    async fn migrate(&self) -> Result<()> {
        match &self.pools {
            Pools::Sqlite { writer, .. } => migrations::for_sqlite().run(writer).await?,
            Pools::Postgres { readers, .. } => migrations::for_postgres().run(readers).await?,
        }
        Ok(())
    }

    /// A transaction whose `FOR UPDATE` reads lock what they find.
    pub async fn write(&self) -> Result<Session> {
        let link = match &self.pools {
            Pools::Sqlite { writer, turnstile, .. } => {
                // The connection comes first, so that this process does not hold the turnstile against others
                // while it waits only for itself.
                let connection = writer.acquire().await?;
                let _turn = turnstile.enter(SQLITE_PATIENCE).await?;
                let begin = Some(sqlx::SqlStr::from_static("BEGIN IMMEDIATE"));
                Link::SqliteTransaction(sqlx::Transaction::begin(connection, begin).await?)
            }
            Pools::Postgres { writers, .. } => Link::PostgresTransaction(writers.begin().await?),
        };
        Ok(Session::new(link, Use::Write, self.commons.clone()))
    }

    /// Reads that all see one moment.
    pub async fn snapshot(&self) -> Result<Session> {
        let link = match &self.pools {
            Pools::Sqlite { readers, .. } => Link::SqliteTransaction(readers.begin().await?),
            Pools::Postgres { readers, .. } => {
                Link::PostgresTransaction(readers.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?)
            }
        };
        Ok(Session::new(link, Use::Read, self.commons.clone()))
    }

    /// Reads that each see the latest commit.
    pub async fn read(&self) -> Result<Session> {
        let link = match &self.pools {
            Pools::Sqlite { readers, .. } => Link::Sqlite(readers.acquire().await?),
            Pools::Postgres { readers, .. } => Link::Postgres(readers.acquire().await?),
        };
        Ok(Session::new(link, Use::Read, self.commons.clone()))
    }

    /// Like [`Database::read`], for the workers' constant polling: every row is found by key, as a writer's are.
    pub async fn poll(&self) -> Result<Session> {
        let link = match &self.pools {
            Pools::Sqlite { readers, .. } => Link::Sqlite(readers.acquire().await?),
            Pools::Postgres { writers, .. } => Link::Postgres(writers.acquire().await?),
        };
        Ok(Session::new(link, Use::Poll, self.commons.clone()))
    }

    pub async fn close(&self) {
        match &self.pools {
            // The writer goes last, and folds the write-ahead log into the file.
            Pools::Sqlite { writer, readers, .. } => (readers.close().await, writer.close().await),
            Pools::Postgres { writers, readers } => (readers.close().await, writers.close().await),
        };
    }
}

async fn connect_sqlite(path: &Path) -> Result<Pools> {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(SQLITE_PATIENCE)
        .statement_cache_capacity(400)
        .row_buffer_size(1024)
        .disable_statement_logging();
    let writing = (options.clone().create_if_missing(true))
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("cache_size", "-32768")
        .pragma("temp_store", "MEMORY")
        .pragma("wal_autocheckpoint", "4096")
        .pragma("journal_size_limit", (64 << 20).to_string());
    let pool = |size| {
        let lasting = PoolOptions::new().idle_timeout(None).max_lifetime(None).test_before_acquire(false);
        lasting.max_connections(size).acquire_timeout(SQLITE_PATIENCE)
    };
    let writer: Pool<_> = pool(1).connect_with(writing).await?;
    let readers = pool(6).connect_lazy_with(options.pragma("query_only", "ON"));
    Ok(Pools::Sqlite { writer, readers, turnstile: Turnstile::beside(path)?.into() })
}

async fn connect_postgres(url: &url::Url) -> Result<Pools> {
    let options = PgConnectOptions::from_url(url)
        .map_err(|error| Error::Address(format!("the database address is not valid: {error}")))?
        .application_name("muster")
        .statement_cache_capacity(200)
        .disable_statement_logging();
    // A pool would retry in silence and then report a timeout, where this names the cause.
    let first = tokio::time::timeout(2 * POSTGRES_PATIENCE, options.connect()).await;
    first.map_err(|_| Error::Unavailable("the connection timed out".into()))??.close().await?;
    let pool = |size| PoolOptions::<sqlx::Postgres>::new().max_connections(size).acquire_timeout(POSTGRES_PATIENCE);
    let writers = pool(10)
        .after_connect(|connection, _| Box::pin(async { connection.execute(POSTGRES_WRITER_SETTINGS).await.map(drop) }))
        .connect_lazy_with(options.clone());
    Ok(Pools::Postgres { writers, readers: pool(6).connect_lazy_with(options) })
}
