//! The routes below the master URL. Handlers are thin: they parse a request and format the response.

mod api;
pub(crate) mod boinc_submit;
pub(crate) mod client;
mod faults;
mod health;
mod legacy;
mod metrics;
mod paths;
pub(crate) mod site;
mod state;
mod stats;

pub(crate) use metrics::Metrics;
pub(crate) use state::Server;
use state::ServerState;
pub(crate) use stats::exported_files;

use axum::Router;
use axum::http::header;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use client::{accounts, download, scheduler, upload};
use std::sync::Arc;
use std::time::Duration;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;

pub(crate) const SCHEDULER_ROUTE: &str = "scheduler";
const CREDIT_PER_GFLOPS_DAY: f64 = 200.0;
const API_ROUTE: &str = "api/v1";
const UPLOAD_ROUTE: &str = "file_upload_handler";
/// How long a request's body may stall. A BOINC client also gives up after this long without progress.
const BODY_IDLE_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) fn routes(server: Arc<Server>) -> Router {
    let base = server.project.config().master_url.path().to_owned();
    let at = |route: &str| format!("{base}{route}");
    let mut router = site::routes(&base)
        .route(&at(SCHEDULER_ROUTE), post(scheduler::rpc))
        .route(&at(UPLOAD_ROUTE), post(upload::receive))
        .route(&at("download/{*path}"), get(download::send).layer(map_response(add_sandbox_headers)))
        .route(&at("get_project_config.php"), get(accounts::project_config))
        .route(&at("create_account.php"), get(accounts::create).post(accounts::create))
        .route(&at("lookup_account.php"), get(accounts::look_up).post(accounts::look_up))
        .route(&at("am_get_info.php"), get(accounts::info).post(accounts::info))
        .route(&at("stats"), get(Redirect::permanent(&at("stats/"))))
        .route(&at("stats/{name}"), get(stats::file).layer(map_response(add_sandbox_headers)))
        .merge(boinc_submit::routes::routes(&base))
        .nest(&at(API_ROUTE), api::routes())
        .route(&at("metrics"), get(metrics::page))
        .route(&at("healthz"), get(health::alive))
        .route(&at("readyz"), get(health::ready));
    if base != "/" {
        router = router.route(base.trim_end_matches('/'), get(Redirect::permanent(&base)));
    }
    let router = router
        .layer(from_fn_with_state(server.clone(), legacy::serve_legacy_route))
        .layer(RequestBodyTimeoutLayer::new(BODY_IDLE_TIMEOUT))
        .layer(CatchPanicLayer::custom(faults::panic_response))
        .layer(from_fn_with_state(server.clone(), faults::hide_internal_errors))
        .layer(from_fn_with_state(server.clone(), metrics::measure))
        .with_state(server.clone());
    // A router's own layers run after it has chosen the route, which is too late to change the path.
    Router::new().fallback_service(router).layer(from_fn_with_state(server, paths::normalize))
}

/// Adds headers that stop a browser from running a file as a page. Submitters choose what a download contains, and it
/// shares the site's origin.
async fn add_sandbox_headers(response: Response) -> impl IntoResponse {
    ([(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CONTENT_SECURITY_POLICY, "sandbox")], response)
}

/// An XML response. Its status is always 200, even for an error, because a client ignores the body of any other status.
pub(crate) struct XmlResponse(pub(crate) String);

impl IntoResponse for XmlResponse {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "text/xml; charset=utf-8"), (header::CACHE_CONTROL, "no-store")], self.0)
            .into_response()
    }
}
