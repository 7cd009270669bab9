//! What every request handler can reach.

use super::request_metrics::RequestMetrics;
use crate::net::origin::{Peer, RequestOrigin};
use crate::net::rate_limits::RateLimits;
use crate::rounds::concurrent::ConcurrentRounds;
use crate::rounds::scheduling::SchedulerRound;
use crate::rounds::uploads::UploadRounds;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use muster_db::WorkerKind;
use muster_project::Project;
use muster_protocol::MasterUrl;
use std::sync::Arc;

pub(crate) struct Server {
    pub(crate) project: Arc<Project>,
    /// Gathers scheduler requests into rounds, each of which is served with one transaction.
    pub(crate) scheduling: ConcurrentRounds<SchedulerRound>,
    pub(crate) uploads: UploadRounds,
    /// The workers that this process runs.
    pub(crate) workers: Vec<WorkerKind>,
    pub(crate) rate_limits: Arc<RateLimits>,
    pub(crate) metrics: RequestMetrics,
    /// Earlier master URLs, at which clients are still answered.
    pub(crate) former_urls: Vec<MasterUrl>,
}

impl FromRequestParts<Arc<Server>> for RequestOrigin {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Result<RequestOrigin, StatusCode> {
        let peer = parts.extensions.get::<Peer>().ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok(RequestOrigin::of(*peer, &parts.headers, &server.project.config().site.proxies))
    }
}

pub(super) type ServerState = State<Arc<Server>>;
