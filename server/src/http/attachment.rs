//! The response for a file that a browser must save and never show, since a volunteer may have written it.

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::stream::BoxStream;
use muster_project::error::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-');

pub(super) fn attachment(name: &str, size: Option<u64>, chunks: BoxStream<'static, Result<Bytes>>) -> Response {
    let name = utf8_percent_encode(name, ESCAPED_IN_NAMES);
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
        (header::CACHE_CONTROL, "no-store".into()),
    ];
    let length = size.map(|size| [(header::CONTENT_LENGTH, size.to_string())]);
    (headers, length, Body::from_stream(chunks)).into_response()
}
