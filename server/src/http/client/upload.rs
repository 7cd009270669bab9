//! The upload route.

use crate::http::{ServerState, XmlResponse};
use crate::logged_error::LoggedError;
use crate::rounds::uploads;
use axum::body::Body;
use axum::extract::State;
use futures::StreamExt;
use muster_project::Trigger;
use muster_protocol::upload::UploadReply;
use std::future::ready;

/// How much of an unwanted body is read and discarded. A client that is still sending when the connection closes never
/// reads the response.
const MAX_DRAINED_BYTES: usize = 32 << 20;

pub(crate) async fn receive(State(server): ServerState, body: Body) -> XmlResponse {
    // A separate tokio task stores what has arrived even if the connection breaks and this handler is dropped.
    // The future is large, and a task would copy it several times.
    let receiving = tokio::spawn(Box::pin(async move {
        // The stream ends at the first error, as if the body were shorter.
        let chunks = body.into_data_stream().take_while(|chunk| ready(chunk.is_ok()));
        let mut body = chunks.map(Result::unwrap_or_default).fuse();
        let answer = match server.project.is_stopped(Trigger::Uploads) {
            true => UploadReply::TryLater("uploads are stopped for maintenance".into()),
            false => uploads::receive(&server.project, &server.uploads, &mut body).await,
        };
        let mut drained = 0;
        while let Some(chunk) = body.next().await
            && drained < MAX_DRAINED_BYTES
        {
            drained += chunk.len();
        }
        answer
    }));
    let answer = receiving.await.unwrap_or_else(|error| {
        UploadReply::TryLater(LoggedError::log("cannot receive an upload", &error.into()).to_string())
    });
    if let UploadReply::Refused(reason) | UploadReply::TryLater(reason) = &answer {
        tracing::debug!(%reason, "an upload was not stored");
    }
    XmlResponse(answer.render())
}
