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

/// Returns true if the first of `forms` was posted and false if the second was. Any other form is `NotFound`.
fn posted_toggle(web: &WebRequest, forms: [&str; 2]) -> Result<bool, PageError> {
    forms.contains(&web.posted_form()).then(|| web.posted_form() == forms[0]).ok_or(PageError::NotFound)
}
