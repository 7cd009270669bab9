//! Reads a posted form in bounded memory: first the field `request`, then any files as they arrive.

use super::{Attachments, max_tree_bytes};
use crate::net::body_budget::{BodyBudget, BudgetClaim};
use axum::body::{Body, BodyDataStream};
use axum::extract::Request;
use axum::http::header;
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use multer::{Field, Multipart};
use muster_project::error::ProjectError::Invalid;
use muster_project::error::{Result, ensure};
use muster_protocol::text::replace_nul;
use muster_protocol::units::size_text;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use url::form_urlencoded;

const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_FORM_BYTES: u64 = 16 << 30;
/// The most bytes that may arrive without yielding a field or any of a field's content.
const MAX_GAP_BYTES: usize = 2 << 20;
/// The memory budget for all requests. It fits the largest request and its parsed tree twice over.
static REQUEST_BUDGET: BodyBudget = BodyBudget::new(256 << 10, 512 << 20);

pub(super) struct PostedForm {
    body: SharedBody,
    /// The multipart parser, or `None` if the form is URL-encoded.
    parts: Option<Multipart<'static>>,
    field: Option<Field<'static>>,
    claim: BudgetClaim,
}

impl PostedForm {
    pub(super) fn new(request: Request) -> PostedForm {
        let kind = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let boundary = kind.and_then(|kind| multer::parse_boundary(kind).ok());
        let body = SharedBody::new(request.into_body());
        let parts = boundary.map(|boundary| Multipart::new(body.clone(), boundary));
        PostedForm { body, parts, field: None, claim: REQUEST_BUDGET.claim() }
    }

    /// Reads the field `request`, with CRLF turned into LF as in XML. Memory for its parsed tree stays reserved until
    /// the form is dropped.
    pub(super) async fn read_request(&mut self) -> Result<String> {
        if self.parts.is_some() {
            let is_first = self.next_file().await? && self.field.as_ref().and_then(Field::name) == Some("request");
            ensure!(is_first, Invalid, "the form does not begin with the field \"request\"; put that before any file");
        }
        let mut bytes = Vec::new();
        let busy = "the project is busy with other large requests; try again in a minute";
        while let Some(chunk) = self.next_chunk().await? {
            let length = bytes.len() + chunk.len();
            let limit = size_text(MAX_REQUEST_BYTES as u64);
            ensure!(
                length <= MAX_REQUEST_BYTES,
                Invalid,
                "the request is over {limit}; send fewer jobs, and send files with upload_files"
            );
            ensure!(self.claim.grow_to(2 * length), Conflict, "{busy}");
            bytes.extend_from_slice(&chunk);
        }
        let text = match self.parts {
            Some(_) => String::from_utf8_lossy(&bytes),
            None => form_urlencoded::parse(&bytes).find(|(name, _)| name == "request").unwrap_or_default().1,
        };
        // A replaced character would otherwise reach the program in a job's command line or input.
        let is_utf8 = !text.contains(char::REPLACEMENT_CHARACTER);
        ensure!(is_utf8, Invalid, "the request is not valid UTF-8; send it as UTF-8");
        let text = replace_nul(&text.replace("\r\n", "\n"));
        drop(bytes);
        ensure!(self.claim.grow_to(text.len() + max_tree_bytes(&text)), Conflict, "{busy}");
        Ok(text)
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

impl Attachments for PostedForm {
    async fn next_file(&mut self) -> Result<bool> {
        self.field = None;
        let Some(parts) = &mut self.parts else { return Ok(false) };
        let field = parts.next_field().await;
        self.field = self.finish_read(field)?;
        Ok(self.field.is_some())
    }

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
