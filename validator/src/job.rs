//! A job with all its instances, which is the unit that is locked, decided on and stored. BOINC calls it a workunit.

use crate::{
    Assignment, Event, EventKind, HostAppVersionKey, Instance, InstanceState, JobAttributes, Lane, RetentionState, Wait,
};
use muster_protocol::files::{Download, JobPayload, Layout};
use muster_protocol::names::OutputName;
use muster_protocol::{AppId, BatchId, InstanceKey, JobId, SubmissionId, Time};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    pub app: AppId,
    pub batch: BatchId,
    pub submission: SubmissionId,
    pub cost: Cost,
    pub limits: InstanceLimits,
    pub attributes: Arc<JobAttributes>,
    pub layout: Arc<Layout>,
    pub payload: Arc<JobPayload>,
    pub progress: JobProgress,
    pub retention: RetentionState,
    /// Sorted by instance number.
    pub instances: Vec<Instance>,
    pub effects: Effects,
}

/// Consequences of a job's changes for hosts and queues. They accumulate until the caller takes them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effects {
    pub events: Vec<Event>,
    /// The job must join the queue of its lane, if it has unsent instances.
    pub needs_queue_entry: bool,
    /// The inconclusive instances that differ only from those of other kinds, which is no sign of a fault.
    pub unpaired: Vec<u32>,
}

/// The resources that one instance needs, and the credit that it is worth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    pub fpops_estimate: f64,
    /// The client aborts an instance after this many operations. Without a bound, the deadline is the limit.
    pub fpops_bound: Option<f64>,
    pub memory: u64,
    pub disk: u64,
    /// The time from sending to the deadline.
    pub time_allowed: Duration,
    /// The credit under the fixed policy. `None` means the credit that `fpops_estimate` is worth.
    pub credit: Option<f64>,
}

/// BOINC's `max_error_results`, `max_success_results` and `max_total_results`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstanceLimits {
    pub max_errors: u32,
    pub max_successes: u32,
    pub max_instances: u32,
}

impl InstanceLimits {
    pub const NO_RETRY: InstanceLimits = InstanceLimits { max_errors: 0, max_successes: 1, max_instances: 1 };

    /// Returns limits that leave the same room for retries however many replicas there are.
    pub fn with_retries(replicas: u32) -> InstanceLimits {
        let replicas = replicas.max(2);
        InstanceLimits { max_errors: 3, max_successes: replicas + 4, max_instances: replicas + 8 }
    }
}

/// How far a job has come towards its answer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JobProgress {
    pub quorum: u32,
    /// How many instances should be unsent, in progress or successful. It grows when they disagree.
    pub replicas: u32,
    pub lane: Lane,
    /// Instances below this number belong to earlier runs of the job.
    pub first_instance: u32,
    /// The number of the instance whose outputs are the job's.
    pub canonical: Option<u32>,
    pub failures: Failures,
    pub validate_at: Option<Time>,
    pub assimilate_at: Option<Time>,
    pub assimilated: bool,
    /// Set while a job of a later stage has yet to be released.
    pub wait: Option<Wait>,
}

/// Why a job was given up. The bits are those of BOINC's `error_mask`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Failures(pub u32);

impl Failures {
    pub const TOO_MANY_ERRORS: Failures = Failures(2);
    pub const NO_AGREEMENT: Failures = Failures(4);
    pub(crate) const TOO_MANY_INSTANCES: Failures = Failures(8);
    pub const CANCELLED: Failures = Failures(16);

    pub fn any(self) -> bool {
        self.0 != 0
    }

    pub fn has(self, failure: Failures) -> bool {
        self.0 & failure.0 != 0
    }

    pub(crate) fn add(&mut self, failure: Failures) {
        self.0 |= failure.0;
    }
}

impl JobProgress {
    /// Whether the job has its answer, or never will.
    pub fn is_decided(&self) -> bool {
        self.canonical.is_some() || self.failures.any()
    }

    pub fn is_cancelled(&self) -> bool {
        self.failures.has(Failures::CANCELLED)
    }

    /// Whether the job was given up for a reason other than cancellation.
    pub fn has_failed(&self) -> bool {
        self.failures.any() && !self.is_cancelled()
    }
}

impl Job {
    pub fn key(&self, number: u32) -> InstanceKey {
        InstanceKey { job: self.id, number }
    }

    pub fn batch_number(&self) -> i64 {
        self.attributes.boinc_batch.unwrap_or(self.batch.0)
    }

    pub fn instance(&self, number: u32) -> Option<&Instance> {
        self.instances.iter().find(|instance| instance.number == number)
    }

    pub fn instance_mut(&mut self, number: u32) -> Option<&mut Instance> {
        self.instances.iter_mut().find(|instance| instance.number == number)
    }

    /// Returns the instances made since the job was last restarted.
    pub fn current_instances(&self) -> &[Instance] {
        &self.instances[self.instances.partition_point(|instance| instance.number < self.progress.first_instance)..]
    }

    pub fn was_sent(&self) -> bool {
        self.instances.iter().any(|instance| instance.assignment.is_some())
    }

    /// Returns when an instance was last sent, returned or given up on, or the earliest time if none was ever sent.
    pub fn last_event(&self) -> Time {
        let of_instance = |instance: &Instance| {
            let sent = instance.assignment.as_ref()?;
            let unreported = if instance.state == InstanceState::NoReply { sent.expires_at } else { sent.sent_at };
            Some(instance.returned.map_or(unreported, |returned| returned.at))
        };
        self.current_instances().iter().filter_map(of_instance).max().unwrap_or_default()
    }

    pub(crate) fn next_number(&self) -> u32 {
        self.instances.last().map_or(0, |last| last.number + 1)
    }

    pub fn has_unsent(&self) -> bool {
        self.count(|state| state == InstanceState::Unsent) > 0
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Download> {
        self.layout.inputs.iter().chain(&self.payload.inputs)
    }

    pub fn has_inputs(&self) -> bool {
        self.inputs().next().is_some()
    }

    /// The name under which an instance that was sent uploads an output.
    pub fn output_name(&self, number: u32, position: u32) -> Option<String> {
        let token = self.instance(number)?.assignment.as_ref()?.upload_token;
        Some(OutputName { job: self.name.clone(), instance: number, token, position }.to_string())
    }

    pub(crate) fn host_app_version_key(&self, assignment: &Assignment) -> HostAppVersionKey {
        let &Assignment { host, version, .. } = assignment;
        HostAppVersionKey { host, app: self.app, version, resource: assignment.resource.clone() }
    }

    pub(crate) fn record_event(&mut self, number: u32, kind: EventKind) {
        let Some(assignment) = self.instance(number).and_then(|instance| instance.assignment.as_ref()) else { return };
        self.effects.events.push(Event { key: self.host_app_version_key(assignment), kind });
    }

    pub(crate) fn count(&self, test: impl Fn(InstanceState) -> bool) -> u32 {
        self.current_instances().iter().filter(|instance| test(instance.state)).count() as u32
    }

    pub(crate) fn set_state_where(&mut self, test: impl Fn(InstanceState) -> bool, state: InstanceState) {
        for instance in self.instances.iter_mut().filter(|instance| test(instance.state)) {
            instance.state = state;
        }
    }
}
