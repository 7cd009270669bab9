//! The operations that admins and scientists perform on a project. Each works with or without a running server.

mod active_hosts;
mod app_listing;
mod apps;
mod audit;
pub mod backup;
mod banks;
mod batches;
pub mod create_work;
mod erase;
mod explain;
mod explain_batch;
pub mod held;
mod host;
mod job_spec;
pub mod local_run;
pub mod named_batches;
mod news;
mod payers;
mod removal;
mod renaming;
mod retry;
mod shares;
mod speeds;
mod spool;
mod staging;
pub mod stored_failures;
mod submit;
mod submitters;
mod templates;
mod tokens;
mod trickles;
mod versions;
pub(crate) mod warnings;

pub use crate::files::source::{FileSource, NamedFile};
pub use crate::task_run::TaskRun;
pub use app_listing::{AppSummary, VersionSummary, list_apps};
pub use apps::add_app;
pub use audit::audit;
pub use backup::back_up;
pub use banks::{BankChange, store_bank};
pub use batches::{
    BATCH_STATUSES, BatchChange, BatchDetails, BatchDiagnosis, BatchFilter, BatchSummary, BatchUsage, Bucket,
    FetchedOutput, FetchedPage, FetchedTask, FinishedPage, InstanceCounts, NewLimits, PageExtras, PausedVersion,
    QueueDiagnosis, RetryAdvice, RetryOutcome, RetrySelection, Spread, Stall, Stalls, SuggestedLimits, abort_versions,
    advance_stage, batch_details, batch_usage, begin_cancel, cancel, cancel_jobs, change_app, change_batch,
    describe_exit, differing_outputs, fetch_page, find_batch, find_batch_named, find_task, find_tasks,
    finish_abandoned_operations, finish_operation, finished_page, index_lines, jobs_holding_versions, list_batches,
    mail_submitters, mark_fetched, pause, read_job_records, release_files_of_ended_batches, resume, retire,
    retire_expired_batches, retire_if_fetched, run_time_text, set_expiry, set_wants_mail,
};
pub use create_work::{CreatedJob, CreatedWork, InvalidJob, JobRequest, WorkRequest, create_work};
pub use erase::erase_account;
pub use explain::{Explanation, explain_host, explain_request, queue_label};
pub use explain_batch::{BatchExplanation, QueueExplanation, RefusalCount, explain_batch};
pub use host::change_host;
pub use job_spec::{DEFAULT_FPOPS, MAX_FPOPS_BOUND, template_layout};
pub use news::{post_news, remove_news};
pub use payers::Payer;
pub use removal::{remove_app, remove_bank, remove_batch, remove_from_bank, remove_submitter};
pub use renaming::{rename_app, rename_bank, rename_submitter};
pub use retry::retry;
pub use shares::{ShareRow, find_submitter, shares};
pub use speeds::measure_speeds;
pub use spool::{Incoming, Spool};
pub use staging::{hold_staged, stage, unstage};
pub use submit::{
    BatchOutput, BatchReference, Commas, Estimate, Feasibility, Forecast, MAX_TABLE_BYTES, Parameter, Resources,
    Submission, SubmitRequest, TaskTable, check_quotes, declared_separator, detect_separator, discard_abandoned_drafts,
    expire_receipts, read_table, submit,
};
pub use submitters::{BankMember, SubmitterChange, store_submitter};
pub use templates::{JobInput, TEMPLATE_FOLDER, TemplateCache, hierarchy_path};
pub use tokens::{
    IssuedToken, authenticate_token, issue_token, list_tokens, relabel_token, revoke_token, revoke_tokens,
};
pub use trickles::{QueuedTrickle, send_trickle, set_trickle_handler};
pub use versions::{
    AddedVersion, NewVersion, SyncChange, SyncReport, add_version, change_versions, sign_offline, sync_versions,
};

use crate::Project;
use crate::error::Result;
use crate::files::source::check_distinct_file_names;
use std::time::Duration;

/// How many files are hashed and stored concurrently.
const MAX_CONCURRENT_FILES: usize = 8;

/// Waits until none of these downloads is being deleted.
async fn await_deleters(project: &Project, digests: &[String]) -> Result<()> {
    while !digests.is_empty()
        && !project.database.read().await?.marked_for_deletion_among(digests, crate::now()).await?.is_empty()
    {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}
