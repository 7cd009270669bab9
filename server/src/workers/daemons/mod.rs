//! Runs the project's own daemons and periodic tasks, each on the one server that holds the lease for its host.

mod keeper;
mod lease;
mod process;

use super::shift::Shift;
use anyhow::Result;
use keeper::Keeper;
use lease::Lease;
use muster_config::{Config, Daemon};
use muster_db::Worker;
use muster_project::Project;
use muster_project::scripts::daemons::{Roster, host_of, is_for_this_machine, roster};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

const POLL: Duration = Duration::from_millis(500);

/// Runs the daemons. Returns once the worker is stopped and every program that it started has ended.
pub(super) async fn run(worker: &Shift) -> Result<()> {
    let mut seen = None::<Arc<Config>>;
    let mut configured = Roster::new();
    let mut by_host = BTreeMap::<String, Crew>::new();
    let mut obsolete_cleared = false;
    while !worker.stop.is_cancelled() {
        let config = worker.project.config();
        if seen.as_ref().is_none_or(|seen| !Arc::ptr_eq(seen, &config)) {
            configured = roster(&config);
            seen = Some(config);
            obsolete_cleared = false;
            for daemon in configured.values().filter(|daemon| is_for_this_machine(daemon)) {
                by_host.entry(host_of(daemon).into()).or_default();
            }
        }
        for (host, host_daemons) in &mut by_host {
            if let Err(error) = host_daemons.follow(worker, host, &configured).await {
                tracing::debug!("cannot take the lease on the daemons: {error:#}");
            }
        }
        obsolete_cleared = obsolete_cleared || forget_others(&worker.project, &configured).await.is_ok();
        worker.stop.run_until_cancelled(sleep(POLL)).await;
    }
    futures::future::join_all(by_host.values_mut().map(Crew::stand_down)).await;
    Ok(())
}

/// The lease and the daemons that this server runs for one `<host>`.
#[derive(Default)]
struct Crew {
    lease: Option<Lease>,
    kept: BTreeMap<i64, (Daemon, CancellationToken, JoinHandle<()>)>,
}

impl Crew {
    async fn follow(&mut self, worker: &Shift, host: &str, configured: &Roster) -> Result<()> {
        let wanted = || configured.iter().filter(|(_, daemon)| host_of(daemon) == host);
        if wanted().next().is_none() || self.lease.as_ref().is_some_and(|lease| lease.over.is_cancelled()) {
            self.stand_down().await;
            return Ok(());
        }
        self.dismiss(|id, daemon| configured.get(&id) != Some(daemon)).await;
        if self.lease.is_none() {
            self.lease = Lease::take(&worker.project, host, &worker.stop).await?;
        }
        let Some(lease) = &self.lease else { return Ok(()) };
        for (&id, daemon) in wanted() {
            self.kept.entry(id).or_insert_with(|| {
                let stop = lease.over.child_token();
                let supervisor =
                    Keeper { project: worker.project.clone(), id, daemon: daemon.clone(), stop: stop.clone() };
                (daemon.clone(), stop, tokio::spawn(supervisor.run()))
            });
        }
        Ok(())
    }

    async fn dismiss(&mut self, should_stop: impl Fn(i64, &Daemon) -> bool) {
        let removed = self.kept.extract_if(.., |&id, (daemon, ..)| should_stop(id, daemon));
        let mut stopping = Vec::new();
        for (_, (_, stop, supervisor)) in removed {
            stop.cancel();
            stopping.push(supervisor);
        }
        futures::future::join_all(stopping).await;
    }

    async fn stand_down(&mut self) {
        self.dismiss(|_, _| true).await;
        if let Some(lease) = self.lease.take() {
            lease.give_back().await;
        }
    }
}

/// Deletes the stored failures of daemons that are no longer configured to run.
async fn forget_others(project: &Project, configured: &Roster) -> Result<()> {
    let mut stored_failures =
        project.database.read().await?.troubles(Worker::RunDaemons, -1, i32::MAX as usize).await?;
    stored_failures.retain(|failure| !configured.contains_key(&failure.subject_id));
    if !stored_failures.is_empty() {
        let mut session = project.database.write().await?;
        session.forget_troubles(&stored_failures).await?;
        session.commit().await?;
    }
    Ok(())
}
