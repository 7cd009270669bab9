//! The lease on running one host's daemons. A server that cannot renew it stops them before another can take it.

use crate::workers::main_loop::LEASE_DURATION;
use muster_project::Project;
use muster_project::error::Result;
use muster_project::scripts::group::KILL_GRACE_PERIOD;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
/// A margin for clock differences between servers.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(3);

pub(super) struct DaemonLease {
    /// Cancelled when the daemons must end.
    pub(super) ended: CancellationToken,
    claim: LeaseClaim,
    renewing: JoinHandle<()>,
}

#[derive(Clone)]
struct LeaseClaim {
    project: Arc<Project>,
    host: String,
    /// A random number that tells this server's lease from another's.
    holder: i64,
}

impl DaemonLease {
    /// Takes the lease, or returns `None` if another server holds it.
    pub(super) async fn take(
        project: &Arc<Project>,
        host: &str,
        stop: &CancellationToken,
    ) -> Result<Option<DaemonLease>> {
        let leased_until = project.database.poll().await?.daemons_leased_until(host).await?;
        if leased_until.is_some_and(|end| end > muster_project::now()) {
            return Ok(None);
        }
        let claim = LeaseClaim { project: project.clone(), host: host.into(), holder: rand::random() };
        let Some(good_until) = claim.clone().acquire().await? else { return Ok(None) };
        tracing::info!(machine = claim.machine(), "this server now runs the project's daemons");
        let ended = stop.child_token();
        let renewing = tokio::spawn(claim.clone().renew(good_until, ended.clone()));
        Ok(Some(DaemonLease { ended, claim, renewing }))
    }

    /// Releases the lease so that the next server need not wait. If that fails, the lease expires by itself.
    pub(super) async fn release(self) {
        self.ended.cancel();
        let _ = self.renewing.await;
        let LeaseClaim { project, host, holder } = &self.claim;
        let releasing = async {
            let mut session = project.database.write().await?;
            session.release_daemons(host, *holder).await?;
            session.commit().await
        };
        let _ = tokio::time::timeout(KILL_GRACE_PERIOD, releasing).await;
    }
}

impl LeaseClaim {
    /// Takes or renews the lease. Returns until when the daemons may run, or `None` if another server holds it.
    async fn acquire(self) -> Result<Option<Instant>> {
        let mut session = self.project.database.write().await?;
        let asked = Instant::now();
        let now = muster_project::now();
        let is_held = session.lease_daemons(&self.host, self.holder, now, now + LEASE_DURATION).await?;
        session.commit().await?;
        Ok(is_held.then(|| asked + LEASE_DURATION - KILL_GRACE_PERIOD - MAX_CLOCK_SKEW))
    }

    async fn renew(self, mut good_until: Instant, ended: CancellationToken) {
        let _end = ended.drop_guard_ref();
        while ended.run_until_cancelled(sleep(RENEWAL_INTERVAL)).await.is_some() {
            // The renewal runs in its own Tokio task, because waiting for SQLite blocks the thread.
            match timeout_at(good_until, tokio::spawn(self.clone().acquire())).await {
                Ok(Ok(Ok(Some(until)))) => good_until = until,
                Ok(Ok(Err(_))) if Instant::now() + RENEWAL_INTERVAL < good_until => {}
                _ => {
                    return tracing::warn!(
                        machine = self.machine(),
                        "stopping the project's daemons, because this server's lease is lost"
                    );
                }
            }
        }
    }

    /// Returns the name of the machine that the daemons are tied to, if they are.
    fn machine(&self) -> Option<&str> {
        Some(&*self.host).filter(|name| !name.is_empty())
    }
}
