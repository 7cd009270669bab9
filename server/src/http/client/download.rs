//! Serves downloads, whole or as a byte range.

use crate::http::ServerState;
use crate::http::faults::plain_text_response;
use crate::logged_error::LoggedError;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use muster_project::Project;
use muster_project::error::Result;
use muster_protocol::files::{download_route, is_sha256};
use muster_protocol::names::check_physical_name;

pub(crate) async fn send(State(server): ServerState, Path(path): Path<String>, headers: HeaderMap) -> Response {
    send_named(&server.project, path.rsplit('/').next().unwrap_or_default(), &headers).await
}

/// Sends the download `name`, which is a SHA-256 or a physical name.
pub(crate) async fn send_named(project: &Project, name: &str, headers: &HeaderMap) -> Response {
    let range = headers.get(header::RANGE).and_then(|range| range.to_str().ok());
    // A client fails the instance permanently on any 4xx, so a server error must be a 5xx.
    respond(project, name, range)
        .await
        .unwrap_or_else(|error| plain_text_response(LoggedError::log("cannot send a download", &error).transient()))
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
        return Ok((StatusCode::NOT_FOUND, "There is no such file.\n").into_response());
    };
    if project.damage.is_known(&sha256) {
        return Ok(awaiting_repair());
    }
    let response = Response::builder()
        .header(header::CONTENT_TYPE, "application/octet-stream")
        .header(header::ACCEPT_RANGES, "bytes")
        .header(header::ETAG, format!("\"{sha256}\""));
    let parsed = range.filter(|_| size > 0).and_then(|range| http_range_header::parse_range_header(range).ok());
    let (response, part) = match parsed.map(|ranges| ranges.validate(size)).as_ref().map(Result::as_deref) {
        Some(Ok([only])) if *only.start() < size => {
            let first = *only.start();
            let last = *only.end();
            let response = response.header(header::CONTENT_RANGE, format!("bytes {first}-{last}/{size}"));
            (response.status(StatusCode::PARTIAL_CONTENT), Some(first..last + 1))
        }
        Some(Ok([_]) | Err(_)) => {
            let response = response.header(header::CONTENT_RANGE, format!("bytes */{size}"));
            return Ok(response.status(StatusCode::RANGE_NOT_SATISFIABLE).body(Body::empty())?);
        }
        // For several ranges or an unparsable header, HTTP allows sending the whole file.
        _ => (response, None),
    };
    let length = part.as_ref().map_or(size, |part| part.end - part.start);
    let content = project.files.read(&download_route(&sha256), part).await;
    let content = content.inspect_err(|_| project.damage.mark_suspect(&sha256))?;
    Ok(response
        .header(header::CONTENT_LENGTH, length)
        .header(header::CACHE_CONTROL, "public, max-age=31536000, immutable")
        .body(Body::from_stream(content))?)
}

/// Returns the response for a missing or damaged file. On a 503 a host keeps its instance and retries the download
/// later.
fn awaiting_repair() -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, "The project's copy of this file is missing or damaged; try again later.\n")
        .into_response()
}
