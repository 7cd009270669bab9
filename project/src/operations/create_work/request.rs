//! Describes jobs as BOINC's tools request them: two templates, plus each job's own values.

use crate::error::ProjectError;
use crate::operations::templates::{JobInput, TemplateInputs};
use muster_config::templates::{InputTemplate, JobParameters, OutputTemplate};
use muster_db::NamedBatch;
use muster_protocol::{BatchId, JobId, UserId, VersionNumber};
use muster_validator::JobTarget;
use std::sync::Arc;

#[derive(Default)]
pub struct WorkRequest {
    pub app: String,
    /// Set for a remote submission. Otherwise each job joins the batch that its BOINC batch number stands for.
    pub remote: Option<RemoteSubmitInfo>,
    pub jobs: Vec<JobRequest>,
    /// Whether to create the valid jobs even if others are invalid.
    pub skip_invalid: bool,
}

/// What a remote submission adds to a request.
pub struct RemoteSubmitInfo {
    /// Either an existing batch of the submitter that awaits its jobs, or a new batch to be stored with the jobs.
    pub batch: NamedBatch,
    /// The submitter's account. A submitter may target this account's hosts.
    pub user: UserId,
}

#[derive(Clone, Default)]
pub struct JobRequest {
    pub name: String,
    pub input_template: Arc<InputTemplate>,
    pub output_template: Arc<OutputTemplate>,
    /// One input for each file of the input template that has no physical name of its own.
    pub inputs: Vec<JobInput>,
    pub command_line: String,
    /// The flags of `create_work`. As in BOINC, the template's values override them.
    pub parameters: JobParameters,
    /// The values that a remote submission gave. They override the template's.
    pub overrides: JobParameters,
    /// What the client shows in place of the app's name.
    pub sub_app: Option<String>,
    pub priority: i32,
    pub keywords: Vec<u32>,
    pub app_version: Option<VersionNumber>,
    pub redundancy_class: Option<u32>,
    pub target: Option<JobTarget>,
    /// Whether each host of the target gets its own copy of the job.
    pub broadcast: bool,
}

impl JobRequest {
    pub(super) fn template_inputs(&self) -> TemplateInputs<'_> {
        TemplateInputs { template: &self.input_template, given: &self.inputs }
    }
}

#[derive(Default)]
pub struct CreatedWork {
    /// The jobs that were created, sorted by their index in the `WorkRequest`.
    pub jobs: Vec<CreatedJob>,
    pub skipped: Vec<InvalidJob>,
    pub warnings: Vec<String>,
}

pub struct CreatedJob {
    /// The job's index in `WorkRequest::jobs`.
    pub index: usize,
    /// `None` for a broadcast, which has no job until a host contacts the scheduler.
    pub id: Option<JobId>,
    pub batch: BatchId,
}

/// A job that failed its checks.
pub struct InvalidJob {
    /// The job's index in `WorkRequest::jobs`.
    pub index: usize,
    pub error: ProjectError,
}
