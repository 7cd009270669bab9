//! Changes how a host is treated.

use crate::Project;
use muster_model::HostSettings;
use muster_protocol::HostId;

/// Changes a host's settings. Does nothing if the host is unknown.
pub async fn change_host(
    project: &Project,
    id: HostId,
    change: impl FnOnce(&mut HostSettings),
) -> muster_db::Result<()> {
    let mut session = project.database.write().await?;
    let Some(mut host) = session.lock_hosts(&[id]).await?.pop() else { return Ok(()) };
    change(&mut host.settings);
    session.update_host_settings(&host).await?;
    session.commit().await
}
