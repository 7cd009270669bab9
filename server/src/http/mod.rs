//! The routes below the master URL. Handlers are thin: they parse a request and format the response.

mod api;
mod attachment;
mod boinc_submit;
mod client;
mod faults;
mod health;
mod metrics;
mod middleware;
mod posted_form;
mod request_metrics;
mod site;
mod state;
mod stats;
mod submit_thread;
mod zip;

pub(crate) use request_metrics::RequestMetrics;
pub use site::site_routes;
pub(crate) use state::Server;

use crate::net::connections::Responder;
use axum::Router;
use axum::http::header;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use state::ServerState;
use std::sync::Arc;

const SCHEDULER_ROUTE: &str = "scheduler";
const UPLOAD_ROUTE: &str = "file_upload_handler";
const API_ROUTE: &str = "api/v1";
const CREDIT_PER_GFLOPS_DAY: f64 = 200.0;

pub(crate) fn responder(server: Arc<Server>) -> impl Responder {
    let router = routes(server.project.config().master_url.path()).with_state(server.clone());
    move |request| middleware::respond(server.clone(), router.clone(), request)
}

fn routes(base: &str) -> Router<Arc<Server>> {
    let at = |route: &str| format!("{base}{route}");
    let router = site::routes(base)
        .merge(client::routes(base))
        .merge(boinc_submit::routes(base))
        .nest(&at(API_ROUTE), api::routes())
        .route(&at("stats"), get(Redirect::permanent(&at("stats/"))))
        .route(&at("stats/{name}"), get(stats::file).layer(map_response(add_sandbox_headers)))
        .route(&at("metrics"), get(metrics::page))
        .route(&at("healthz"), get(health::alive))
        .route(&at("readyz"), get(health::ready));
    if base == "/" { router } else { router.route(base.trim_end_matches('/'), get(Redirect::permanent(base))) }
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
