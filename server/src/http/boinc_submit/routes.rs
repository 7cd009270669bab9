//! The routes of BOINC's remote submission.

use super::form::read_request;
use super::outputs::get_output;
use super::{Rpc, RpcEndpoint};
use crate::http::attachment::attachment;
use crate::http::faults::FaultResponse;
use crate::http::posted_form::PostedForm;
use crate::http::{Server, ServerState, add_sandbox_headers};
use crate::logged_error::LoggedError;
use axum::Router;
use axum::body::Body;
use axum::extract::{RawQuery, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use std::sync::Arc;

/// The limit on an error message for BOINC's C++ binding, which loses a longer message.
const MAX_CPP_MESSAGE_BYTES: usize = 254;
const MAX_MESSAGE_BYTES: usize = 4000;

pub(crate) fn routes(base: &str) -> Router<Arc<Server>> {
    let handler = |endpoint| post(move |server, request| call(server, endpoint, request));
    Router::new()
        .route(&format!("{base}submit_rpc_handler.php"), handler(RpcEndpoint::Submit))
        .route(&format!("{base}job_file.php"), handler(RpcEndpoint::JobFile))
        .route(&format!("{base}get_output.php"), get(output).layer(map_response(add_sandbox_headers)))
}

async fn call(State(server): ServerState, endpoint: RpcEndpoint, request: Request) -> impl IntoResponse {
    let is_cpp = request.headers().get(header::USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"BOINC"));
    let max_message_bytes = if is_cpp { MAX_CPP_MESSAGE_BYTES } else { MAX_MESSAGE_BYTES };
    let rpc = Rpc { project: &server.project, endpoint, max_message_bytes };
    let mut form = PostedForm::new(request);
    let answer = match read_request(&mut form).await {
        Ok((request, _claim)) => rpc.handle(&request, &mut form).await,
        Err(error) => rpc.bare_error_reply(&error),
    };
    form.drain().await;
    let headers = [(header::CONTENT_TYPE, "text/xml; charset=utf-8"), (header::CACHE_CONTROL, "no-store")];
    let status = answer.fault.map_or(StatusCode::OK, LoggedError::status);
    (status, answer.fault.map(LoggedError::marker), headers, Body::from_stream(answer.xml))
}

async fn output(State(server): ServerState, RawQuery(query): RawQuery) -> Response {
    let download = match get_output(&server.project, &query.unwrap_or_default()).await {
        Ok(download) => download,
        Err(error) => {
            return match LoggedError::refusal_text_or_log(&error) {
                Err(fault) => (fault.status(), fault.marker(), format!("ERROR: {fault}\n")).into_response(),
                // A refusal has status 200, as submitters' programs expect.
                Ok(text) => format!("ERROR: {text}\n").into_response(),
            };
        }
    };
    attachment(&download.name, download.size, download.chunks)
}
