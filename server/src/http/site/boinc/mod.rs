//! The addresses of a BOINC site that clients, Managers and statistics sites rely on.

pub(super) mod feed;
pub(super) mod lookups;
pub(super) mod redirects;
pub(super) mod server_status;

use super::response::{PageResponse, PageResult};
use crate::http::XmlResponse;
use axum::response::IntoResponse;

fn xml(document: String) -> PageResult {
    Ok(PageResponse::Other(XmlResponse(document).into_response()))
}
