//! Parses a large JSON body as it arrives. The text of a table is several times as large as the parsed table.

use super::{Problem, TOO_LARGE_MESSAGE};
use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use futures::TryStreamExt;
use muster_project::error::ProjectError;
use serde::de::DeserializeOwned;
use std::io::{self, BufReader, Read};
use tokio_util::io::{StreamReader, SyncIoBridge};

/// Reads a body of at most `max_bytes`. It fails with the statuses and the messages of the [`Json`] extractor.
pub(super) async fn read<T: DeserializeOwned + Send + 'static>(request: Request, max_bytes: u64) -> Result<T, Problem> {
    let (head, body) = request.into_parts();
    // The extractor is given a stand-in for the body, so that it only checks the content type.
    let Json(()) = Json::from_request(Request::from_parts(head, Body::from("null")), &()).await?;
    let pieces = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let mut text = SyncIoBridge::new(pieces).take(max_bytes + 1);
    let parsing = move || {
        let parsed = parse(&mut text);
        // A caller that is still sending would not get the answer, so the rest of a wrong body is read too.
        let _ = io::copy(&mut text, &mut io::sink());
        if text.limit() == 0 { Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, TOO_LARGE_MESSAGE)) } else { parsed }
    };
    tokio::task::spawn_blocking(parsing).await.map_err(ProjectError::from)?
}

fn parse<T: DeserializeOwned>(text: impl Read) -> Result<T, Problem> {
    let malformed = |error: String| {
        Problem::new(StatusCode::BAD_REQUEST, format!("Failed to parse the request body as JSON: {error}"))
    };
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(text));
    match serde_path_to_error::deserialize(&mut parser) {
        Ok(value) => parser.end().map(|()| value).map_err(|error| malformed(error.to_string())),
        Err(error) if error.inner().is_data() => Err(Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            format!("Failed to deserialize the JSON body into the target type: {error}"),
        )),
        Err(error) => Err(malformed(error.to_string())),
    }
}
