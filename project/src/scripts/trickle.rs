//! Runs a script on a trickle-up message.

use super::call::Call;
use super::facts::describe_host;
use super::scratch::{no_room, scratch};
use super::setback::Setback;
use super::words::Role;
use crate::Project;
use muster_db::StoredTrickle;
use muster_validator::Job;
use serde_json::json;

/// Runs the script and returns its trimmed stdout.
pub async fn run_for_trickle(
    project: &Project,
    script: &[String],
    seconds: u64,
    trickle: &StoredTrickle,
    job: &Job,
) -> Result<String, Setback> {
    let folder = scratch(project).map_err(no_room)?;
    let (user, host) = describe_host(project, trickle.host).await?;
    let job_json = json!({
        "id": job.id,
        "name": job.name,
        "batch": job.batch_number(),
        "arguments": job.particulars.arguments,
        "trickle": {
            "id": trickle.id,
            "result": trickle.instance_name,
            "variety": trickle.variety,
            "text": trickle.text,
            "user": user,
            "host": host,
        },
    });
    let call = Call::new(project, Role::TrickleHandler, script, seconds).with_facts(folder.path(), &job_json)?;
    Ok(call.run().await?.succeeded()?.stdout.trim().into())
}
