//! One open connection to PostgreSQL with its prepared statements, and how a pool makes and tests such connections.

use super::address::Address;
use super::settings::MAX_PLAN_AGE;
use crate::{Error, Result};
use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Statement};

/// A connection that has been idle for less than this is not tested before it is reused.
const MAX_IDLE_WITHOUT_PING: Duration = Duration::from_millis(100);
const PING_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_PREPARED_STATEMENTS: usize = 400;

/// The text of a statement and the types of its parameters.
pub(super) type StatementKey = (String, Vec<Type>);

pub(super) struct Backend {
    pub(super) client: Client,
    pub(super) idle_since: Instant,
    plans_discarded_at: Instant,
    task: AbortHandle,
    prepared: Mutex<HashMap<StatementKey, Statement>>,
}

impl Backend {
    pub(super) async fn prepared(&self, key: &StatementKey) -> Option<Statement> {
        self.prepared.lock().await.get(key).cloned()
    }

    pub(super) async fn prepare(&self, key: StatementKey) -> std::result::Result<Statement, tokio_postgres::Error> {
        let statement = self.client.prepare_typed(&key.0, &key.1).await?;
        let mut prepared = self.prepared.lock().await;
        if prepared.len() >= MAX_PREPARED_STATEMENTS {
            prepared.clear();
        }
        prepared.insert(key, statement.clone());
        Ok(statement)
    }

    /// Closes the socket without waiting for the server, which may never answer.
    pub(super) fn abandon(&self) {
        self.task.abort();
    }

    /// Says goodbye to the server, and returns once the socket is closed.
    pub(super) async fn close(self) {
        let Backend { client, task, prepared, .. } = self;
        drop((prepared, client));
        while !task.is_finished() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

pub(super) struct BackendManager {
    pub(super) address: Arc<Address>,
    /// The statements that each new connection runs.
    pub(super) settings: String,
}

impl Manager for BackendManager {
    type Type = Backend;
    type Error = Error;

    async fn create(&self) -> Result<Backend> {
        let (client, task) = self.address.connect().await.map_err(Error::connecting)?;
        client.batch_execute(&self.settings).await?;
        let now = Instant::now();
        Ok(Backend { client, task, idle_since: now, plans_discarded_at: now, prepared: Mutex::default() })
    }

    async fn recycle(&self, backend: &mut Backend, _: &Metrics) -> RecycleResult<Error> {
        let is_fresh = backend.idle_since.elapsed() < MAX_IDLE_WITHOUT_PING && !backend.client.is_closed();
        let has_old_plans = backend.plans_discarded_at.elapsed() > MAX_PLAN_AGE;
        if has_old_plans {
            backend.plans_discarded_at = Instant::now();
        } else if is_fresh {
            return Ok(());
        }
        let ping = backend.client.batch_execute(if has_old_plans { "DISCARD PLANS" } else { "" });
        if matches!(timeout(PING_TIMEOUT, ping).await, Ok(Ok(()))) {
            return Ok(());
        }
        backend.abandon();
        Err(RecycleError::message("the connection is lost"))
    }
}
