//! Starts all parts of a running project, and stops them in order.

use crate::http::{self, RequestMetrics, Server};
use crate::net::connections;
use crate::net::rate_limits::RateLimits;
use crate::net::tls::Certificate;
use crate::rounds::Rounds;
use crate::rounds::concurrent::ConcurrentRounds;
use crate::rounds::scheduling::SchedulerRound;
use crate::rounds::uploads::{LookupRound, RecordingRound, UploadRounds};
use crate::rounds::wakeups::Wakeups;
use crate::workers::housekeeping::run_housekeeping;
use crate::workers::keep_running;
use anyhow::{Result, anyhow, bail};
use muster_db::{MasterUrls, WorkerKind};
use muster_project::Project;
use muster_project::master_url::former_urls;
use muster_protocol::MasterUrl;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::info;

const LISTEN_BACKLOG: u32 = 4096;
const OUTDATED_CHECK_INTERVAL: Duration = Duration::from_secs(1);

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    bind(address).map_err(|error| {
        let port = address.port();
        let cause = match error.kind() {
            ErrorKind::AddrInUse => format!("port {port} is in use; stop the program that has it, or"),
            ErrorKind::PermissionDenied => format!("port {port} needs privileges; grant them, or"),
            _ => format!("{error};"),
        };
        anyhow!("cannot listen on {address}: {cause} choose another address with --listen")
    })
}

/// Returns once `stop` is cancelled and every transaction in flight has finished. It stops by itself, and fails, if a
/// newer release migrates the database or the project moves to another master URL.
pub async fn serve(
    project: Arc<Project>,
    listener: TcpListener,
    workers: &[WorkerKind],
    stop: CancellationToken,
) -> Result<()> {
    // Nobody could sign up or log in while the terms of use are unreadable.
    project.terms().await?;
    let addresses = project.claim_master_url().await?;
    let certificate = project.config().site.tls.as_ref().map(|files| Certificate::load(&project.folder, files));
    let certificate = certificate.transpose()?.map(Arc::new);
    let metrics = RequestMetrics::new()?;
    let tasks = TaskTracker::new();
    let wakeups = Arc::new(Wakeups::default());
    if let Err(error) = project.refresh_tools() {
        tracing::warn!(error = %format_args!("{error:#}"), "work generators may run a different muster binary than this one");
    }
    tasks.spawn(stop.clone().run_until_cancelled_owned(project.clone().watch_config_files().await));
    let capacity = project.config().capacity;
    // Rounds, which serve many requests with one transaction, stop after the routes, so that every request is answered.
    let routes_closed = CancellationToken::new();
    let start_rounds = |round| {
        let (queue, running) = Rounds::new(round, capacity.max_waiting_requests, routes_closed.clone());
        spawn_on_own_thread(&tasks, running);
        queue
    };
    let queues = SchedulerRound::all(&project, &wakeups, &addresses).into_iter().map(start_rounds).collect();
    let scheduling = ConcurrentRounds::new(queues, capacity.max_waiting_requests);
    let (recording, running) =
        Rounds::new(RecordingRound(project.database.clone()), capacity.max_connections, routes_closed.clone());
    spawn_on_own_thread(&tasks, running);
    let (lookup, running) =
        Rounds::new(LookupRound(project.database.clone()), capacity.max_connections, routes_closed.clone());
    spawn_on_own_thread(&tasks, running);
    for &worker in workers {
        spawn_on_own_thread(
            &tasks,
            keep_running(project.clone(), worker, workers.into(), wakeups.clone(), stop.clone()),
        );
    }
    if let Some(certificate) = certificate.clone() {
        tasks.spawn(stop.clone().run_until_cancelled_owned(certificate.reload_on_change(project.clone())));
    }

    let outdated =
        spawn_on_own_thread(&tasks, stop_if_outdated(project.clone(), addresses.current.clone(), stop.clone()));

    let former_urls = former_urls(&addresses);
    let mut listeners = listen_on_former_ports(&project, listener.local_addr()?, &former_urls);
    info!(url = %project.config().master_url, address = %listener.local_addr()?, "serving");
    listeners.push(listener);
    let rate_limits = Arc::new(RateLimits::new());
    // The future is large, and a debug build would copy it onto the stack in each function that wraps it.
    let housekeeping = Box::pin(run_housekeeping(project.clone(), rate_limits.clone()));
    spawn_on_own_thread(&tasks, stop.clone().run_until_cancelled_owned(housekeeping));
    let server = Arc::new(Server {
        project,
        scheduling,
        uploads: UploadRounds::new(lookup, recording),
        workers: workers.into(),
        rate_limits,
        metrics,
        former_urls,
    });
    let max_connections = connections::raise_connection_limit(capacity.max_connections);
    tokio::spawn(connections::serve(listeners, certificate, http::responder(server), max_connections, stop)).await?;
    routes_closed.cancel();
    tasks.close();
    tasks.wait().await;
    outdated.await?
}

/// Listens on the ports of former master URLs. A server that is not on its master URL's port skips this, because it is
/// behind a proxy, which must forward the former ports too.
fn listen_on_former_ports(project: &Project, own_address: SocketAddr, former_urls: &[MasterUrl]) -> Vec<TcpListener> {
    let config = project.config();
    if own_address.port() != config.master_url.port() {
        return Vec::new();
    }
    let servable = former_urls.iter().filter(|url| config.site.tls.is_some() || !url.is_secure());
    let ports = muster_project::distinct(servable.map(MasterUrl::port).filter(|&port| port != own_address.port()));
    let mut listeners = Vec::new();
    for port in ports {
        match bind(SocketAddr::new(own_address.ip(), port)) {
            Ok(listener) => listeners.push(listener),
            Err(error) => tracing::warn!(
                port, %error,
                "cannot listen on the port of an earlier master URL; forward it to this server, or its clients cannot connect"
            ),
        }
    }
    listeners
}

/// Runs a Tokio task on its own thread. Use it for database-heavy work, because SQLite calls block the thread.
fn spawn_on_own_thread<T: Send + 'static>(
    tasks: &TaskTracker,
    task: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    tasks.spawn_blocking(|| tokio::runtime::Handle::current().block_on(task))
}

/// Stops the server, and returns the reason, once it must no longer serve: a newer release has migrated the database,
/// to which this one would write rows in the old format, or the stored master URL differs from `served_url`.
async fn stop_if_outdated(project: Arc<Project>, served_url: String, stop: CancellationToken) -> Result<()> {
    let watch = async {
        let _stop = stop.drop_guard_ref();
        loop {
            sleep(OUTDATED_CHECK_INTERVAL).await;
            if let Err(newer @ muster_db::Error::Newer { .. }) = project.database.check_format().await {
                return Err(newer.into());
            }
            match async { project.database.read().await?.master_urls().await }.await {
                Ok(Some(MasterUrls { current, .. })) if current != served_url => {
                    bail!("the project has moved to {current}; start this server again with that as its <master_url>");
                }
                // This fails, and is tried again, for as long as the database is read-only.
                Ok(None) => drop(project.record_master_url().await),
                _ => {}
            }
        }
    };
    stop.run_until_cancelled(watch).await.unwrap_or(Ok(()))
}
