//! The scheduler RPC.

use super::{Server, Shared, UPLOAD_ROUTE, Xml};
use crate::scheduling::Call;
use axum::body::Body;
use axum::extract::State;
use futures::TryStreamExt;
use muster_protocol::reply::{Message, Reply, Site};
use muster_protocol::request::Request;
use muster_protocol::units::size_text;
use std::time::Duration;
use tokio::sync::Semaphore;

const LARGEST_REQUEST: usize = 128 << 20;
/// Only a few requests that are larger than this are in memory at once.
const LARGEST_ORDINARY: usize = 4 << 20;
static LARGE_REQUESTS: Semaphore = Semaphore::const_new(2);
/// Reading more than this would hold up other connections.
const LARGEST_READ_IN_PLACE: usize = 256 << 10;
const UNREADABLE_DELAY: Duration = Duration::from_secs(60);

pub(super) async fn rpc(State(server): Shared, body: Body) -> Xml {
    let reply = match read(body).await {
        Ok(request) => serve(&server, request).await,
        Err(why) => {
            tracing::debug!("a scheduler request was not served: {why}");
            let text = format!("The server could not use this request: {why}. Nothing was changed; send it again.");
            Reply::turned_away(Message::log(text), UNREADABLE_DELAY)
        }
    };
    let (config, keys) = (server.project.config(), &server.project.keys);
    let or_own = |url: &Option<String>, route| url.clone().unwrap_or_else(|| config.master_url.join(route));
    Xml(reply.render(&Site {
        master_url: &config.master_url,
        name: &config.name,
        upload_url: &or_own(&config.upload_url, UPLOAD_ROUTE),
        download_url: &or_own(&config.download_url, "download"),
        code_sign_key: &keys.code_sign_text,
        upload_key: config.issue_certificates.then_some(&keys.upload),
    }))
}

async fn read(body: Body) -> Result<Request, String> {
    let too_much = || format!("it was cut off, or is larger than {}", size_text(LARGEST_REQUEST as u64));
    let (mut pieces, mut bytes, mut turn) = (body.into_data_stream(), Vec::new(), None);
    while let Some(piece) = pieces.try_next().await.map_err(|_| too_much())? {
        if bytes.len() + piece.len() > LARGEST_REQUEST {
            return Err(too_much());
        }
        if turn.is_none() && bytes.len() + piece.len() > LARGEST_ORDINARY {
            turn = LARGE_REQUESTS.acquire().await.ok();
        }
        bytes.extend_from_slice(&piece);
    }
    let parsed = match bytes.len() {
        ..=LARGEST_READ_IN_PLACE => Request::parse(&bytes),
        _ => tokio::task::spawn_blocking(move || (Request::parse(&bytes), turn).0)
            .await
            .map_err(|why| why.to_string())?,
    };
    parsed.map_err(|why| why.to_string())
}

async fn serve(server: &Server, request: Request) -> Reply {
    let key_digest = server.project.keys.digest(&request.account_key);
    server.scheduling.join(Call { request, key_digest }).await.unwrap_or_else(|_| {
        let message = Message::log("The project cannot serve requests just now. This computer will try again.");
        Reply { project_is_down: true, ..Reply::turned_away(message, server.project.config().maintenance_delay) }
    })
}
