//! Turns an internal error on any route into a 5xx that reveals only a fault id.

use crate::http::api;
use crate::http::faults::plain_text_response;
use crate::logged_error::LoggedError;
use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use axum::response::Response;
use futures::{StreamExt, TryStreamExt, stream};
use muster_project::error::ProjectError;
use std::any::Any;

const MAX_LOGGED_BODY_BYTES: usize = 4096;

pub(super) fn panic_response(panic: Box<dyn Any + Send>) -> Response {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    let error = ProjectError::internal(message.unwrap_or_default());
    plain_text_response(LoggedError::log("a request's handler panicked", &error))
}

/// Returns `response`, or a fault in its place. A fault is JSON if `is_api`, and otherwise plain text.
pub(super) async fn hide(response: Response, is_api: bool) -> Response {
    let checked = match response.extensions().get::<LoggedError>().copied() {
        Some(fault) if is_api => Err(fault),
        Some(_) => Ok(response),
        // A full disk is a refusal, whose message is for the caller.
        None if response.status() == StatusCode::INSUFFICIENT_STORAGE => Ok(response),
        None if response.status().is_server_error() => Err(log_unmarked(response).await),
        None => start_body(response).await,
    };
    checked.unwrap_or_else(if is_api { api::fault_response } else { plain_text_response })
}

/// Logs a 5xx that has no fault id, such as one from a library, and returns a fault for it.
async fn log_unmarked(response: Response) -> LoggedError {
    let status = response.status();
    let body = axum::body::to_bytes(response.into_body(), MAX_LOGGED_BODY_BYTES).await.unwrap_or_default();
    let error = ProjectError::internal(format!("{status}: {}", String::from_utf8_lossy(&body).trim()));
    let fault = LoggedError::log("cannot serve a request", &error);
    if status == StatusCode::SERVICE_UNAVAILABLE { fault.transient() } else { fault }
}

/// Reads the first chunk of a streamed body, so that an immediate failure can still become an error status. A later
/// failure is logged and breaks the connection.
async fn start_body(response: Response) -> Result<Response, LoggedError> {
    if response.body().size_hint().exact().is_some() {
        return Ok(response);
    }
    let (parts, body) = response.into_parts();
    let log = |error: axum::Error| {
        LoggedError::log("cannot finish a response", &ProjectError::Internal(error.into())).transient()
    };
    let mut chunks = body.into_data_stream().map_err(log).fuse();
    let first = chunks.try_next().await?;
    Ok(Response::from_parts(parts, Body::from_stream(stream::iter(first.map(Ok)).chain(chunks))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::faults::FAULT_HEADER;
    use axum::response::IntoResponse;

    async fn text_of(response: Response) -> String {
        String::from_utf8(axum::body::to_bytes(response.into_body(), 1000).await.unwrap().into()).unwrap()
    }

    #[tokio::test]
    async fn a_panic_and_a_foreign_5xx_leave_only_an_id() {
        let foreign = log_unmarked((StatusCode::BAD_GATEWAY, "/srv/secret").into_response()).await;
        for response in [panic_response(Box::new("/srv/secret")), plain_text_response(foreign)] {
            assert_eq!(response.status(), 500);
            let id = response.headers()[FAULT_HEADER].to_str().unwrap().to_owned();
            let text = text_of(response).await;
            assert!(text.contains(&id) && !text.contains("secret"), "{text}");
        }
    }
}
