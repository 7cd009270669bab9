//! The routes of BOINC's remote submission.

use super::form::Form;
use super::{Rpc, Script};
use crate::http::faults::FaultResponse;
use crate::http::{Server, Shared, as_data, boinc_submit};
use axum::Router;
use axum::body::Body;
use axum::extract::{RawQuery, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use muster_project::blame::Fault;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::sync::Arc;

/// The limit on an error message for BOINC's C++ binding, which loses a longer message.
const LONGEST_MESSAGE_IN_CPP: usize = 254;
const LONGEST_MESSAGE: usize = 4000;
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-');

pub(crate) fn routes(base: &str) -> Router<Arc<Server>> {
    let handler = |script| post(move |server, request| call(server, script, request));
    Router::new()
        .route(&format!("{base}submit_rpc_handler.php"), handler(Script::Submit))
        .route(&format!("{base}job_file.php"), handler(Script::JobFile))
        .route(&format!("{base}get_output.php"), get(output).layer(map_response(as_data)))
}

async fn call(State(server): Shared, script: Script, request: Request) -> impl IntoResponse {
    let is_cpp = request.headers().get(header::USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"BOINC"));
    let longest_message = if is_cpp { LONGEST_MESSAGE_IN_CPP } else { LONGEST_MESSAGE };
    let rpc = Rpc { project: &server.project, script, longest_message };
    let mut form = Form::of(request);
    let answer = match form.request().await {
        Ok(request) => rpc.answer(&request, &mut form).await,
        Err(error) => rpc.refusal(&error),
    };
    form.drain().await;
    let headers = [(header::CONTENT_TYPE, "text/xml; charset=utf-8"), (header::CACHE_CONTROL, "no-store")];
    (
        answer.fault.map_or(StatusCode::OK, Fault::status),
        answer.fault.map(Fault::marker),
        headers,
        Body::from_stream(answer.xml),
    )
}

async fn output(State(server): Shared, RawQuery(query): RawQuery) -> Response {
    let download = match boinc_submit::get_output(&server.project, &query.unwrap_or_default()).await {
        Ok(download) => download,
        Err(error) => {
            return match Fault::unless_refusal(&error).and_then(|text| server.project.check_refusal(text)) {
                Err(fault) => (fault.status(), fault.marker(), format!("ERROR: {fault}\n")).into_response(),
                // A refusal has status 200, as submitters' programs expect.
                Ok(text) => format!("ERROR: {text}\n").into_response(),
            };
        }
    };
    let name = utf8_percent_encode(&download.name, ESCAPED_IN_NAMES);
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
        (header::CACHE_CONTROL, "no-store".into()),
    ];
    let length = download.size.map(|size| [(header::CONTENT_LENGTH, size.to_string())]);
    (headers, length, Body::from_stream(download.pieces)).into_response()
}
