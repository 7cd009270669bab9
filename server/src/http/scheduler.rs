//! The scheduler RPC.

use super::{Server, Shared, UPLOAD_ROUTE, Xml};
use crate::allowance::{Allowance, Claim};
use crate::project::Trigger;
use crate::rounds::Unserved;
use crate::scheduling::Call;
use axum::body::Body;
use axum::extract::State;
use futures::TryStreamExt;
use muster_protocol::reply::{Message, Reply, Site};
use muster_protocol::request::Request;
use muster_protocol::units::size_text;
use std::ops::RangeInclusive;
use std::time::Duration;

const USUAL_REQUEST: usize = 16 << 10;
const LARGEST_REQUEST: usize = 128 << 20;
/// Room for the largest, and as much again.
static BODIES: Allowance = Allowance::new(64 << 10, 2 * LARGEST_REQUEST);
/// Clients that are turned away together come back spread over this many seconds.
const BUSY_DELAY: RangeInclusive<u64> = 30..=120;
/// Reading more than this would hold up other connections.
const LARGEST_READ_IN_PLACE: usize = 256 << 10;
const UNREADABLE_DELAY: Duration = Duration::from_secs(60);

pub(super) async fn rpc(State(server): Shared, body: Body) -> Xml {
    let mut claim = BODIES.claim();
    let reply = match read(body, &mut claim).await {
        Ok(Some(request)) => serve(&server, request).await,
        Ok(None) => busy(&server),
        Err(why) => {
            server.metrics.turned_away.with_label_values(&["unreadable"]).inc();
            tracing::debug!("a scheduler request was not served: {why}");
            let text = format!("The server could not use this request: {why}. Nothing was changed; send it again.");
            Reply::turned_away(Message::log(text), UNREADABLE_DELAY)
        }
    };
    let (config, keys) = (server.project.config(), &server.project.keys);
    Xml(reply.render(&Site {
        master_url: &config.master_url,
        name: &config.name,
        upload_url: &config.upload_url.clone().unwrap_or_else(|| config.master_url.join(UPLOAD_ROUTE)),
        download_url: &super::download_url(&config),
        code_sign_key: &keys.code_sign_text,
        upload_key: config.issue_certificates.then_some(&keys.upload),
    }))
}

/// `None` if there is no room for it just now. It is read to its end even so, or its client would not see the answer.
async fn read(body: Body, claim: &mut Claim) -> Result<Option<Request>, String> {
    let too_much = || format!("it was cut off, or is larger than {}", size_text(LARGEST_REQUEST as u64));
    let (mut body, mut pieces, mut length) = (body.into_data_stream(), Some(Vec::with_capacity(USUAL_REQUEST)), 0);
    while let Some(piece) = body.try_next().await.map_err(|_| too_much())? {
        length += piece.len();
        if length > LARGEST_REQUEST {
            return Err(too_much());
        }
        if pieces.take_if(|_| !claim.grow_to(length)).is_some() {
            claim.release();
        }
        pieces.iter_mut().for_each(|bytes| bytes.extend_from_slice(&piece));
    }
    let Some(bytes) = pieces else { return Ok(None) };
    let parsed = match length {
        ..=LARGEST_READ_IN_PLACE => Request::parse(&bytes),
        _ => tokio::task::block_in_place(|| Request::parse(&bytes)),
    };
    parsed.map(Some).map_err(|why| why.to_string())
}

async fn serve(server: &Server, request: Request) -> Reply {
    if server.project.is_stopped(Trigger::Scheduler) {
        return down("The project is down for maintenance", server.project.config().maintenance_delay);
    }
    let key_digest = server.project.keys.digest(&request.account_key);
    server.scheduling.join(Call { request, key_digest }).await.unwrap_or_else(|why| match why {
        Unserved::Busy => busy(server),
        Unserved::Failed => {
            server.metrics.turned_away.with_label_values(&["failed"]).inc();
            down("The project cannot serve requests just now", server.project.config().maintenance_delay)
        }
    })
}

fn busy(server: &Server) -> Reply {
    server.metrics.turned_away.with_label_values(&["busy"]).inc();
    tracing::debug!("a scheduler request was turned away, for lack of room");
    down("The project is busy", Duration::from_secs(rand::random_range(BUSY_DELAY)))
}

/// Told that the project is down, a client keeps its reports, and does not take the reply for a lack of work.
fn down(why: &str, delay: Duration) -> Reply {
    let message = Message::log(format!("{why}. This computer will try again."));
    Reply { project_is_down: true, ..Reply::turned_away(message, delay) }
}
