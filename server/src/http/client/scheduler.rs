//! The scheduler RPC.

use crate::http::{Server, Shared, UPLOAD_ROUTE, Xml};
use crate::net::allowance::{Allowance, Claim};
use crate::net::origin::Origin;
use crate::rounds::Unserved;
use crate::rounds::scheduling::Call;
use axum::body::BodyDataStream;
use axum::extract::{Request as Post, State};
use axum::http::header::CONTENT_LENGTH;
use futures::TryStreamExt;
use muster_project::Trigger;
use muster_protocol::reply::{Message, Reply, Site};
use muster_protocol::request::{Request, Unread};
use muster_protocol::units::size_text;
use std::ops::RangeInclusive;
use std::time::Duration;

const USUAL_REQUEST: usize = 16 << 10;
/// The most bytes of a request that are parsed. In a longer request, the reports within this limit are accepted, and
/// the client sends the rest again.
const LARGEST_READ: usize = 128 << 20;
/// Larger requests are refused. No stock client sends one, because it counts a request's bytes in 31 bits.
const LARGEST_REQUEST: u64 = 4 << 30;
/// The memory budget for all request bodies. It fits two of the largest.
static BODIES: Allowance = Allowance::new(64 << 10, 2 * LARGEST_READ);
/// The range of the random delay in seconds for a busy reply, so that refused clients do not all return together.
const BUSY_DELAY: RangeInclusive<u64> = 30..=120;
/// Larger requests are parsed under `block_in_place`, because they would otherwise hold up other connections.
const LARGEST_READ_IN_PLACE: usize = 256 << 10;
const UNREADABLE_DELAY: Duration = Duration::from_secs(60);

pub(crate) async fn rpc(State(server): Shared, origin: Origin, post: Post) -> Xml {
    let reply = match answer(&server, origin, post).await {
        Ok(reply) => reply,
        Err(error) => {
            server.metrics.turned_away.with_label_values(&["unreadable"]).inc();
            tracing::debug!("a scheduler request was not served: {error}");
            let text = format!("The server could not use this request: {error}. Nothing was changed; send it again.");
            Reply::turned_away(Message::log(text), UNREADABLE_DELAY)
        }
    };
    let config = server.project.config();
    let keys = &server.project.keys;
    Xml(reply.render(&Site {
        master_url: &config.master_url,
        name: &config.name,
        upload_url: &config.upload_url.clone().unwrap_or_else(|| config.master_url.join(UPLOAD_ROUTE)),
        download_url: &config.download_base(),
        code_sign_key: &keys.code_sign_text,
        upload_key: config.issue_certificates.then_some(&keys.upload),
    }))
}

async fn answer(server: &Server, origin: Origin, post: Post) -> Result<Reply, String> {
    let announced = post.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    if announced.is_some_and(|length| length > LARGEST_REQUEST) {
        return Err(format!("it is larger than {}", size_text(LARGEST_REQUEST)));
    }
    let mut body = post.into_body().into_data_stream();
    let mut claim = BODIES.claim();
    let (bytes, outcome) = read(&mut body, &mut claim).await?;
    let reply = match parse(bytes, outcome)? {
        Some(request) => serve(server, origin, request).await,
        None => busy(server),
    };
    // A client reads the reply only after sending its whole request, which may take hours. Release the memory claim
    // before draining the rest.
    drop(claim);
    let mut dropped = 0;
    while outcome != Ending::Whole
        && dropped <= LARGEST_REQUEST
        && let Ok(Some(chunk)) = body.try_next().await
    {
        dropped += chunk.len() as u64;
    }
    Ok(reply)
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Whole,
    TooLong,
    NoRoom,
}

async fn read(body: &mut BodyDataStream, claim: &mut Claim) -> Result<(Vec<u8>, Ending), String> {
    let mut bytes = Vec::with_capacity(USUAL_REQUEST);
    while let Some(chunk) = body.try_next().await.map_err(|_| "it was cut off")? {
        let wanted = &chunk[..chunk.len().min(LARGEST_READ - bytes.len())];
        if !claim.grow_to(bytes.len() + wanted.len()) {
            return Ok((bytes, Ending::NoRoom));
        }
        bytes.extend_from_slice(wanted);
        if wanted.len() < chunk.len() {
            return Ok((bytes, Ending::TooLong));
        }
    }
    Ok((bytes, Ending::Whole))
}

/// Parses a request. Returns `None` if the client should send it again once the server has memory to spare.
fn parse(bytes: Vec<u8>, outcome: Ending) -> Result<Option<Request>, String> {
    let parse = || match outcome {
        Ending::Whole => Request::parse(&bytes).map(Some).map_err(|error| error.to_string()),
        Ending::TooLong => Request::parse_start(&bytes).map(Some).ok_or_else(|| {
            format!("it is larger than {}, and its reports are not the cause", size_text(LARGEST_READ as u64))
        }),
        // Unread trickles are lost for good, so when memory is short only reports may be left unread.
        Ending::NoRoom => Ok(Request::parse_start(&bytes).filter(|request| request.unread == Some(Unread::Reports))),
    };
    if bytes.len() <= LARGEST_READ_IN_PLACE { parse() } else { tokio::task::block_in_place(parse) }
}

async fn serve(server: &Server, origin: Origin, request: Request) -> Reply {
    if server.project.is_stopped(Trigger::Scheduler) {
        return down("The project is down for maintenance", server.project.config().maintenance_delay);
    }
    let key_digest = server.project.keys.digest(&request.account_key);
    let network = origin.public_network().and_then(|network| server.project.keys.network_digest(network));
    server.scheduling.join(Call { request, key_digest, network }).await.unwrap_or_else(|error| match error {
        Unserved::Busy => busy(server),
        Unserved::Failed(fault) => {
            server.metrics.turned_away.with_label_values(&["failed"]).inc();
            let reason = format!("The project cannot serve requests just now (fault {})", fault.id());
            down(&reason, server.project.config().maintenance_delay)
        }
    })
}

fn busy(server: &Server) -> Reply {
    server.metrics.turned_away.with_label_values(&["busy"]).inc();
    tracing::debug!("a scheduler request was refused because the server is at capacity");
    down("The project is busy", Duration::from_secs(rand::random_range(BUSY_DELAY)))
}

/// Returns a `project_is_down` reply. The client then keeps its reports, and does not read the reply as a lack of work.
fn down(reason: &str, delay: Duration) -> Reply {
    let message = Message::log(format!("{reason}. This computer will try again."));
    Reply { project_is_down: true, ..Reply::turned_away(message, delay) }
}
