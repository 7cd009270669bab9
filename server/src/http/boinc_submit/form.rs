//! Reads a posted form in bounded memory: first the field `request`, then any files as they arrive.

use super::{Attachments, room_for_tree};
use crate::net::allowance::{Allowance, Claim};
use anyhow::{Context as _, Result, anyhow, ensure};
use axum::body::{Body, BodyDataStream};
use axum::extract::Request;
use axum::http::header;
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use multer::{Field, Multipart};
use muster_protocol::units::size_text;
use muster_protocol::xml::decode_bytes;
use percent_encoding::percent_decode;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

const LARGEST_REQUEST: usize = 32 << 20;
const LARGEST_FORM: u64 = 16 << 30;
/// The most bytes that may arrive without yielding a field or any of a field's content.
const LONGEST_GAP: usize = 2 << 20;
/// The memory budget for all requests. It fits the largest request and its parsed tree twice over.
static REQUESTS: Allowance = Allowance::new(256 << 10, 512 << 20);

pub(super) struct Form {
    feed: SharedFeed,
    /// The multipart parser, or `None` if the form is URL-encoded.
    parts: Option<Multipart<'static>>,
    field: Option<Field<'static>>,
    claim: Claim,
}

impl Form {
    pub(super) fn of(request: Request) -> Form {
        let kind = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let boundary = kind.and_then(|kind| multer::parse_boundary(kind).ok());
        let body = SharedFeed::of(request.into_body());
        let parts = boundary.map(|boundary| Multipart::new(body.clone(), boundary));
        Form { feed: body, parts, field: None, claim: REQUESTS.claim() }
    }

    /// Reads the field `request`, with CRLF turned into LF as in XML. Memory for its parsed tree stays reserved until
    /// the form is dropped.
    pub(super) async fn request(&mut self) -> Result<String> {
        if self.parts.is_some() {
            let is_first = self.next_file().await? && self.field.as_ref().and_then(Field::name) == Some("request");
            ensure!(is_first, "the form does not begin with the field \"request\"; put that before any file");
        }
        let mut bytes = Vec::new();
        let busy = "the project is busy with other large requests; try again in a minute";
        while let Some(chunk) = self.next_piece().await? {
            let length = bytes.len() + chunk.len();
            let limit = size_text(LARGEST_REQUEST as u64);
            ensure!(
                length <= LARGEST_REQUEST,
                "the request is over {limit}; send fewer jobs, and send files with upload_files"
            );
            ensure!(self.claim.grow_to(2 * length), busy);
            bytes.extend_from_slice(&chunk);
        }
        if self.parts.is_none() {
            bytes.iter_mut().filter(|byte| **byte == b'+').for_each(|byte| *byte = b' ');
            let field = bytes.split(|&byte| byte == b'&').find_map(|pair| pair.strip_prefix(b"request="));
            bytes = percent_decode(field.unwrap_or_default()).collect();
        }
        let text = decode_bytes(&bytes).replace("\r\n", "\n");
        ensure!(self.claim.grow_to(text.len() + room_for_tree(&text)), busy);
        Ok(text)
    }

    /// Reads and discards the rest of the body, because a caller that is still sending would not see the response.
    pub(super) async fn drain(self) {
        let mut body = self.feed.clone();
        drop(self);
        while let Some(Ok(_)) = body.next().await {
            body.lock().gap = 0;
        }
    }

    fn taken<T>(&self, outcome: multer::Result<T>) -> Result<T> {
        let mut state = self.feed.lock();
        state.gap = 0;
        state.is_sated = true;
        outcome.map_err(|error| match error {
            multer::Error::StreamReadFailed(error) => anyhow!("{error}"),
            error => anyhow!("the form cannot be read: {error}; send it again, as multipart/form-data"),
        })
    }
}

impl Attachments for Form {
    async fn next_file(&mut self) -> Result<bool> {
        self.field = None;
        let Some(parts) = &mut self.parts else { return Ok(false) };
        let field = parts.next_field().await;
        self.field = self.taken(field)?;
        Ok(self.field.is_some())
    }

    async fn next_piece(&mut self) -> Result<Option<Bytes>> {
        let Some(field) = &mut self.field else {
            self.feed.lock().gap = 0;
            return self.feed.try_next().await;
        };
        let chunk = field.chunk().await;
        self.taken(chunk)
    }
}

/// The request's body. The multipart parser buffers all that it can get, so this gives it more only when it needs more.
#[derive(Clone)]
struct SharedFeed(Arc<Mutex<Feed>>);

struct Feed {
    body: BodyDataStream,
    total: u64,
    /// The bytes received since a field or a chunk was last taken from the form.
    gap: usize,
    /// Makes the next poll return `Pending`, so that the parser first tries the data that it already has.
    is_sated: bool,
}

impl SharedFeed {
    fn of(body: Body) -> SharedFeed {
        SharedFeed(Arc::new(Mutex::new(Feed { body: body.into_data_stream(), total: 0, gap: 0, is_sated: false })))
    }

    fn lock(&self) -> MutexGuard<'_, Feed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stream for SharedFeed {
    type Item = Result<Bytes>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        let mut state = self.lock();
        if std::mem::take(&mut state.is_sated) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let chunk = std::task::ready!(state.body.poll_next_unpin(context));
        Poll::Ready(chunk.map(|chunk| {
            let chunk = chunk.ok().context("the request was cut off; send it again")?;
            state.total += chunk.len() as u64;
            state.gap += chunk.len();
            state.is_sated = true;
            ensure!(state.total <= LARGEST_FORM, "the files are over {} in all; send fewer", size_text(LARGEST_FORM));
            ensure!(state.gap <= LONGEST_GAP, "the form's next part is missing; check its boundary");
            Ok(chunk)
        }))
    }
}
