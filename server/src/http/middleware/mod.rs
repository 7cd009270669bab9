//! What happens to every request before and after its route. It is one function, because each layer of a router would
//! box a future and clone a service for each request.

mod internal_errors;
mod legacy;
mod paths;

use super::{API_ROUTE, SCHEDULER_ROUTE, Server, UPLOAD_ROUTE};
use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use legacy::LegacyRoute;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tower_http::timeout::TimeoutBody;

/// How long a request's body may stall. A BOINC client also gives up after this long without progress.
const BODY_IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// Normalizes the request's path, serves its route, hides internal errors and measures the time taken.
pub(super) async fn respond(server: Arc<Server>, router: Router, request: Request<Incoming>) -> Response {
    let started = Instant::now();
    let config = server.project.config();
    let mut request = request.map(|body| Body::new(TimeoutBody::new(BODY_IDLE_TIMEOUT, body)));
    let legacy = match paths::normalize(&mut request, &config, &server.former_urls) {
        Ok(legacy) => legacy,
        Err(redirect) => return redirect.into_response(),
    };
    let route = request.uri().path().strip_prefix(config.master_url.path()).unwrap_or_default();
    let is_api = route.starts_with(API_ROUTE);
    let label = metrics_label(legacy.as_ref(), route);

    let serving = async {
        match legacy {
            Some(legacy) => legacy.serve(&server, request).await,
            None => TowerToHyperService::new(router).call(request).await.into_response(),
        }
    };
    let response = AssertUnwindSafe(serving).catch_unwind().await.unwrap_or_else(internal_errors::panic_response);
    let response = internal_errors::hide(response, is_api).await;
    let seconds = started.elapsed().as_secs_f64();
    server.metrics.requests.with_label_values(&[label, response.status().as_str()]).observe(seconds);
    response
}

fn metrics_label(legacy: Option<&LegacyRoute>, route: &str) -> &'static str {
    match legacy {
        Some(LegacyRoute::Scheduler) => "scheduler",
        Some(LegacyRoute::Upload) => "upload",
        Some(LegacyRoute::Download(_)) => "download",
        None if route.starts_with(SCHEDULER_ROUTE) => "scheduler",
        None if route.starts_with(UPLOAD_ROUTE) => "upload",
        None if route.starts_with("download/") => "download",
        None if route.starts_with("api/") => "api",
        None => "site",
    }
}
