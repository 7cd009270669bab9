//! What every request handler can reach.

use super::metrics::Metrics;
use super::site::Counted;
use crate::net::limits::Limits;
use crate::net::origin::{Origin, Peer};
use crate::rounds::Rounds;
use crate::rounds::scheduling::Scheduling;
use crate::rounds::uploads::UploadRounds;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use muster_db::Worker;
use muster_project::Project;
use muster_protocol::MasterUrl;
use std::sync::Arc;

pub(crate) struct Server {
    pub(crate) project: Arc<Project>,
    pub(crate) scheduling: Rounds<Scheduling>,
    pub(crate) uploads: UploadRounds,
    /// The workers that this process runs.
    pub(crate) workers: Vec<Worker>,
    pub(crate) counted: Counted,
    pub(crate) limits: Limits,
    pub(crate) metrics: Metrics,
    /// Earlier master URLs, at which clients are still answered.
    pub(crate) former_urls: Vec<MasterUrl>,
}

impl FromRequestParts<Arc<Server>> for Origin {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Result<Origin, StatusCode> {
        let peer = parts.extensions.get::<Peer>().ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok(Origin::of(*peer, &parts.headers, &server.project.config().site.proxies))
    }
}

pub(super) type Shared = State<Arc<Server>>;
