//! Jobs as BOINC's tools ask for them: two templates, and what sets each job apart.

use muster_config::templates::{InputTemplate, JobParameters, OutputTemplate};
use muster_db::NamedBatch;
use muster_protocol::{BatchId, JobId, UserId, VersionNumber};
use muster_validator::Target;
use std::sync::Arc;

#[derive(Default)]
pub struct WorkOrder {
    pub app: String,
    /// Without it, each job joins the batch that its batch number stands for.
    pub remote: Option<RemoteOrder>,
    pub jobs: Vec<JobOrder>,
    /// Make the sound jobs although others are faulty.
    pub skip_faulty: bool,
}

/// What a remote submission adds to an order.
pub struct RemoteOrder {
    /// A batch of the submitter's that awaits its jobs, or one that is to be stored with them.
    pub batch: NamedBatch,
    /// The submitter's account, whose own hosts they may target.
    pub user: UserId,
}

#[derive(Clone, Default)]
pub struct JobOrder {
    pub name: String,
    pub input_template: Arc<InputTemplate>,
    pub output_template: Arc<OutputTemplate>,
    /// One for each file of the template that has no name of its own.
    pub inputs: Vec<JobInput>,
    pub command_line: String,
    /// The flags of `create_work`. As in BOINC, the template's values beat these.
    pub parameters: JobParameters,
    /// What a remote submission gave. These beat the template's.
    pub overrides: JobParameters,
    /// What the client shows in place of the app's name.
    pub sub_app: Option<String>,
    pub priority: i32,
    pub keywords: Vec<u32>,
    pub app_version: Option<VersionNumber>,
    pub redundancy_class: Option<u32>,
    pub target: Option<Target>,
    /// Each host of the target gets a job like this one.
    pub broadcast: bool,
}

#[derive(Clone, Debug)]
pub enum JobInput {
    /// By its physical name.
    Staged(String),
    Remote {
        url: String,
        size: u64,
        md5: String,
    },
}

#[derive(Default)]
pub struct MadeWork {
    /// In the order's order.
    pub jobs: Vec<MadeJob>,
    pub skipped: Vec<FaultyJob>,
    pub warnings: Vec<String>,
}

pub struct MadeJob {
    /// Its place in the order.
    pub index: usize,
    /// A broadcast has no job until a host calls.
    pub id: Option<JobId>,
    pub batch: BatchId,
}

#[derive(Debug)]
pub struct FaultyJob {
    /// Its place in the order.
    pub index: usize,
    pub why: anyhow::Error,
}

impl std::fmt::Display for FaultyJob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "job {}, counted from 0: {:#}", self.index, self.why)
    }
}

impl std::error::Error for FaultyJob {}
