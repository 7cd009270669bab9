//! Runs the project's own daemons and periodic tasks, each on the one server that holds the lease for its host.

mod lease;
mod process;
mod supervisor;

use super::context::WorkerContext;
use super::failures::BEFORE_ALL_IDS;
use lease::DaemonLease;
use muster_config::{Config, Daemon};
use muster_db::WorkerKind;
use muster_project::Project;
use muster_project::error::Result;
use muster_project::scripts::daemons::{DaemonTable, configured_daemons, host_of, is_for_this_machine};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use supervisor::DaemonSupervisor;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Runs the daemons. Returns once the worker is stopped and every program that it started has ended.
pub(super) async fn run(worker: &WorkerContext) -> Result<()> {
    let mut seen = None::<Arc<Config>>;
    let mut configured = DaemonTable::new();
    let mut by_host = BTreeMap::<String, HostDaemons>::new();
    let mut obsolete_cleared = false;
    while !worker.stop.is_cancelled() {
        let config = worker.project.config();
        if seen.as_ref().is_none_or(|seen| !Arc::ptr_eq(seen, &config)) {
            configured = configured_daemons(&config);
            seen = Some(config);
            obsolete_cleared = false;
            for daemon in configured.values().filter(|daemon| is_for_this_machine(daemon)) {
                by_host.entry(host_of(daemon).into()).or_default();
            }
        }
        for (host, host_daemons) in &mut by_host {
            if let Err(error) = host_daemons.reconcile(worker, host, &configured).await {
                tracing::debug!(error = %format_args!("{error:#}"), "cannot take the lease on the daemons");
            }
        }
        obsolete_cleared = obsolete_cleared || clear_obsolete_failures(&worker.project, &configured).await.is_ok();
        worker.stop.run_until_cancelled(sleep(POLL_INTERVAL)).await;
    }
    futures::future::join_all(by_host.values_mut().map(HostDaemons::shut_down)).await;
    Ok(())
}

/// The lease and the daemons that this server runs for one `<host>`.
#[derive(Default)]
struct HostDaemons {
    lease: Option<DaemonLease>,
    running: BTreeMap<i64, (Daemon, CancellationToken, JoinHandle<()>)>,
}

impl HostDaemons {
    async fn reconcile(&mut self, worker: &WorkerContext, host: &str, configured: &DaemonTable) -> Result<()> {
        let wanted = || configured.iter().filter(|(_, daemon)| host_of(daemon) == host);
        if wanted().next().is_none() || self.lease.as_ref().is_some_and(|lease| lease.ended.is_cancelled()) {
            self.shut_down().await;
            return Ok(());
        }
        self.stop_matching(|id, daemon| configured.get(&id) != Some(daemon)).await;
        if self.lease.is_none() {
            self.lease = DaemonLease::take(&worker.project, host, &worker.stop).await?;
        }
        let Some(lease) = &self.lease else { return Ok(()) };
        for (&id, daemon) in wanted() {
            self.running.entry(id).or_insert_with(|| {
                let stop = lease.ended.child_token();
                let project = worker.project.clone();
                let supervisor = DaemonSupervisor { project, id, daemon: daemon.clone(), stop: stop.clone() };
                (daemon.clone(), stop, tokio::spawn(supervisor.run()))
            });
        }
        Ok(())
    }

    async fn stop_matching(&mut self, should_stop: impl Fn(i64, &Daemon) -> bool) {
        let removed = self.running.extract_if(.., |&id, (daemon, ..)| should_stop(id, daemon));
        let mut stopping = Vec::new();
        for (_, (_, stop, supervisor)) in removed {
            stop.cancel();
            stopping.push(supervisor);
        }
        futures::future::join_all(stopping).await;
    }

    async fn shut_down(&mut self) {
        self.stop_matching(|_, _| true).await;
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
    }
}

/// Deletes the stored failures of daemons that are no longer configured to run.
async fn clear_obsolete_failures(project: &Project, configured: &DaemonTable) -> Result<()> {
    let mut stored_failures = project
        .database
        .read()
        .await?
        .stored_failures(WorkerKind::RunDaemons, BEFORE_ALL_IDS, i32::MAX as usize)
        .await?;
    stored_failures.retain(|failure| !configured.contains_key(&failure.subject_id));
    if !stored_failures.is_empty() {
        let mut session = project.database.write().await?;
        session.delete_failures(&stored_failures).await?;
        session.commit().await?;
    }
    Ok(())
}
