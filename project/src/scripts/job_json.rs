//! The JSON file that tells a script about its job.

use super::call::ScriptCall;
use super::scratch::scratch_write_error;
use super::worker_error::WorkerError;
use crate::Project;
use muster_protocol::HostId;
use serde_json::{Value, json};
use std::path::Path;

/// The environment variable that holds the file's path.
const JOB_FILE_VARIABLE: &str = "MUSTER_JOB";

impl ScriptCall {
    /// Writes the file in `folder`, which must outlast the run.
    pub(super) fn with_job_json(self, folder: &Path, job_json: &Value) -> Result<ScriptCall, WorkerError> {
        let path = folder.join("job.json");
        std::fs::write(&path, format!("{job_json:#}\n")).map_err(scratch_write_error)?;
        Ok(self.with_env(JOB_FILE_VARIABLE, path))
    }
}

/// Returns JSON descriptions of the host's user and of the host, in that order.
pub(super) async fn describe_host(project: &Project, id: HostId) -> Result<(Value, Value), WorkerError> {
    let described = async {
        let mut session = project.database.read().await?;
        let Some(known) = session.known_host(id).await? else { return Ok((Value::Null, Value::Null)) };
        let user = session.users_by_id(&[known.host.user]).await?.remove(&known.host.user);
        let profile = known.profile;
        let user = user.map(|user| json!({"id": user.id, "name": user.name, "team": user.team.map(|team| team.name)}));
        let host = json!({"id": id, "name": profile.name, "os_name": profile.os_name, "cpu_model": profile.cpu_model});
        muster_db::Result::Ok((user.into(), host))
    };
    described.await.map_err(|error| WorkerError::transient("the database cannot be read", error))
}
