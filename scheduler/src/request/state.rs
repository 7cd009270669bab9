//! Holds what changes about a host as its reports are processed and instances are chosen for it.

use super::budget::WorkBudget;
use super::in_progress::InProgress;
use super::records::HostAppVersions;
use super::workload::Workload;
use super::{HeldInstance, RequestInputs};
use crate::Queue;
use muster_protocol::BatchId;
use muster_validator::{HostAppVersion, HostAppVersionKey};
use rand::RngExt;
use std::collections::{HashMap, HashSet};

const MIN_CONSECUTIVE_VALID: u32 = 10;
/// The subject of the random draw for trust. The other subjects are version ids.
const TRUST_SUBJECT: i64 = i64::MIN;

/// What the server has on record of a host's work.
#[derive(Clone, Copy, Default)]
pub struct HostHistory<'a> {
    pub held: &'a [HeldInstance],
    pub records: &'a [(HostAppVersionKey, HostAppVersion)],
}

/// The mutable state of the requesting host.
#[derive(Clone)]
pub(crate) struct RequestState {
    pub(crate) budget: WorkBudget,
    pub(crate) in_progress: InProgress,
    pub(crate) records: HostAppVersions,
    pub(crate) workload: Option<Workload>,
    /// The files that the host keeps, or `None` if no app uses locality scheduling.
    pub(crate) sticky_files: Option<HashSet<String>>,
    /// Mean run times that the catalog may lack: of batches without an open queue, and from this request's reports.
    pub(crate) task_seconds: HashMap<BatchId, f64>,
}

impl RequestState {
    pub(crate) fn new(inputs: &RequestInputs<'_>, history: HostHistory<'_>) -> RequestState {
        let RequestInputs { round, request, effective_host, .. } = inputs;
        let options = &inputs.config().dispatch;
        let mut in_progress = InProgress::default();
        for held in history.held.iter().filter(|held| held.is_counted()) {
            in_progress.add(&held.resource_use);
        }
        let buffer_seconds = effective_host.computing.buffer_days * 86_400.0;
        let queued = request.workload.as_ref().filter(|_| options.simulate_workload);
        let uses_locality = round.catalog.apps.values().any(|app| app.settings.locality);
        RequestState {
            budget: WorkBudget::new(request, effective_host, options),
            in_progress,
            records: HostAppVersions::new(history.records),
            workload: queued
                .map(|queued| Workload::new(queued, effective_host.capacity.cores, buffer_seconds, round.now)),
            sticky_files: uses_locality.then(|| request.sticky_files.iter().cloned().collect()),
            task_seconds: HashMap::new(),
        }
    }

    /// Returns the measured run time of the queue's jobs, if they may be grouped.
    pub(crate) fn task_seconds(&self, inputs: &RequestInputs<'_>, queue: &Queue) -> Option<f64> {
        queue.attributes.group?;
        inputs.round.catalog.queues.task_seconds.get(&queue.batch).or(self.task_seconds.get(&queue.batch)).copied()
    }

    /// Returns how many instances were sent today and how many may be, or `None` if the project has no quota.
    pub(crate) fn quota(&self, inputs: &RequestInputs<'_>, key: &HostAppVersionKey) -> Option<(u32, u32)> {
        let options = &inputs.config().dispatch;
        let record = self.records.get(key);
        let weight = if key.resource.is_cpu() { 1 } else { options.gpu_multiplier.max(1) };
        let allowed = match record.quota(options.daily_quota) {
            1 => 1,
            per_device => per_device.saturating_mul(self.budget.devices(&key.resource) * weight),
        };
        (options.daily_quota > 0).then(|| (if record.day == inputs.today() { record.sent_today } else { 0 }, allowed))
    }

    pub(crate) fn is_reliable(&self, inputs: &RequestInputs<'_>, key: &HostAppVersionKey) -> bool {
        let config = inputs.config();
        let record = self.records.get(key);
        let profile = &inputs.request.profile;
        let is_common = ["Windows", "Linux"].iter().any(|name| profile.os_name.contains(name))
            || (profile.os_name.contains("Darwin") && !profile.cpu_vendor.contains("Power Macintosh"));
        let slowest =
            config.reliability.max_turnaround.map(|span| span.as_secs_f64() * if is_common { 1.0 } else { 1.8 });
        let quota = config.dispatch.daily_quota;
        record.consecutive_valid >= MIN_CONSECUTIVE_VALID
            && record.quota(quota) >= quota
            && record.turnaround.mean_if_more_than(10).zip(slowest).is_none_or(|(mean, slowest)| mean <= slowest)
    }

    /// Whether the host may run a job without replication. Even the best host has some of its work checked, at random.
    /// The random draw is the same throughout a request.
    pub(crate) fn is_trusted(&self, inputs: &RequestInputs<'_>, key: &HostAppVersionKey) -> bool {
        let valid = self.records.get(key).consecutive_confirmed();
        valid >= MIN_CONSECUTIVE_VALID && inputs.rng_for(TRUST_SUBJECT).random::<f64>() >= 1.0 / f64::from(valid)
    }
}
