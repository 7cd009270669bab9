//! What admins and scientists do to a project. Each works with or without a server running beside it.

mod audit;
mod batch;
mod cancel;
mod census;
mod counts;
pub(crate) mod create_work;
mod erase;
mod explain;
mod failures;
mod fetch;
mod forecast;
pub mod held;
mod host;
mod obstacles;
mod plan;
mod shares;
mod signatures;
mod staging;
mod submission;
mod submit;
mod sync;
pub mod troubles;
mod versions;
mod waiting;

pub use crate::source::{NamedFile, Source};
pub use audit::audit;
pub use batch::{BatchDetails, BatchSummary, NoSuchBatch, batch_details, find_batch, list_batches, set_urgency};
pub(crate) use cancel::cancel_jobs;
pub use cancel::{Rerun, cancel, retire, run_failed_again};
pub(crate) use census::measure_speeds;
pub use counts::InstanceCounts;
pub use create_work::{
    FaultyJob, JobInput, JobOrder, MadeJob, MadeWork, TEMPLATE_FOLDER, TemplateShelf, WorkOrder, create_work,
    hierarchy_path,
};
pub(crate) use create_work::{HIGHEST_FPOPS_BOUND, layout as template_layout};
pub use erase::erase_account;
pub use explain::{Explanation, explain_host, explain_request, queue_label};
pub use failures::Cause;
pub(crate) use failures::cause_of;
pub(crate) use fetch::records_from;
pub use fetch::{FetchedOutput, FetchedPage, FetchedTask, mark_fetched, tasks_from};
pub use forecast::{Estimate, Feasibility, Forecast};
pub use host::change_host;
pub use obstacles::{obstacles, ordinary_reason};
pub use shares::{ShareRow, find_submitter, issue_token, shares};
pub use signatures::sign_offline;
pub use staging::{stage, unstage};
pub use submission::{Order, Submission, Table};
pub(crate) use submit::discard_abandoned_drafts;
pub use submit::submit;
pub use sync::{Change, Synced, sync_versions};
pub use versions::{AddedVersion, NewVersion, add_version};
pub use waiting::{QueueOutlook, Waiting, why_waiting};

use crate::Project;
use anyhow::{Result, ensure};
use std::collections::HashSet;
use std::time::Duration;

/// Bulk work commits this many jobs at a time, so that it never holds a running server up for long.
pub(crate) const JOBS_PER_COMMIT: usize = 2048;

/// Case is ignored, as it is on many volunteers' disks.
fn check_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        ensure!(seen.insert(name.to_lowercase()), "two files in a task's folder would be called {name:?}; rename one");
    }
    Ok(())
}

/// A running server locks the same jobs, and PostgreSQL may pick this transaction to break a deadlock.
pub(crate) async fn retrying<T, F: Future<Output = muster_db::Result<T>>>(
    transaction: impl Fn() -> F,
) -> muster_db::Result<T> {
    loop {
        match transaction().await {
            Err(muster_db::Error::Conflict(_)) => {}
            outcome => return outcome,
        }
    }
}

/// Returns once no deleter is at work on any of these downloads.
async fn await_deleters(project: &Project, digests: &[String]) -> Result<()> {
    while !digests.is_empty() && !project.database.read().await?.doomed_among(digests, crate::now()).await?.is_empty() {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}
