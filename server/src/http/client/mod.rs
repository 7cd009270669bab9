//! The routes that a BOINC client calls: accounts, the scheduler, downloads and uploads.

mod accounts;
pub(super) mod download;
pub(super) mod scheduler;
pub(super) mod upload;

use super::{SCHEDULER_ROUTE, Server, UPLOAD_ROUTE, add_sandbox_headers};
use axum::Router;
use axum::middleware::map_response;
use axum::routing::{get, post};
use muster_protocol::group::GROUPS_ROUTE;
use std::sync::Arc;

pub(super) fn routes(base: &str) -> Router<Arc<Server>> {
    let at = |route: &str| format!("{base}{route}");
    Router::new()
        .route(&at(SCHEDULER_ROUTE), post(scheduler::rpc))
        .route(&at(UPLOAD_ROUTE), post(upload::receive))
        .route(&at("download/{*path}"), get(download::send).layer(map_response(add_sandbox_headers)))
        .route(
            &at(&format!("{GROUPS_ROUTE}/{{name}}")),
            get(download::send_group).layer(map_response(add_sandbox_headers)),
        )
        .route(&at("get_project_config.php"), get(accounts::project_config))
        .route(&at("create_account.php"), get(accounts::create).post(accounts::create))
        .route(&at("lookup_account.php"), get(accounts::look_up).post(accounts::look_up))
        .route(&at("am_get_info.php"), get(accounts::info).post(accounts::info))
}
