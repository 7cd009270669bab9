//! Remembers rows as a session loaded them, so that it can store only what has changed.

use muster_protocol::{HostId, JobId};
use muster_validator::{Instance, Job, JobProgress, RetentionState};
use std::collections::HashMap;

#[derive(Default)]
pub(crate) struct LoadedState {
    pub(crate) jobs: HashMap<JobId, LoadedJob>,
    pub(crate) profile_digests: HashMap<HostId, String>,
}

/// The parts of a job that can change.
pub(crate) struct LoadedJob {
    pub(crate) progress: JobProgress,
    pub(crate) retention: RetentionState,
    pub(crate) instances: Vec<Instance>,
}

impl LoadedState {
    pub(crate) fn remember(&mut self, job: &Job) {
        let loaded = LoadedJob { progress: job.progress, retention: job.retention, instances: job.instances.clone() };
        self.jobs.insert(job.id, loaded);
    }
}
