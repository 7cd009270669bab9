//! Finds, monitors and changes batches.

mod cancel;
mod counts;
mod details;
mod diagnosis;
mod differing_outputs;
mod disagreement;
mod empty_outputs;
mod exceeded;
mod exits;
mod expiry;
mod failures;
mod fetch;
mod grouping;
mod judge_again;
mod listing;
mod long_operations;
mod mail;
mod new_limits;
mod obstacles;
mod pauses;
mod platform_differences;
mod retire;
mod retry;
mod settings;
mod spread;
mod stages;
mod stall;
mod task_pages;
mod usage;
mod version_holders;

pub use cancel::{begin_cancel, cancel, cancel_jobs};
pub use counts::InstanceCounts;
pub use details::{BatchDetails, batch_details};
pub(super) use diagnosis::diagnose_batch;
pub use diagnosis::{BatchDiagnosis, QueueDiagnosis};
pub use differing_outputs::differing_outputs;
pub use exceeded::RetryAdvice;
pub use exits::describe_exit;
pub(super) use exits::output_failure;
pub use expiry::{release_files_of_ended_batches, retire_expired_batches, set_expiry};
pub(super) use fetch::JOBS_PER_PAGE;
pub use fetch::{FetchedOutput, FetchedTask, mark_fetched, read_job_records};
pub use judge_again::change_app;
pub use listing::{BATCH_STATUSES, BatchFilter, list_batches};
pub use long_operations::{finish_abandoned_operations, finish_operation};
pub use mail::{mail_submitters, set_wants_mail};
pub(super) use new_limits::LimitChange;
pub use new_limits::NewLimits;
pub(super) use obstacles::ordinary_reason;
pub use pauses::PausedVersion;
pub use retire::{retire, retire_if_fetched};
pub use retry::{RetryOutcome, RetrySelection};
pub(super) use retry::{resume_for_new_version, retry};
pub use settings::{BatchChange, change_batch, pause, resume};
pub(super) use settings::{check_batch_name, check_urgency};
pub use spread::{Bucket, Spread};
pub use stages::advance_stage;
pub use stall::{Stall, Stalls};
pub use task_pages::{
    FetchedPage, FinishedPage, PageExtras, fetch_page, find_task, find_tasks, finished_page, index_lines,
};
pub use usage::{BatchUsage, SuggestedLimits, batch_usage, run_time_text};
pub use version_holders::{abort_versions, jobs_holding_versions};

use crate::Project;
use crate::error::{ProjectError, Result};
use muster_db::{Batch, Submitter};
use muster_protocol::BatchId;
use muster_protocol::text::{counted, without_control_chars};
use muster_scheduler::resources::HELD_URGENCY;
use serde::{Deserialize, Serialize};
use std::fmt;
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct BatchSummary {
    #[schema(value_type = i64)]
    pub id: BatchId,
    pub name: Option<String>,
    pub app: String,
    pub submitter: String,
    pub bank: String,
    pub urgency: u8,
    /// `running`, `done`, `failed` or `cancelled`.
    pub state: String,
    /// The state, or a word that says more: `retired`, or for a running batch `paused`, `on_hold` (its urgency is 0) or
    /// `app_deprecated`.
    #[serde(default)]
    pub status: String,
    /// Whether the batch is running but sends no tasks, because its submitter paused it or its first results were all
    /// bad. A batch's details check the latter against the active hosts; elsewhere it is true once no host has a task.
    #[serde(default)]
    pub paused: bool,
    pub tasks: u64,
    pub validated: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// Tasks whose parents have not finished.
    #[serde(default)]
    pub waiting: u64,
    /// Tasks whose parents failed or were cancelled. Once `validated`, `failed`, `cancelled` and `held` add up to
    /// `tasks`, nothing more happens until a parent is retried.
    #[serde(default)]
    pub held: u64,
    pub purged: u64,
    pub retired: bool,
    pub create_time: i64,
    /// The space that the batch's inputs take in the project. An input that several batches use counts for only one.
    #[serde(default)]
    pub input_bytes: u64,
    #[serde(default)]
    pub output_bytes: u64,
    /// The end of the feed of finished tasks. As `after`, it gives only the tasks that finish from now on.
    #[serde(default)]
    pub last_finished: u64,
}

/// The error for a missing batch. Another submitter's batch is reported as missing too.
fn no_batch_error(id: BatchId) -> ProjectError {
    ProjectError::NotFound(format!("there is no batch {id}; see `muster batch list`"))
}

pub async fn find_batch(project: &Project, submitter: &Submitter, id: BatchId) -> Result<Batch> {
    let batch = project.database.read().await?.batch(id).await?;
    let is_visible = |batch: &Batch| !batch.removed && (submitter.operator || batch.submitter_id == submitter.id);
    batch.filter(is_visible).ok_or_else(|| no_batch_error(id))
}

/// Finds the submitter's own batch with that name. If several have the name, this is the newest.
pub async fn find_batch_named(project: &Project, submitter: &Submitter, name: &str) -> Result<Batch> {
    super::named_batches::check_name(name)?;
    let batch = project.database.read().await?.newest_batch_named(submitter.id, name).await?;
    batch.ok_or_else(|| ProjectError::NotFound(format!("you have no batch named {name:?}; see `muster batch list`")))
}

impl From<&Batch> for BatchSummary {
    fn from(batch: &Batch) -> BatchSummary {
        BatchSummary::new(batch, batch.has_paused_version && batch.unsent > 0 && batch.in_progress == 0)
    }
}

impl BatchSummary {
    /// `has_bad_start` says whether bad first results keep the batch's jobs from being sent.
    fn new(batch: &Batch, has_bad_start: bool) -> BatchSummary {
        let state = match batch {
            Batch { cancelled: true, .. } => "cancelled",
            Batch { broadcasts: true, .. } | Batch { awaits_jobs: true, jobs: 0, retired: false, .. } => "running",
            Batch { jobs, assimilated, .. } if assimilated < jobs => "running",
            Batch { failed: 1.., .. } => "failed",
            _ => "done",
        };
        let paused = state == "running" && (batch.suspended || has_bad_start);
        let status = match state {
            _ if batch.retired => "retired",
            _ if paused => "paused",
            "running" if batch.app_deprecated => "app_deprecated",
            "running" if batch.priority_inputs.urgency == HELD_URGENCY => "on_hold",
            _ => state,
        };
        BatchSummary {
            id: batch.id,
            name: batch.name.clone(),
            app: batch.app.clone(),
            submitter: batch.submitter.clone(),
            bank: batch.bank.clone(),
            urgency: batch.priority_inputs.urgency,
            state: state.into(),
            status: status.into(),
            paused,
            tasks: batch.jobs,
            validated: batch.validated,
            failed: batch.failed,
            cancelled: batch.cancelled_jobs,
            waiting: batch.waiting,
            held: batch.held,
            purged: batch.purged,
            retired: batch.retired,
            create_time: batch.created_at.unix_seconds(),
            input_bytes: batch.space.input_bytes,
            output_bytes: batch.space.output_bytes,
            last_finished: batch.last_finished,
        }
    }
}

impl BatchSummary {
    /// Returns whether all the tasks that have not ended are held.
    pub fn is_held(&self) -> bool {
        self.held > 0 && self.validated + self.failed + self.cancelled + self.held == self.tasks
    }
}

impl fmt::Display for BatchSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let BatchSummary { id, name, app, status, tasks, validated, failed, cancelled, .. } = self;
        let state = status.replace('_', " ");
        let name = name.as_ref().map_or(String::new(), |name| format!(" ({})", without_control_chars(name)));
        let others = [(*cancelled, "cancelled"), (self.waiting, "waiting"), (self.held, "held")];
        let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!(", {count} {state}"));
        let others = String::from_iter(others);
        let tasks = counted(*tasks, "task");
        write!(f, "Batch {id}{name} of {app}, {state}: {validated} of {tasks} validated, {failed} failed{others}.")
    }
}
