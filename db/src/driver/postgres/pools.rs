//! The PostgreSQL connection pools for writers and for readers.

use super::address::Address;
use super::backend::{Backend, BackendManager};
use super::settings::{PLAN_SETTINGS, WRITER_TIMEOUTS};
use super::watchdog::CONNECTION_TIMEOUT;
use super::{Lease, PostgresConnection};
use crate::driver::SessionMode;
use crate::{Error, Result};
use deadpool::Runtime;
use deadpool::managed::{Pool, PoolError, QueueMode, TimeoutType};
use std::sync::Arc;
use tokio::time::timeout;

const MAX_WRITERS: usize = 12;
const MAX_READERS: usize = 6;

pub(in crate::driver) struct Pools {
    writers: Pool<BackendManager>,
    readers: Pool<BackendManager>,
}

impl Pools {
    /// Connections are made when they are first needed.
    pub(in crate::driver) fn new(url: &url::Url, application_name: &str) -> Result<Pools> {
        let address = Arc::new(Address::parse(url, application_name)?);
        let pool = |size, settings| {
            // Taking the connection that was used last keeps few of them open, each with its statements prepared.
            let pool = Pool::builder(BackendManager { address: address.clone(), settings }).queue_mode(QueueMode::Lifo);
            let pool = pool.wait_timeout(Some(CONNECTION_TIMEOUT)).create_timeout(Some(2 * CONNECTION_TIMEOUT));
            pool.max_size(size).runtime(Runtime::Tokio1).build().expect("the timeouts have their runtime")
        };
        let writers = pool(MAX_WRITERS, format!("{PLAN_SETTINGS}; {WRITER_TIMEOUTS}"));
        Ok(Pools { writers, readers: pool(MAX_READERS, PLAN_SETTINGS.into()) })
    }

    pub(in crate::driver) async fn acquire(&self, mode: SessionMode) -> Result<PostgresConnection> {
        let pool = if matches!(mode, SessionMode::Write | SessionMode::Poll) { &self.writers } else { &self.readers };
        let backend = Box::pin(pool.get()).await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            PoolError::Timeout(TimeoutType::Create) => Error::Unavailable("the connection timed out".into()),
            _ => Error::Unavailable("no connection became free in time".into()),
        })?;
        let mut lease = Lease::new(backend, pool.manager().address.clone());
        match mode {
            SessionMode::Write => lease.begin("BEGIN"),
            SessionMode::Snapshot => lease.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
            SessionMode::Poll | SessionMode::Read => {}
        }
        Ok(PostgresConnection(lease))
    }

    /// Closes the pools. The wait is limited, because connections may have stopped responding.
    pub(in crate::driver) async fn close(&self) {
        let mut idle = Vec::new();
        for pool in [&self.readers, &self.writers] {
            idle.extend(pool.retain(|_, _| false).removed);
            pool.close();
        }
        let _ = timeout(CONNECTION_TIMEOUT, futures::future::join_all(idle.into_iter().map(Backend::close))).await;
    }
}
