//! Probes for load balancers and service managers.

use super::Shared;
use axum::extract::State;
use axum::http::StatusCode;

pub(super) async fn alive() -> &'static str {
    "ok\n"
}

/// The cause goes to the log, since it may name paths and hosts.
pub(super) async fn ready(State(server): Shared) -> (StatusCode, String) {
    let project = &server.project;
    let database = async { anyhow::Ok(project.database.read().await?.key_fingerprint().await.map(drop)?) };
    for (part, outcome) in [("database", database.await), ("file store", project.files.owner().await.map(drop))] {
        if let Err(why) = outcome {
            tracing::warn!("not ready: {why:#}");
            return (StatusCode::SERVICE_UNAVAILABLE, format!("the {part} is not available\n"));
        }
    }
    (StatusCode::OK, "ok\n".into())
}
