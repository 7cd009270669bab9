//! Probes for load balancers and service managers.

use super::ServerState;
use crate::http::faults::FaultResponse;
use crate::logged_error::LoggedError;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures::TryFutureExt;
use muster_project::error::ProjectError;
use std::time::Duration;
use tokio::time::timeout;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn alive() -> &'static str {
    "ok\n"
}

/// Checks the database and the file store. The cause of a failure is only logged, since it may name paths and hosts.
pub(super) async fn ready(State(server): ServerState) -> Response {
    let project = &server.project;
    let database = async {
        project.database.read().await?.key_fingerprint().await?;
        Ok::<_, ProjectError>(project.database.check_writable().await?)
    };
    let (database, files) =
        tokio::join!(timeout(PROBE_TIMEOUT, database), timeout(PROBE_TIMEOUT, project.files.owner().map_ok(drop)));
    for (part, outcome) in [("database", database), ("file store", files)] {
        let error = match outcome {
            Ok(Ok(())) => continue,
            Ok(Err(error)) => error,
            Err(_) => ProjectError::internal(format!("the {part} does not answer")),
        };
        let fault = LoggedError::log("not ready", &error).transient();
        let text = format!("the {part} is not available (fault {})\n", fault.id());
        return (fault.status(), fault.marker(), text).into_response();
    }
    "ok\n".into_response()
}
