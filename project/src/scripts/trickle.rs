//! Runs a script on a trickle-up message.

use super::call::ScriptCall;
use super::job_json::describe_host;
use super::parse::ScriptRole;
use super::scratch::{create_scratch, scratch_write_error};
use super::worker_error::WorkerError;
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
) -> Result<String, WorkerError> {
    let folder = create_scratch(project).map_err(scratch_write_error)?;
    let (user, host) = describe_host(project, trickle.host).await?;
    let job_json = json!({
        "id": job.id,
        "name": job.name,
        "batch": job.batch_number(),
        "arguments": job.payload.arguments,
        "trickle": {
            "id": trickle.id,
            "result": trickle.instance_name,
            "variety": trickle.variety,
            "text": trickle.text,
            "user": user,
            "host": host,
        },
    });
    let call = ScriptCall::new(project, ScriptRole::TrickleHandler, script, seconds)
        .with_job_json(folder.path(), &job_json)?;
    Ok(call.run().await?.require_success()?.stdout.trim().into())
}
