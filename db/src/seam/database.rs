//! Opens either database, and starts sessions on it.

use super::session::{Link, Use};
use super::{Location, MIGRATIONS, Session, migrations, postgres, sqlite};
use crate::commons::CommonsCache;
use crate::{Error, Result};
use std::sync::Arc;

#[derive(Clone)]
pub struct Database {
    pools: Arc<Pools>,
    commons: CommonsCache,
}

enum Pools {
    Sqlite(sqlite::Pools),
    Postgres(postgres::Pools),
}

impl Database {
    /// Opens a project's database, bringing an older format up to date.
    pub async fn open(location: &Location) -> Result<Database> {
        Database::open_with(location, MIGRATIONS).await
    }

    /// The same, as a release with these migrations would.
    pub async fn open_with(location: &Location, history: &[&str]) -> Result<Database> {
        if matches!(location, Location::Sqlite(path) if !path.exists()) {
            return Err(Error::NoProject);
        }
        let database = Database::connect(location).await?;
        let format = migrations::format_of(&mut database.read().await?, history).await;
        match format {
            Ok(format) if format == history.len() => {}
            Ok(_) => migrations::apply(database.write().await?, history).await?,
            Err(Error::Statement(why)) if why.contains("no such table") || why.contains("does not exist") => {
                return Err(Error::NoProject);
            }
            Err(error) => return Err(error),
        }
        Ok(database)
    }

    /// Opens a database that may be empty, and gives it the schema.
    pub async fn create(location: &Location) -> Result<Database> {
        let database = Database::connect(location).await?;
        migrations::apply(database.write().await?, MIGRATIONS).await?;
        Ok(database)
    }

    /// Fails with [`Error::Newer`] if a later release has migrated it since it was opened.
    pub async fn check_format(&self) -> Result<()> {
        migrations::format_of(&mut self.read().await?, MIGRATIONS).await.map(drop)
    }

    pub(crate) async fn connect(location: &Location) -> Result<Database> {
        let pools = match location {
            Location::Sqlite(path) => Pools::Sqlite(sqlite::Pools::open(path)?),
            Location::Postgres(url) => Pools::Postgres(postgres::Pools::connect(url).await?),
        };
        Ok(Database { pools: pools.into(), commons: CommonsCache::default() })
    }

    /// A transaction whose `FOR UPDATE` reads lock what they find.
    pub async fn write(&self) -> Result<Session> {
        self.session(Use::Write).await
    }

    /// Reads that all see one moment.
    pub async fn snapshot(&self) -> Result<Session> {
        self.session(Use::Snapshot).await
    }

    /// Reads that each see the latest commit.
    pub async fn read(&self) -> Result<Session> {
        self.session(Use::Read).await
    }

    /// Like [`Database::read`], for what is asked all the time: every row is found by key, as a writer's are.
    pub async fn poll(&self) -> Result<Session> {
        self.session(Use::Poll).await
    }

    async fn session(&self, purpose: Use) -> Result<Session> {
        let link = match &*self.pools {
            Pools::Sqlite(pools) => Link::Sqlite(pools.link(purpose).await?),
            Pools::Postgres(pools) => Link::Postgres(pools.link(purpose).await?),
        };
        Ok(Session::new(link, purpose, self.commons.clone()))
    }

    pub async fn close(&self) {
        match &*self.pools {
            Pools::Sqlite(pools) => pools.close().await,
            Pools::Postgres(pools) => pools.close().await,
        }
    }
}
