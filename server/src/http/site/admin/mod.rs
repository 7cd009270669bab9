//! The pages from which admins run the project.

pub(super) mod announcements;
pub(super) mod batches;
pub(super) mod dashboard;
pub(super) mod hosts;
pub(super) mod job;
pub(super) mod shares;
pub(super) mod users;
pub(super) mod versions;

use super::request::WebRequest;
use super::response::PageError;

/// Returns true if the form `on` was posted and false if `off` was. Any other form is `NotFound`.
fn posted_toggle(web: &WebRequest, [on, off]: [&str; 2]) -> Result<bool, PageError> {
    let form = web.posted_form();
    if form == on || form == off { Ok(form == on) } else { Err(PageError::NotFound) }
}
