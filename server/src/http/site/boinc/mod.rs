//! The addresses of a BOINC site that clients, Managers and statistics sites rely on.

pub(super) mod addresses;
pub(super) mod feed;
pub(super) mod lookups;
pub(super) mod server_status;

use super::answer::{Answer, Outcome};
use crate::http::Xml;
use axum::response::IntoResponse;

fn xml(document: String) -> Outcome {
    Ok(Answer::Other(Xml(document).into_response()))
}
