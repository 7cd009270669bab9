//! Takes in connections, as many as there is room for. When it is full, the slowest make way for newcomers.

use crate::limits::Peer;
use crate::tls::Certificate;
use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

/// For a request's head to arrive, from when its connection is opened or has had its last answer.
const HEAD_PATIENCE: Duration = Duration::from_secs(30);
const LARGEST_BUFFER: usize = 128 << 10;
/// How long transfers may go on after a stop. Their clients resume them later.
const GRACE: Duration = Duration::from_secs(3);
/// A connection that keeps up this many bytes a second is never closed to make room.
const LEAST_RATE: u64 = 1000;
/// What it may fall behind that rate, and how far ahead of it it can get.
const HEAD_START: Duration = Duration::from_secs(1);
const LONGEST_LEAD: Duration = Duration::from_secs(30);
/// Files that the database, scripts and workers may have open. Each connection may need one beside its socket.
const OTHER_FILES: u64 = 256;

/// As many as are wanted, or as this process may open files for.
pub(crate) fn room_for(wanted: u32) -> usize {
    let (limit, needed) = (getrlimit(Resource::Nofile), 2 * u64::from(wanted) + OTHER_FILES);
    let (current, raised) = (limit.current.unwrap_or(u64::MAX), needed.min(limit.maximum.unwrap_or(u64::MAX)));
    let is_raised = raised > current && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit }).is_ok();
    let files = if is_raised { raised } else { current };
    let room = (files.saturating_sub(OTHER_FILES) / 2).max(files / 4).min(wanted.into());
    if room < wanted.into() {
        warn!(
            "this process may open {files} files, which is room for {room} connections; raise `ulimit -n` to {needed}"
        );
    }
    room as usize
}

/// Returns once `stop` is cancelled, and the open connections have had their grace.
pub(crate) async fn serve(
    listener: TcpListener,
    certificate: Option<Arc<Certificate>>,
    routes: Router,
    room: usize,
    stop: CancellationToken,
) {
    let mut open = Open::default();
    let accepting = async {
        loop {
            let (stream, peer) = match listener.accept().await {
                Ok((stream, address)) => (stream, Peer(address.ip())),
                Err(why) => {
                    warn!("cannot take a connection: {why}");
                    sleep(HEAD_START / 10).await;
                    continue;
                }
            };
            open.make_room(room).await;
            let (pace, routes, stop) = (Arc::new(Pace::new()), routes.clone(), stop.clone());
            let stream = Paced { stream, pace: pace.clone() };
            let task = match certificate.as_ref().map(|it| it.acceptor()) {
                None => open.tasks.spawn(converse(stream, peer, routes, stop)),
                Some(acceptor) => open.tasks.spawn(async move {
                    if let Ok(Ok(stream)) = timeout(HEAD_PATIENCE, acceptor.accept(stream)).await {
                        converse(stream, peer, routes, stop).await;
                    }
                }),
            };
            open.paces.insert(task.id(), (task, pace));
        }
    };
    stop.run_until_cancelled(accepting).await;
    drop(listener);
    info!("stopping");
    if timeout(GRACE, open.tasks.join_all()).await.is_err() {
        info!("closing the connections that are still open");
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer, routes: Router, stop: CancellationToken) {
    let (mut http, routes) = (http1::Builder::new(), TowerToHyperService::new(routes));
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(LARGEST_BUFFER);
    let answer = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), answer));
    // How a connection broke is its client's concern.
    tokio::select! { biased; _ = &mut connection => return, () = stop.cancelled() => {} }
    connection.as_mut().graceful_shutdown();
    let _ = connection.await;
}

#[derive(Default)]
struct Open {
    tasks: JoinSet<()>,
    paces: HashMap<Id, (AbortHandle, Arc<Pace>)>,
}

impl Open {
    /// While all keep up, newcomers wait in the system's backlog.
    async fn make_room(&mut self, room: usize) {
        let mut next_look = Instant::now();
        loop {
            let ended = match self.tasks.try_join_next_with_id() {
                None if self.paces.len() < room => return,
                None => {
                    if Instant::now() >= next_look {
                        self.close_slowest(room / 8 + 1);
                        next_look = Instant::now() + HEAD_START / 10;
                    }
                    timeout(HEAD_START / 10, self.tasks.join_next_with_id()).await.ok().flatten()
                }
                ended => ended,
            };
            ended.map(|ended| self.paces.remove(&ended.map_or_else(|why| why.id(), |(id, ())| id)));
        }
    }

    fn close_slowest(&self, most: usize) {
        let now = Instant::now();
        let mut behind: Vec<_> =
            self.paces.values().map(|(task, pace)| (pace.earned_until(), task)).filter(|it| it.0 < now).collect();
        behind.sort_unstable_by_key(|it| it.0);
        behind.iter().take(most).for_each(|it| it.1.abort());
    }
}

struct Pace {
    opened: Instant,
    /// The time after opening for which its bytes have paid.
    earned_millis: AtomicU64,
}

impl Pace {
    fn new() -> Pace {
        Pace { opened: Instant::now(), earned_millis: (HEAD_START.as_millis() as u64).into() }
    }

    fn earned_until(&self) -> Instant {
        self.opened + Duration::from_millis(self.earned_millis.load(Relaxed))
    }

    fn count(&self, bytes: usize) {
        let most = (self.opened.elapsed() + LONGEST_LEAD).as_millis() as u64;
        self.earned_millis
            .store(most.min(self.earned_millis.load(Relaxed) + bytes as u64 * 1000 / LEAST_RATE), Relaxed);
    }

    fn count_written(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        written.map_ok(|bytes| {
            self.count(bytes);
            bytes
        })
    }
}

struct Paced {
    stream: TcpStream,
    pace: Arc<Pace>,
}

impl AsyncRead for Paced {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        Pin::new(&mut self.stream).poll_read(task, buffer).map_ok(|()| self.pace.count(buffer.filled().len() - before))
    }
}

impl AsyncWrite for Paced {
    fn poll_write(self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(task, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Paced { stream, pace } = self.get_mut();
        pace.count_written(Pin::new(stream).poll_write_vectored(task, pieces))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
