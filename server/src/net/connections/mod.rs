//! Accepts connections up to a limit. At the limit, the slowest connections are closed to make room for new ones.

mod transfer_rate;

use super::origin::Peer;
use super::tls::Certificate;
use axum::response::Response;
use futures::{FutureExt, StreamExt, stream};
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use transfer_rate::{MeteredStream, TransferRate};

/// The time allowed for a request's headers to arrive, from the connection's opening or its last response.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BUFFER_BYTES: usize = 128 << 10;
/// How long transfers may go on after a stop. Their clients resume them later.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(3);
/// The poll interval while there is no room for a new connection.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// File descriptors set aside for the database, scripts and workers. Each connection needs up to two more: its socket
/// and a file.
const RESERVED_FILE_DESCRIPTORS: u64 = 256;
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;

/// Answers HTTP requests. Each connection has its own clone.
pub(crate) trait Responder: Clone + Send + Sync + 'static {
    type Answer: Future<Output = Response> + Send;

    fn respond(&self, request: Request<Incoming>) -> Self::Answer;
}

impl<F, A> Responder for F
where
    F: Fn(Request<Incoming>) -> A + Clone + Send + Sync + 'static,
    A: Future<Output = Response> + Send,
{
    type Answer = A;

    fn respond(&self, request: Request<Incoming>) -> A {
        self(request)
    }
}

/// Marks a request that came in plain HTTP to a server that has a certificate.
#[derive(Clone, Copy)]
pub(crate) struct Unencrypted;

/// Returns `wanted`, or fewer connections if the limit on open files is too low and cannot be raised enough.
pub(crate) fn raise_connection_limit(wanted: u32) -> usize {
    let limit = getrlimit(Resource::Nofile);
    let needed = 2 * u64::from(wanted) + RESERVED_FILE_DESCRIPTORS;
    let current = limit.current.unwrap_or(u64::MAX);
    let raised = needed.min(limit.maximum.unwrap_or(u64::MAX));
    let is_raised = raised > current && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit }).is_ok();
    let files = if is_raised { raised } else { current };
    let max_connections = (files.saturating_sub(RESERVED_FILE_DESCRIPTORS) / 2).max(files / 4).min(wanted.into());
    if max_connections < wanted.into() {
        warn!(files, needed, max_connections, "the limit on open files allows too few connections; raise `ulimit -n`");
    }
    max_connections as usize
}

/// Serves HTTP. Returns once `stop` is cancelled and the open connections have ended or had `SHUTDOWN_GRACE_PERIOD` to do so.
pub(crate) async fn serve(
    listeners: Vec<TcpListener>,
    certificate: Option<Arc<Certificate>>,
    responder: impl Responder,
    max_connections: usize,
    stop: CancellationToken,
) {
    let mut open = OpenConnections::default();
    let arrivals_at = |listener: TcpListener| stream::poll_fn(move |context| listener.poll_accept(context).map(Some));
    let mut arrivals = stream::select_all(listeners.into_iter().map(arrivals_at));
    let accepting = async {
        while let Some(arrival) = arrivals.next().await {
            let (stream, peer) = match arrival {
                Ok((stream, address)) => (stream, Peer(address.ip())),
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    sleep(POLL_INTERVAL).await;
                    continue;
                }
            };
            open.make_room(max_connections).await;
            let rate = Arc::new(TransferRate::new());
            let responder = responder.clone();
            let stop = stop.clone();
            let stream = MeteredStream { stream, rate: rate.clone() };
            let task = match certificate.as_ref().map(|certificate| certificate.acceptor()) {
                None => open.tasks.spawn(serve_connection(stream, peer, None, responder, stop)),
                Some(acceptor) => open.tasks.spawn(serve_tls_or_plain(stream, peer, acceptor, responder, stop)),
            };
            open.rates.insert(task.id(), (task, rate));
        }
    };
    stop.run_until_cancelled(accepting).await;
    drop(arrivals);
    info!("stopping");
    if timeout(SHUTDOWN_GRACE_PERIOD, open.tasks.join_all()).await.is_err() {
        info!("closing the connections that are still open");
    }
}

/// Serves TLS or plain HTTP, depending on the first byte. Clients that were attached before https was turned on use
/// plain HTTP, and learn of https only from a reply.
async fn serve_tls_or_plain(
    stream: MeteredStream,
    peer: Peer,
    acceptor: TlsAcceptor,
    responder: impl Responder,
    stop: CancellationToken,
) {
    let mut first_byte = [0];
    let Ok(Ok(1)) = timeout(HEADER_TIMEOUT, stream.stream.peek(&mut first_byte)).await else { return };
    if first_byte != [TLS_HANDSHAKE] {
        serve_connection(stream, peer, Some(Unencrypted), responder, stop).await;
    } else if let Ok(Ok(stream)) = timeout(HEADER_TIMEOUT, acceptor.accept(stream)).await {
        serve_connection(stream, peer, None, responder, stop).await;
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    unencrypted: Option<Unencrypted>,
    responder: impl Responder,
    stop: CancellationToken,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_BUFFER_BYTES);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        if let Some(mark) = unencrypted {
            request.extensions_mut().insert(mark);
        }
        responder.respond(request).map(Ok::<_, Infallible>)
    });
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    // A broken connection is the client's concern, so the error is ignored.
    tokio::select! { biased; _ = &mut connection => return, () = stop.cancelled() => {} }
    connection.as_mut().graceful_shutdown();
    let _ = connection.await;
}

#[derive(Default)]
struct OpenConnections {
    tasks: JoinSet<()>,
    rates: HashMap<Id, (AbortHandle, Arc<TransferRate>)>,
}

impl OpenConnections {
    /// Waits until fewer than `max_connections` connections are open, closing slow ones. If none is slow, new connections wait in
    /// the kernel's backlog.
    async fn make_room(&mut self, max_connections: usize) {
        let mut next_check = Instant::now();
        loop {
            let ended = match self.tasks.try_join_next_with_id() {
                None if self.rates.len() < max_connections => return,
                None => {
                    if Instant::now() >= next_check {
                        self.close_slowest(max_connections / 8 + 1);
                        next_check = Instant::now() + POLL_INTERVAL;
                    }
                    timeout(POLL_INTERVAL, self.tasks.join_next_with_id()).await.ok().flatten()
                }
                ended => ended,
            };
            if let Some(ended) = ended {
                self.rates.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
        }
    }

    fn close_slowest(&self, max_count: usize) {
        let now = Instant::now();
        let deadlines = self.rates.values().map(|(task, rate)| (rate.fast_enough_until(), task));
        let mut too_slow = Vec::from_iter(deadlines.filter(|&(until, _)| until < now));
        too_slow.sort_unstable_by_key(|&(until, _)| until);
        for (_, task) in too_slow.iter().take(max_count) {
            task.abort();
        }
    }
}
