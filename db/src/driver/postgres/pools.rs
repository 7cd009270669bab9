//! The PostgreSQL connection pools for writers and for readers.

use super::{Lease, PostgresConnection};
use crate::driver::SessionMode;
use crate::{Error, Result};
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, PgPool, Postgres};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

pub(super) const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection that has been idle for less than this is not tested before it is reused.
const MAX_IDLE_WITHOUT_PING: Duration = Duration::from_millis(100);
const PING_TIMEOUT: Duration = Duration::from_secs(1);
/// These settings make a writer find all its rows by key. Otherwise PostgreSQL plans a scan while a table is small, and
/// keeps that plan as the table grows. The two timeouts keep a stalled server from blocking the others.
const WRITER_SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; \
    SET enable_mergejoin = off; SET enable_bitmapscan = off; SET enable_material = off; SET jit = off; \
    SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '30s'";

pub(in crate::driver) struct Pools {
    writers: PgPool,
    readers: PgPool,
    options: Arc<PgConnectOptions>,
}

impl Pools {
    pub(in crate::driver) async fn connect(url: &url::Url, application_name: &str) -> Result<Pools> {
        let options = PgConnectOptions::from_url(url)
            .map_err(|error| Error::Address(format!("the database address is not valid: {error}")))?
            .application_name(application_name)
            .statement_cache_capacity(200)
            .disable_statement_logging();
        // Connect once directly to learn the cause of any failure. A pool would retry silently and report only a
        // timeout.
        let first = timeout(2 * CONNECTION_TIMEOUT, options.connect()).await;
        first.map_err(|_| Error::Unavailable("the connection timed out".into()))??.close().await?;
        let pool = |size| {
            let pool = PoolOptions::<Postgres>::new().max_connections(size).acquire_timeout(CONNECTION_TIMEOUT);
            pool.test_before_acquire(false).before_acquire(|connection, metadata| {
                Box::pin(async move {
                    Ok(metadata.idle_for < MAX_IDLE_WITHOUT_PING
                        || matches!(timeout(PING_TIMEOUT, connection.ping()).await, Ok(Ok(()))))
                })
            })
        };
        let writers = pool(10)
            .after_connect(|connection, _| Box::pin(async { connection.execute(WRITER_SETTINGS).await.map(drop) }))
            .connect_lazy_with(options.clone());
        Ok(Pools { writers, readers: pool(6).connect_lazy_with(options.clone()), options: options.into() })
    }

    pub(in crate::driver) async fn acquire(&self, mode: SessionMode) -> Result<PostgresConnection> {
        let pool = if matches!(mode, SessionMode::Write | SessionMode::Poll) { &self.writers } else { &self.readers };
        let mut lease = Lease::new(pool.acquire().await?, self.options.clone());
        match mode {
            SessionMode::Write => lease.begin("BEGIN").await?,
            SessionMode::Snapshot => lease.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?,
            SessionMode::Poll | SessionMode::Read => {}
        }
        Ok(PostgresConnection(lease))
    }

    /// Closes the pools. The wait is limited, because connections may have stopped responding.
    pub(in crate::driver) async fn close(&self) {
        let _ = timeout(CONNECTION_TIMEOUT, futures::future::join(self.readers.close(), self.writers.close())).await;
    }
}
