//! Retries a batch, after checking any new limits as a submission's are checked.

use super::batches::{self, RetryOutcome, RetrySelection};
use super::submit::check_new_limits;
use crate::Project;
use crate::error::{Result, ensure};
use muster_db::{Batch, Submitter};

pub async fn retry(
    project: &Project,
    submitter: &Submitter,
    batch: &Batch,
    selection: &RetrySelection,
) -> Result<RetryOutcome> {
    ensure!(
        !batch.cancelled && !batch.retired && !batch.broadcasts,
        Conflict,
        "batch {} is cancelled, retired or a broadcast; submit its tasks as a new batch",
        batch.id
    );
    let (changes, warnings) = check_new_limits(project, batch, &selection.limits, selection.allow_infeasible).await?;
    Ok(RetryOutcome { warnings, ..batches::retry(project, submitter, batch, selection, &changes).await? })
}
