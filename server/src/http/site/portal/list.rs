//! The portal's first page: the submitter's batches, newest first, and the space that they take.

use crate::http::site::batch_view::batch_table;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResult};
use maud::html;
use muster_project::storage::storage_use;
use muster_protocol::units::size_text;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let submitter = web.submitter()?;
    let if_empty = "You have submitted nothing yet. A batch runs one application many times, on different inputs.";
    let batches = batch_table(&web, Some(submitter.id), if_empty).await?;
    let storage = storage_use(web.project(), submitter).await?;
    let body = html! {
        p.actions { a.button href=(web.path_to("portal/new")) { "New batch" } }
        (batches)
        p.soft {
            "Your files take " (size_text(storage.used_bytes))
            @if let Some(quota) = storage.quota_bytes { " of your quota of " (size_text(quota)) } "."
        }
    };
    response::page("Your batches", body)
}
