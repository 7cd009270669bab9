//! Serves downloads, whole or as a byte range.

use crate::http::ServerState;
use crate::http::faults::plain_text_response;
use crate::logged_error::LoggedError;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::response::Builder;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use muster_project::Project;
use muster_project::error::{ProjectError, Result};
use muster_project::groups::GroupDownload;
use muster_protocol::files::{download_route, is_sha256};
use muster_protocol::group::GroupToken;
use muster_protocol::names::check_physical_name;
use std::ops::Range;
use std::sync::Arc;

pub(crate) async fn send(State(server): ServerState, Path(path): Path<String>, headers: HeaderMap) -> Response {
    send_named(&server.project, path.rsplit('/').next().unwrap_or_default(), &headers).await
}

/// Sends the download `name`, which is a SHA-256 or a physical name.
pub(crate) async fn send_named(project: &Project, name: &str, headers: &HeaderMap) -> Response {
    let range = headers.get(header::RANGE).and_then(|range| range.to_str().ok());
    respond(project, name, range).await.unwrap_or_else(transient_fault)
}

/// Returns the SHA-256 and size of the download `name`, or `None` if there is no such file.
async fn find(project: &Project, name: &str) -> Result<Option<(String, u64)>> {
    if is_sha256(name)
        && let Some(size) = project.files.size(&download_route(name)).await?
    {
        return Ok(Some((name.into(), size)));
    }
    if check_physical_name(name).is_err() {
        return Ok(None);
    }
    let named = project.database.read().await?.named_downloads(&[name]).await?.remove(name);
    Ok(named.map(|file| (file.sha256, file.size)))
}

async fn respond(project: &Project, name: &str, range: Option<&str>) -> Result<Response> {
    let Some((sha256, size)) = find(project, name).await? else {
        // If the store cannot be reached, that is a fault and not a missing file.
        project.files.owner().await?;
        // A file that something still uses should exist.
        if is_sha256(name) && project.database.read().await?.unused_downloads(&[name.into()]).await?.is_empty() {
            project.damage.mark_suspect(name);
            return Ok(awaiting_repair());
        }
        return Ok(not_found());
    };
    if project.damage.is_known(&sha256) {
        return Ok(awaiting_repair());
    }
    let Some((response, part)) = select_range(range, size) else { return unsatisfiable(size) };
    let content = project.files.read(&download_route(&sha256), part).await;
    let content = content.inspect_err(|_| project.damage.mark_suspect(&sha256))?;
    Ok(response
        .header(header::ETAG, format!("\"{sha256}\""))
        .header(header::CACHE_CONTROL, "public, max-age=31536000, immutable")
        .body(Body::from_stream(content))?)
}

/// Sends the download of the group whose workunit has this name.
pub(crate) async fn send_group(State(server): ServerState, Path(name): Path<String>, headers: HeaderMap) -> Response {
    let range = headers.get(header::RANGE).and_then(|range| range.to_str().ok());
    respond_with_group(&server.project, &name, range).await.unwrap_or_else(transient_fault)
}

async fn respond_with_group(project: &Arc<Project>, name: &str, range: Option<&str>) -> Result<Response> {
    let Some(token) = GroupToken::of_job_name(name) else { return Ok(not_found()) };
    let Some(download) = GroupDownload::find(project, token).await? else { return Ok(not_found()) };
    if download.has_damaged_input(project) {
        return Ok(awaiting_repair());
    }
    let size = download.size();
    let Some((response, part)) = select_range(range, size) else { return unsatisfiable(size) };
    let content = download.read(project.clone(), part.unwrap_or(0..size));
    Ok(response.header(header::CACHE_CONTROL, "no-store").body(Body::from_stream(content))?)
}

/// Begins the response to a `Range` header. Also returns the bytes to send, unless that is all of them. Returns `None`
/// if the range lies outside the file.
fn select_range(range: Option<&str>, size: u64) -> Option<(Builder, Option<Range<u64>>)> {
    let response = Response::builder()
        .header(header::CONTENT_TYPE, "application/octet-stream")
        .header(header::ACCEPT_RANGES, "bytes");
    let parsed = range.filter(|_| size > 0).and_then(|range| http_range_header::parse_range_header(range).ok());
    match parsed.map(|ranges| ranges.validate(size)).as_ref().map(Result::as_deref) {
        Some(Ok([only])) if *only.start() < size => {
            let first = *only.start();
            let last = *only.end();
            let response = response
                .status(StatusCode::PARTIAL_CONTENT)
                .header(header::CONTENT_RANGE, format!("bytes {first}-{last}/{size}"))
                .header(header::CONTENT_LENGTH, last + 1 - first);
            Some((response, Some(first..last + 1)))
        }
        Some(Ok([_]) | Err(_)) => None,
        // For several ranges or an unparsable header, HTTP allows sending the whole file.
        _ => Some((response.header(header::CONTENT_LENGTH, size), None)),
    }
}

fn unsatisfiable(size: u64) -> Result<Response> {
    let response = Response::builder().header(header::CONTENT_RANGE, format!("bytes */{size}"));
    Ok(response.status(StatusCode::RANGE_NOT_SATISFIABLE).body(Body::empty())?)
}

fn not_found() -> Response {
    (StatusCode::NOT_FOUND, "There is no such file.\n").into_response()
}

/// A client fails the instance permanently on any 4xx, so a server error must be a 5xx.
fn transient_fault(error: ProjectError) -> Response {
    plain_text_response(LoggedError::log("cannot send a download", &error).transient())
}

/// Returns the response for a missing or damaged file. On a 503 a host keeps its instance and retries the download
/// later.
fn awaiting_repair() -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, "The project's copy of this file is missing or damaged; try again later.\n")
        .into_response()
}
