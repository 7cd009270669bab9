//! The operations that admins and scientists perform on a project. Each works with or without a running server.

mod active_hosts;
mod audit;
mod batches;
pub(crate) mod create_work;
mod erase;
mod explain;
pub mod held;
mod host;
mod job_rules;
mod payers;
mod shares;
mod speeds;
mod staging;
mod submit;
pub mod troubles;
mod versions;

pub use crate::source::{NamedFile, Source};
pub use audit::audit;
pub use batches::{
    BatchDetails, BatchSummary, FetchedOutput, FetchedPage, FetchedTask, InstanceCounts, QueueOutlook, Rerun,
    RetrySelection, Standstill, Standstills, Waiting, batch_details, cancel, change_app, find_batch, list_batches,
    mark_fetched, obstacles, ordinary_reason, retire, retire_if_fetched, retry, set_urgency, tasks_from, why_waiting,
};
pub(crate) use batches::{
    NoSuchBatch, begin_cancel, cancel_jobs, cause_of, differing_outputs, finish_abandoned_operations, finish_operation,
    records_from,
};
pub(crate) use create_work::layout as template_layout;
pub use create_work::{
    FaultyJob, JobInput, JobOrder, MadeJob, MadeWork, TemplateShelf, WorkOrder, create_work, hierarchy_path,
};
pub use erase::erase_account;
pub use explain::{Explanation, explain_host, explain_request, queue_label};
pub use host::change_host;
pub(crate) use job_rules::{HIGHEST_FPOPS_BOUND, USUAL_FPOPS};
pub(crate) use payers::Payer;
pub use shares::{ShareRow, find_submitter, issue_token, shares};
pub(crate) use speeds::measure_speeds;
pub use staging::{stage, unstage};
pub use submit::{Estimate, Feasibility, Forecast, Order, Submission, Table, submit};
pub(crate) use submit::{discard_abandoned_drafts, expire_receipts};
pub use versions::{AddedVersion, Change, NewVersion, Synced, add_version, sign_offline, sync_versions};

use crate::Project;
use anyhow::{Result, bail, ensure};
use std::collections::HashSet;
use std::time::Duration;

/// Bulk work commits this many jobs at a time, so that it never holds a running server up for long.
pub(crate) const JOBS_PER_COMMIT: usize = 2048;
/// How many files are hashed and stored concurrently.
const FILES_AT_ONCE: usize = 8;

/// Fails if two names would collide in a job's folder. Case is ignored, as it is on many volunteers' disks.
fn check_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        ensure!(seen.insert(name.to_lowercase()), "two files in a task's folder would be called {name:?}; rename one");
    }
    let mut folders = seen.iter().flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end]));
    if let Some(name) = folders.find(|folder| seen.contains(*folder)) {
        bail!("a file and a folder in a task's folder would both be called {name:?}; rename one");
    }
    Ok(())
}

/// Repeats a transaction while it fails with a conflict. A running server locks the same jobs, and PostgreSQL may abort
/// this transaction to break a deadlock.
pub(crate) async fn retrying<T, E: Into<anyhow::Error>, F: Future<Output = Result<T, E>>>(
    transaction: impl Fn() -> F,
) -> Result<T> {
    loop {
        match transaction().await.map_err(Into::<anyhow::Error>::into) {
            Err(error) if matches!(error.downcast_ref(), Some(muster_db::Error::Conflict(_))) => {}
            outcome => return outcome,
        }
    }
}

/// Waits until none of these downloads is being deleted.
async fn await_deleters(project: &Project, digests: &[String]) -> Result<()> {
    while !digests.is_empty() && !project.database.read().await?.doomed_among(digests, crate::now()).await?.is_empty() {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}
