//! Pipelines the statements of a PostgreSQL connection that is in use.
//!
//! A statement is sent at once, without waiting for the answers to earlier ones, and the server runs them in the order
//! of sending. Nobody waits for a write that returns no rows: the next read or the commit returns its error.

use super::address::Address;
use super::backend::{BackendManager, StatementKey};
use super::values::Query;
use super::watchdog::{CONNECTION_TIMEOUT, await_response};
use crate::{Error, Result};
use deadpool::managed::Object;
use futures::future::{BoxFuture, MaybeDone, maybe_done};
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use tokio::sync::{Mutex, SetOnce};
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Row, Statement};

/// A write waits for the earlier ones once they have this many rows, which bounds the memory of a bulk load.
const MAX_UNCONFIRMED_ROWS: usize = 8192;

type Response<T> = std::result::Result<T, tokio_postgres::Error>;

/// A connection taken from the pool. Dropping it rolls back any transaction.
pub(super) struct Lease {
    /// It is `None` only while the lease is dropped. The unconfirmed writes hold the other references.
    backend: Option<Arc<Object<BackendManager>>>,
    address: Arc<Address>,
    is_in_transaction: bool,
    /// A statement holds this lock until it is sent. The lock is fair, so statements keep the order of their calls even
    /// if one must first be prepared.
    unconfirmed: Mutex<UnconfirmedWrites>,
    /// The error that ended the transaction, or that made the connection unusable.
    failure: SetOnce<Error>,
    /// How many responses were begun and not read to their end. The connection is reused only if there is none.
    unfinished: AtomicUsize,
}

/// The writes that have been sent, and whose responses have not been read.
#[derive(Default)]
struct UnconfirmedWrites {
    responses: Vec<MaybeDone<BoxFuture<'static, Response<()>>>>,
    rows: usize,
}

impl UnconfirmedWrites {
    fn send(&mut self, write: impl Future<Output = Response<()>> + Send + 'static, rows: usize) {
        let mut response = maybe_done(write.boxed());
        send(Pin::new(&mut response));
        self.responses.push(response);
        self.rows += rows;
    }
}

/// Sends a statement, which tokio-postgres does when its future is first polled.
fn send(response: Pin<&mut MaybeDone<impl Future>>) {
    response.now_or_never();
}

async fn receive<F: Future>(mut response: Pin<&mut MaybeDone<F>>) -> F::Output {
    response.as_mut().await;
    response.take_output().expect("a response is received only once")
}

impl Lease {
    pub(super) fn new(backend: Object<BackendManager>, address: Arc<Address>) -> Lease {
        Lease {
            backend: Some(backend.into()),
            address,
            is_in_transaction: false,
            unconfirmed: Mutex::default(),
            failure: SetOnce::new(),
            unfinished: 0.into(),
        }
    }

    fn backend(&self) -> &Arc<Object<BackendManager>> {
        self.backend.as_ref().expect("it is there until the lease is dropped")
    }

    pub(super) fn begin(&mut self, statement: &str) {
        self.is_in_transaction = true;
        self.send_script(statement.into());
    }

    pub(super) async fn commit(mut self) -> Result<()> {
        if self.is_in_transaction {
            self.check_usable()?;
            // The statement that was given up may have failed, and PostgreSQL would roll back without an error.
            if *self.unfinished.get_mut() > 0 {
                return Err(Error::Statement("a transaction cannot commit after a statement was given up".into()));
            }
            // After a failed write, PostgreSQL answers COMMIT by rolling back, and the write's error is returned.
            self.run_script("COMMIT".into()).await?;
            self.is_in_transaction = false;
        }
        Ok(())
    }

    pub(super) async fn run_script(&mut self, script: String) -> Result<()> {
        self.check_usable()?;
        self.send_script(script);
        let writes = std::mem::take(self.unconfirmed.get_mut());
        self.confirm(writes).await
    }

    fn send_script(&mut self, script: String) {
        let backend = self.backend().clone();
        self.unconfirmed.get_mut().send(async move { backend.client.batch_execute(&script).await }, 0);
    }

    /// Sends a write of `rows` rows, and returns without waiting for it.
    pub(super) async fn write(&self, query: Query, rows: usize) -> Result<()> {
        let mut unconfirmed = self.unconfirmed.lock().await;
        if unconfirmed.rows >= MAX_UNCONFIRMED_ROWS {
            self.confirm(std::mem::take(&mut unconfirmed)).await?;
        }
        let statement = self.prepare(query.key, &mut unconfirmed).await?;
        let backend = self.backend().clone();
        unconfirmed.send(async move { backend.client.execute_raw(&statement, query.values).map_ok(drop).await }, rows);
        // A write that cannot be encoded never reaches the server, which would commit the others without it.
        if matches!(unconfirmed.responses.last(), Some(MaybeDone::Done(Err(_)))) {
            self.confirm(std::mem::take(&mut unconfirmed)).await?;
        }
        Ok(())
    }

    pub(super) async fn read<E: From<Error>>(
        &self,
        query: Query,
        mut callback: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut unconfirmed = self.unconfirmed.lock().await;
        let statement = self.prepare(query.key, &mut unconfirmed).await?;
        // This stays counted if the future is dropped, or `callback` fails, before the response has ended.
        self.unfinished.fetch_add(1, Relaxed);
        let mut response = pin!(maybe_done(self.backend().client.query_raw(&statement, query.values)));
        send(response.as_mut());
        let writes = std::mem::take(&mut *unconfirmed);
        drop(unconfirmed);
        let outcome = 'reading: {
            let rows = match self.confirm(writes).and_then(|()| self.wait(receive(response))).await {
                Ok(rows) => rows,
                Err(error) => break 'reading Err(error),
            };
            let mut rows = pin!(rows);
            loop {
                match self.wait(rows.try_next()).await {
                    Ok(Some(row)) => callback(row)?,
                    end => break end.map(drop),
                }
            }
        };
        self.unfinished.fetch_sub(1, Relaxed);
        Ok(outcome?)
    }

    async fn prepare(&self, key: StatementKey, writes: &mut UnconfirmedWrites) -> Result<Statement> {
        self.check_usable()?;
        if let Some(statement) = self.backend().prepared(&key).await {
            return Ok(statement);
        }
        // Responses arrive in order, so one that nobody reads could hold up this one.
        self.confirm(std::mem::take(writes)).await?;
        Box::pin(self.wait(self.backend().prepare(key))).await
    }

    async fn confirm(&self, writes: UnconfirmedWrites) -> Result<()> {
        for mut response in writes.responses {
            self.wait(receive(Pin::new(&mut response))).await?;
        }
        Ok(())
    }

    fn check_usable(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    async fn wait<T>(&self, response: impl Future<Output = Response<T>>) -> Result<T> {
        self.unfinished.fetch_add(1, Relaxed);
        let (error, is_reusable) = match await_response(&self.address, response).await {
            Some(Ok(value)) => {
                self.unfinished.fetch_sub(1, Relaxed);
                return Ok(value);
            }
            // The cause is the failure of an earlier statement, whose caller is about to read it.
            Some(Err(error)) if error.code() == Some(&SqlState::IN_FAILED_SQL_TRANSACTION) => {
                (timeout(CONNECTION_TIMEOUT, self.failure.wait()).await.cloned().unwrap_or(error.into()), true)
            }
            // A server that refuses writes has become a standby.
            Some(Err(error)) => {
                let is_standby = error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION);
                (error.into(), !is_standby)
            }
            None => (Error::Unavailable("the connection stopped responding".into()), false),
        };
        self.unfinished.fetch_sub(is_reusable.into(), Relaxed);
        if self.is_in_transaction || !is_reusable {
            let _ = self.failure.set(error.clone());
        }
        Err(error)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.unconfirmed.get_mut().responses.clear();
        let Some(backend) = self.backend.take().and_then(Arc::into_inner) else { return };
        match *self.unfinished.get_mut() == 0 {
            true if self.is_in_transaction => drop(tokio::spawn(async move {
                let rollback = timeout(CONNECTION_TIMEOUT, backend.client.batch_execute("ROLLBACK")).await;
                give_back(backend, matches!(rollback, Ok(Ok(()))));
            })),
            is_reusable => give_back(backend, is_reusable),
        }
    }
}

fn give_back(mut backend: Object<BackendManager>, is_reusable: bool) {
    backend.idle_since = Instant::now();
    if !is_reusable {
        Object::take(backend).abandon();
    }
}
