//! The statistics export, where statistics sites look for it.

use super::Shared;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, html};
use muster_protocol::names::is_plain;
use tower_http::services::ServeFile;

const ABSENT: (StatusCode, &str) = (StatusCode::NOT_FOUND, "The export has no such file, or has not been made yet.\n");

fn is_served(name: &str) -> bool {
    is_plain(name) && !name.starts_with('.')
}

pub(super) async fn index(State(server): Shared) -> Response {
    let Ok(mut entries) = tokio::fs::read_dir(server.project.stats_folder()).await else {
        return ABSENT.into_response();
    };
    let mut names = Vec::new();
    while let Ok(Some(entry)) = entries.next_entry().await {
        names.extend(entry.file_name().into_string().ok().filter(|name| is_served(name)));
    }
    names.sort();
    let title = format!("Statistics of {}", server.project.config().name);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head { meta charset="utf-8"; title { (title) } }
            body { h1 { (title) } ul { @for name in names { li { a href=(name) { (name) } } } } }
        }
    };
    Html(page.into_string()).into_response()
}

pub(super) async fn file(State(server): Shared, Path(name): Path<String>, request: Request) -> Response {
    if !is_served(&name) {
        return ABSENT.into_response();
    }
    match ServeFile::new(server.project.stats_folder().join(name)).try_call(request).await {
        Ok(response) => response.into_response(),
        Err(why) if why.kind() == std::io::ErrorKind::NotFound => ABSENT.into_response(),
        Err(why) => {
            tracing::error!("cannot send a file of the export: {why}");
            (StatusCode::SERVICE_UNAVAILABLE, "The export cannot be read; try again later.\n").into_response()
        }
    }
}
