//! Sends trickle messages to running instances, and sets the handlers of the messages that instances send.

use crate::Project;
use crate::error::ProjectError::{Conflict, Invalid};
use crate::error::Result;
use muster_protocol::HostId;
use muster_protocol::names::split_instance_name;
use muster_protocol::reply::TrickleDown;
use muster_validator::{InstanceState, TrickleHandler};
use serde::Serialize;

/// A message that waits for its host's next request.
#[derive(Serialize)]
pub struct QueuedTrickle {
    pub id: i64,
    pub host: HostId,
}

/// Queues a message for the instance, which must be in progress.
pub async fn send_trickle(project: &Project, instance_name: &str, text: String) -> Result<QueuedTrickle> {
    let trickle = TrickleDown { instance_name: instance_name.into(), sent_at: crate::now(), text };
    trickle.check(project.config().send_trickles_down).map_err(Invalid)?;
    let (job, number) = split_instance_name(instance_name).unwrap_or_default();
    let jobs = project.database.snapshot().await?.lock_jobs_named(&[job]).await?;
    let host = jobs
        .first()
        .and_then(|job| job.instance(number))
        .filter(|instance| instance.state == InstanceState::InProgress)
        .and_then(|instance| instance.assignment.as_ref())
        .ok_or_else(|| Conflict(format!("{instance_name} is not in progress; see `muster result list`")))?
        .host;
    let mut session = project.database.write().await?;
    let id = session.add_trickle_down(host, &trickle).await?;
    session.commit().await?;
    Ok(QueuedTrickle { id, host })
}

/// Sets the handler of a variety. Without a handler, its messages are left waiting.
pub async fn set_trickle_handler(
    project: &Project,
    variety: &str,
    handler: Option<&TrickleHandler>,
) -> muster_db::Result<()> {
    let mut session = project.database.write().await?;
    session.set_trickle_handler(variety, handler).await?;
    session.commit().await
}
