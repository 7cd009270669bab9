//! Reads the field `request` of a posted form, which comes before any files, in bounded memory.

use super::max_tree_bytes;
use crate::http::posted_form::PostedForm;
use crate::net::body_budget::{BodyBudget, BudgetClaim};
use muster_project::error::{Result, ensure};
use muster_project::operations::Incoming;
use muster_protocol::text::replace_nul;
use muster_protocol::units::size_text;
use url::form_urlencoded;

const MAX_REQUEST_BYTES: usize = 32 << 20;
/// The memory budget for all requests. It fits the largest request and its parsed tree twice over.
static REQUEST_BUDGET: BodyBudget = BodyBudget::new(256 << 10, 512 << 20);

/// Reads the field `request`, with CRLF turned into LF as in XML. Memory for its parsed tree stays reserved as long
/// as the returned claim.
pub(super) async fn read_request(form: &mut PostedForm) -> Result<(String, BudgetClaim)> {
    let mut claim = REQUEST_BUDGET.claim();
    if form.is_multipart() {
        let is_first = form.next_part().await? && form.part_name() == "request";
        ensure!(is_first, Invalid, "the form does not begin with the field \"request\"; put that before any file");
    }
    let mut bytes = Vec::new();
    let busy = "the project is busy with other large requests; try again in a minute";
    while let Some(chunk) = form.next_chunk().await? {
        let length = bytes.len() + chunk.len();
        let limit = size_text(MAX_REQUEST_BYTES as u64);
        ensure!(
            length <= MAX_REQUEST_BYTES,
            Invalid,
            "the request is over {limit}; send fewer jobs, and send files with upload_files"
        );
        ensure!(claim.grow_to(2 * length), Conflict, "{busy}");
        bytes.extend_from_slice(&chunk);
    }
    let text = match form.is_multipart() {
        true => String::from_utf8_lossy(&bytes),
        false => form_urlencoded::parse(&bytes).find(|(name, _)| name == "request").unwrap_or_default().1,
    };
    // A replaced character would otherwise reach the program in a job's command line or input.
    let is_utf8 = !text.contains(char::REPLACEMENT_CHARACTER);
    ensure!(is_utf8, Invalid, "the request is not valid UTF-8; send it as UTF-8");
    let text = replace_nul(&text.replace("\r\n", "\n"));
    drop(bytes);
    ensure!(claim.grow_to(text.len() + max_tree_bytes(&text)), Conflict, "{busy}");
    Ok((text, claim))
}
