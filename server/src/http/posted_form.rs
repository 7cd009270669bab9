//! Reads a posted form in bounded memory, part by part as it arrives.

use axum::body::{Body, BodyDataStream};
use axum::extract::Request;
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use multer::{Field, Multipart};
use muster_project::error::ProjectError::Invalid;
use muster_project::error::{Result, ensure};
use muster_project::operations::Incoming;
use muster_protocol::units::size_text;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

const MAX_FORM_BYTES: u64 = 16 << 30;
/// The most bytes that may arrive without yielding a field or any of a field's content.
const MAX_GAP_BYTES: usize = 2 << 20;

pub(crate) struct PostedForm {
    body: SharedBody,
    /// The multipart parser, or `None` if the form is URL-encoded. The whole body is then read as one part.
    parts: Option<Multipart<'static>>,
    field: Option<Field<'static>>,
}

/// Returns the text that separates the parts, or `None` if the body is not a multipart form.
pub(super) fn boundary(headers: &HeaderMap) -> Option<String> {
    multer::parse_boundary(headers.get(header::CONTENT_TYPE)?.to_str().ok()?).ok()
}

impl PostedForm {
    pub(super) fn new(request: Request) -> PostedForm {
        let boundary = boundary(request.headers());
        let body = SharedBody::new(request.into_body());
        let parts = boundary.map(|boundary| Multipart::new(body.clone(), boundary));
        PostedForm { body, parts, field: None }
    }

    pub(super) fn is_multipart(&self) -> bool {
        self.parts.is_some()
    }

    /// Advances to the next part, of which the one before must have been read. Returns false if there are no more.
    pub(super) async fn next_part(&mut self) -> Result<bool> {
        self.field = None;
        let Some(parts) = &mut self.parts else { return Ok(false) };
        let field = parts.next_field().await;
        self.field = self.finish_read(field)?;
        Ok(self.field.is_some())
    }

    pub(super) fn part_name(&self) -> &str {
        self.field.as_ref().and_then(Field::name).unwrap_or_default()
    }

    /// Returns `None` if the part is not a file, and an empty name for a file field in which nothing was chosen.
    pub(super) fn file_name(&self) -> Option<&str> {
        self.field.as_ref()?.file_name()
    }

    /// Reads and discards the rest of the body, because a caller that is still sending would not see the response.
    pub(super) async fn drain(self) {
        let mut body = self.body.clone();
        drop(self);
        while let Some(Ok(_)) = body.next().await {
            body.lock().gap_bytes = 0;
        }
    }

    fn finish_read<T>(&self, outcome: multer::Result<T>) -> Result<T> {
        let mut state = self.body.lock();
        state.gap_bytes = 0;
        state.should_yield = true;
        outcome.map_err(|error| match error {
            multer::Error::StreamReadFailed(error) => Invalid(error.to_string()),
            error => Invalid(format!("the form cannot be read: {error}; send it again, as multipart/form-data")),
        })
    }
}

impl Incoming for PostedForm {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        let Some(field) = &mut self.field else {
            self.body.lock().gap_bytes = 0;
            return self.body.try_next().await;
        };
        let chunk = field.chunk().await;
        self.finish_read(chunk)
    }
}

/// The request's body. The multipart parser buffers all that it can get, so this gives it more only when it needs more.
#[derive(Clone)]
struct SharedBody(Arc<Mutex<BodyState>>);

struct BodyState {
    body: BodyDataStream,
    total_bytes: u64,
    /// The bytes received since a field or a chunk was last taken from the form.
    gap_bytes: usize,
    /// Makes the next poll return `Pending`, so that the parser first tries the data that it already has.
    should_yield: bool,
}

impl SharedBody {
    fn new(body: Body) -> SharedBody {
        let state = BodyState { body: body.into_data_stream(), total_bytes: 0, gap_bytes: 0, should_yield: false };
        SharedBody(Arc::new(Mutex::new(state)))
    }

    fn lock(&self) -> MutexGuard<'_, BodyState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stream for SharedBody {
    type Item = Result<Bytes>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        let mut state = self.lock();
        if std::mem::take(&mut state.should_yield) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let chunk = std::task::ready!(state.body.poll_next_unpin(context));
        Poll::Ready(chunk.map(|chunk| {
            let chunk = chunk.map_err(|_| Invalid("the request was cut off; send it again".into()))?;
            state.total_bytes += chunk.len() as u64;
            state.gap_bytes += chunk.len();
            state.should_yield = true;
            let fits = state.total_bytes <= MAX_FORM_BYTES;
            ensure!(fits, Invalid, "the files are over {} in all; send fewer", size_text(MAX_FORM_BYTES));
            ensure!(state.gap_bytes <= MAX_GAP_BYTES, Invalid, "the form's next part is missing; check its boundary");
            Ok(chunk)
        }))
    }
}
