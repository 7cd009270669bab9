//! Lists the batches that a submitter may see.

use super::BatchSummary;
use crate::Project;
use crate::accounts::is_short_line;
use crate::error::{Result, ensure};
use muster_db::{BatchConditions, Submitter};
use muster_protocol::{BatchId, Time};
use serde::Deserialize;
use utoipa::IntoParams;

const BATCHES_PER_PAGE: usize = 1000;

/// The values of [`BatchSummary::status`].
pub const BATCH_STATUSES: [&str; 8] =
    ["running", "paused", "on_hold", "app_deprecated", "done", "failed", "cancelled", "retired"];

/// Which batches to list. Every condition that is given must hold.
#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct BatchFilter {
    /// The last batch id on the previous page.
    pub after: Option<i64>,
    pub name: Option<String>,
    pub app: Option<String>,
    /// A value of a batch's `status`.
    pub state: Option<String>,
    /// Only batches submitted at this time or later, in seconds of Unix time.
    pub since: Option<i64>,
    /// Only this submitter's batches. Those who are not operators see only their own anyway.
    pub submitter: Option<String>,
}

/// Returns a page of batches, oldest first. Only the page after the last batch is empty.
pub async fn list_batches(project: &Project, submitter: &Submitter, filter: &BatchFilter) -> Result<Vec<BatchSummary>> {
    let mut names = [&filter.name, &filter.app, &filter.submitter].into_iter().flatten();
    ensure!(names.all(|name| is_short_line(name)), Invalid, "a name must be one line of up to 254 bytes");
    ensure!(
        filter.state.as_deref().is_none_or(|state| BATCH_STATUSES.contains(&state)),
        Invalid,
        "`state` must be one of {}",
        BATCH_STATUSES.join(", ")
    );
    let conditions = BatchConditions {
        submitter: (!submitter.operator).then_some(submitter.id),
        name: filter.name.as_deref(),
        app: filter.app.as_deref(),
        submitted_since: filter.since.map(Time::from_unix_seconds),
    };
    let is_wanted = |batch: &BatchSummary| {
        filter.state.as_ref().is_none_or(|state| *state == batch.status)
            && filter.submitter.as_ref().is_none_or(|name| *name == batch.submitter)
    };
    let mut after = BatchId(filter.after.unwrap_or(0));
    loop {
        let batches = project.database.read().await?.matching_batches(conditions, after, BATCHES_PER_PAGE).await?;
        let wanted = Vec::from_iter(batches.iter().map(BatchSummary::from).filter(is_wanted));
        match batches.last() {
            Some(last) if wanted.is_empty() => after = last.id,
            _ => return Ok(wanted),
        }
    }
}
