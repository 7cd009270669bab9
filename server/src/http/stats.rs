//! Serves the statistics export at the address where statistics sites look for it.

use super::ServerState;
use super::faults::plain_text_response;
use crate::logged_error::LoggedError;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use muster_project::Project;
use muster_protocol::names::is_plain;
use tower_http::services::ServeFile;

const NOT_FOUND_RESPONSE: (StatusCode, &str) =
    (StatusCode::NOT_FOUND, "The export has no such file, or has not been made yet.\n");

fn is_served(name: &str) -> bool {
    is_plain(name) && !name.starts_with('.')
}

pub(crate) async fn exported_files(project: &Project) -> Vec<String> {
    let Ok(mut entries) = tokio::fs::read_dir(project.stats_folder()).await else { return Vec::new() };
    let mut names = Vec::new();
    while let Ok(Some(entry)) = entries.next_entry().await {
        names.extend(entry.file_name().into_string().ok().filter(|name| is_served(name)));
    }
    names.sort();
    names
}

pub(super) async fn file(State(server): ServerState, Path(name): Path<String>, request: Request) -> Response {
    if !is_served(&name) {
        return NOT_FOUND_RESPONSE.into_response();
    }
    match ServeFile::new(server.project.stats_folder().join(name)).try_call(request).await {
        Ok(response) => response.into_response(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => NOT_FOUND_RESPONSE.into_response(),
        Err(error) => {
            plain_text_response(LoggedError::log("cannot send a file of the export", &error.into()).transient())
        }
    }
}
