//! The scheduler RPC.

use crate::http::{Server, ServerState, UPLOAD_ROUTE, XmlResponse};
use crate::net::body_budget::{BodyBudget, BudgetClaim};
use crate::net::origin::RequestOrigin;
use crate::rounds::RoundError;
use crate::rounds::scheduling::SchedulerCall;
use axum::body::BodyDataStream;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_LENGTH;
use futures::TryStreamExt;
use muster_db::HostReport;
use muster_project::Trigger;
use muster_protocol::reply::{Message, ReplyContext, SchedulerReply};
use muster_protocol::request::{SchedulerRequest, UnreadItems};
use muster_protocol::units::size_text;
use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::time::Duration;

const INITIAL_BUFFER_BYTES: usize = 16 << 10;
/// The most bytes of a request that are parsed. In a longer request, the reports within this limit are accepted, and
/// the client sends the rest again.
const MAX_PARSED_BYTES: usize = 128 << 20;
/// Larger requests are refused. No stock client sends one, because it counts a request's bytes in 31 bits.
const MAX_REQUEST_BYTES: u64 = 4 << 30;
/// The memory budget for all request bodies. It fits two of the largest.
static BODY_BUDGET: BodyBudget = BodyBudget::new(64 << 10, 2 * MAX_PARSED_BYTES);
/// The range of the random delay in seconds for a busy reply, so that refused clients do not all return together.
const BUSY_DELAY_SECONDS: RangeInclusive<u64> = 30..=120;
/// Larger requests are parsed under `block_in_place`, because they would otherwise hold up other connections.
const MAX_INLINE_PARSE_BYTES: usize = 256 << 10;
const UNREADABLE_DELAY: Duration = Duration::from_secs(60);

pub(crate) async fn rpc(State(server): ServerState, origin: RequestOrigin, post: Request) -> XmlResponse {
    let reply = match handle_request(&server, origin, post).await {
        Ok(reply) => reply,
        Err(error) => {
            server.metrics.turned_away.with_label_values(&["unreadable"]).inc();
            tracing::debug!(%error, "a scheduler request was not served");
            let text = format!("The server could not use this request: {error}. Nothing was changed; send it again.");
            SchedulerReply::refusal(Message::log(text), UNREADABLE_DELAY)
        }
    };
    let config = server.project.config();
    let keys = &server.project.keys;
    XmlResponse(reply.render(&ReplyContext {
        master_url: &config.master_url,
        name: &config.name,
        upload_url:
            &config.upload_url.as_deref().map_or_else(|| config.master_url.join(UPLOAD_ROUTE).into(), Cow::Borrowed),
        download_url: &config.download_base(),
        code_sign_key: &keys.code_sign_text,
        upload_key: config.issue_certificates.then_some(&keys.upload),
    }))
}

async fn handle_request(server: &Server, origin: RequestOrigin, post: Request) -> Result<SchedulerReply, String> {
    let announced = post.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    if announced.is_some_and(|length| length > MAX_REQUEST_BYTES) {
        return Err(format!("it is larger than {}", size_text(MAX_REQUEST_BYTES)));
    }
    let mut body = post.into_body().into_data_stream();
    let mut claim = BODY_BUDGET.claim();
    let (bytes, outcome) = read(&mut body, &mut claim).await?;
    let reply = match parse(bytes, outcome)? {
        Some(request) => serve(server, origin, request).await,
        None => busy_reply(server),
    };
    // A client reads the reply only after sending its whole request, which may take hours. Release the memory claim
    // before draining the rest.
    drop(claim);
    let mut dropped = 0;
    while outcome != ReadOutcome::Complete
        && dropped <= MAX_REQUEST_BYTES
        && let Ok(Some(chunk)) = body.try_next().await
    {
        dropped += chunk.len() as u64;
    }
    Ok(reply)
}

/// Why reading a body stopped: at its end, at `MAX_PARSED_BYTES`, or when `BODY_BUDGET` had no more room.
#[derive(Clone, Copy, PartialEq)]
enum ReadOutcome {
    Complete,
    TooLong,
    OverBudget,
}

async fn read(body: &mut BodyDataStream, claim: &mut BudgetClaim) -> Result<(Vec<u8>, ReadOutcome), String> {
    let mut bytes = Vec::with_capacity(INITIAL_BUFFER_BYTES);
    while let Some(chunk) = body.try_next().await.map_err(|_| "it was cut off")? {
        let wanted = &chunk[..chunk.len().min(MAX_PARSED_BYTES - bytes.len())];
        if !claim.grow_to(bytes.len() + wanted.len()) {
            return Ok((bytes, ReadOutcome::OverBudget));
        }
        bytes.extend_from_slice(wanted);
        if wanted.len() < chunk.len() {
            return Ok((bytes, ReadOutcome::TooLong));
        }
    }
    Ok((bytes, ReadOutcome::Complete))
}

/// Parses a request. Returns `None` if the client should send it again once the server has memory to spare.
fn parse(bytes: Vec<u8>, outcome: ReadOutcome) -> Result<Option<SchedulerRequest>, String> {
    let parse = || match outcome {
        ReadOutcome::Complete => SchedulerRequest::parse(&bytes).map(Some).map_err(|error| error.to_string()),
        ReadOutcome::TooLong => SchedulerRequest::parse_truncated(&bytes).map(Some).ok_or_else(|| {
            format!("it is larger than {}, and its reports are not the cause", size_text(MAX_PARSED_BYTES as u64))
        }),
        // Unread trickles are lost for good, so when memory is short only reports may be left unread.
        ReadOutcome::OverBudget => {
            Ok(SchedulerRequest::parse_truncated(&bytes).filter(|request| request.unread == Some(UnreadItems::Reports)))
        }
    };
    if bytes.len() <= MAX_INLINE_PARSE_BYTES { parse() } else { tokio::task::block_in_place(parse) }
}

async fn serve(server: &Server, origin: RequestOrigin, request: SchedulerRequest) -> SchedulerReply {
    if server.project.is_stopped(Trigger::Scheduler) {
        return project_down_reply("The project is down for maintenance", server.project.config().maintenance_delay);
    }
    let key_digest = server.project.keys.digest(&request.account_key);
    let network = origin.public_network().and_then(|network| server.project.keys.network_digest(network));
    let call =
        SchedulerCall { host_report: HostReport::of(&request), request, key_digest: key_digest.clone(), network };
    server.scheduling.join(&key_digest, call).await.unwrap_or_else(|error| match error {
        RoundError::Busy => busy_reply(server),
        RoundError::Failed(fault) => {
            server.metrics.turned_away.with_label_values(&["failed"]).inc();
            let reason = format!("The project cannot serve requests just now (fault {})", fault.id());
            project_down_reply(&reason, server.project.config().maintenance_delay)
        }
    })
}

fn busy_reply(server: &Server) -> SchedulerReply {
    server.metrics.turned_away.with_label_values(&["busy"]).inc();
    tracing::debug!("a scheduler request was refused because the server is at capacity");
    project_down_reply("The project is busy", Duration::from_secs(rand::random_range(BUSY_DELAY_SECONDS)))
}

/// Returns a `project_is_down` reply. The client then keeps its reports, and does not read the reply as a lack of work.
fn project_down_reply(reason: &str, delay: Duration) -> SchedulerReply {
    let message = Message::log(format!("{reason}. This computer will try again."));
    SchedulerReply { project_is_down: true, ..SchedulerReply::refusal(message, delay) }
}
