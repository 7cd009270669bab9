//! Decides how large a host's next group is, and when the host has enough of a batch.
//!
//! A *slot* is room on a host for one running instance. Groups shrink with the work that is left for each slot of the
//! active hosts, so that all of them finish at about the same time.

use crate::dispatch::queue_order::DispatchStage;
use crate::versions::VersionMatch;
use crate::{Backlog, HeldInstance, Need, Queue, RequestContext, WorkingSet};
use muster_protocol::files::Package;
use muster_protocol::{BatchId, Resource, Time};
use muster_validator::{GROUP_SECONDS, Grouping, InstanceState, MAX_GROUP_SIZE, MIN_TIMED_TASKS};
use std::collections::HashMap;
use std::time::Duration;

/// Groups shrink to no less work than this, since each leaves its slot idle for a second or two.
const MIN_GROUP_SECONDS: f64 = 8.0;
/// A client ends one result a second, and makes no request while it uploads. So a host with many slots needs longer groups.
const CLIENT_SECONDS_PER_RESULT: f64 = 2.0;
/// A host may always hold this many groups, and this many seconds of work, for each slot. That lasts until its next call.
const MIN_GROUPS_PER_SLOT: u64 = 2;
const MIN_HELD_SECONDS: f64 = 30.0;
/// Beyond that it may hold this part of an even share of the batch, which allows for hosts of very different sizes.
const HELD_PART_OF_SHARE: f64 = 0.125;
/// Bounds the rows that a request of one host reads and writes.
const MAX_HELD_INSTANCES: u64 = 50_000;
/// Until a batch is measured, a reply has one of its jobs for each slot. A host that has held one for this long without
/// a measurement arriving gets the usual amount.
const PROBE_PERIOD: Duration = Duration::from_secs(60);
/// A smaller submission gains too little from groups to be worth the extra requests.
const MIN_JOBS_TO_PROBE: i64 = 50;

/// What the requesting host holds, batch by batch.
#[derive(Default)]
pub(in crate::dispatch) struct Holdings {
    instances: u64,
    by_batch: HashMap<BatchId, Holding>,
}

#[derive(Clone, Copy, Default)]
struct Holding {
    instances: u64,
    /// The groups and lone instances.
    results: u64,
    first_sent: Option<Time>,
    /// How many of the instances are in this reply.
    just_sent: u64,
}

impl Holdings {
    /// Counts the instances that are still in progress after the request's reports.
    pub(in crate::dispatch) fn new(held: &[HeldInstance], working_set: &WorkingSet) -> Holdings {
        let mut holdings = Holdings::default();
        for held in held {
            let loaded = working_set.job(held.key.job).and_then(|job| job.instance(held.key.number));
            if loaded.is_none_or(|instance| instance.state == InstanceState::InProgress) {
                let holding = holdings.add(held.batch, held.is_counted());
                holding.first_sent = Some(holding.first_sent.map_or(held.sent_at, |first| first.min(held.sent_at)));
            }
        }
        holdings
    }

    pub(in crate::dispatch) fn instances_of(&self, batch: BatchId) -> u64 {
        self.by_batch.get(&batch).map_or(0, |holding| holding.instances)
    }

    pub(super) fn count_sent(&mut self, batch: BatchId, is_result: bool) {
        self.add(batch, is_result).just_sent += 1;
    }

    fn add(&mut self, batch: BatchId, is_result: bool) -> &mut Holding {
        self.instances += 1;
        let holding = self.by_batch.entry(batch).or_default();
        holding.instances += 1;
        holding.results += u64::from(is_result);
        holding
    }
}

/// Why the host gets no further instance from a queue just now.
pub(in crate::dispatch) enum GroupBlock {
    Unloaded(Need),
    HasEnough,
}

impl RequestContext<'_> {
    /// Notes the run times that the catalog may lack. A host that brings a batch's first times gets groups in return.
    pub(in crate::dispatch) fn learn_task_seconds(&mut self, held: &[HeldInstance], working_set: &WorkingSet) {
        let mut samples = HashMap::<_, (u32, f64)>::new();
        for held in held {
            let job = working_set.job(held.key.job);
            if let Some(seconds) = job.and_then(|job| job.timed_seconds(job.instance(held.key.number)?)) {
                let (count, sum) = samples.entry(held.batch).or_default();
                *count += 1;
                *sum += seconds;
            }
        }
        let enough = samples.into_iter().filter(|&(_, (count, _))| count >= MIN_TIMED_TASKS);
        self.state.task_seconds.extend(enough.map(|(batch, (count, sum))| (batch, sum / f64::from(count))));
        self.state.task_seconds.extend(&working_set.task_seconds);
    }

    /// Returns how many jobs the host's next result from the queue should have. `time` is the time until its deadline.
    pub(super) fn group_size(
        &mut self,
        stage: &DispatchStage,
        queue: &Queue,
        matched: &VersionMatch,
        time: Duration,
        working_set: &WorkingSet,
    ) -> Result<u32, GroupBlock> {
        let runs_groups = matched.version.package.as_deref().is_some_and(Package::runs_groups);
        let may_group = runs_groups && !matched.grant.exclusive && *stage != DispatchStage::NonCpuIntensive;
        let grouping = queue.attributes.group.filter(|_| may_group);
        let holding = self.holdings.by_batch.get(&queue.batch).copied().unwrap_or_default();
        let budget = &self.state.budget;
        let resource = &matched.usage.resource;
        let slots = ((f64::from(self.usable_devices(resource)) / matched.resource_units()) as u64).max(1);
        let wanted = match (grouping, matched.grant.measured_seconds) {
            (Some(Grouping::Size(size)), _) => u64::from(size),
            (Some(Grouping::Auto), Some(seconds)) => {
                let backlog = working_set.backlog(queue).ok_or(GroupBlock::Unloaded(Need::Backlog(queue.batch)))?;
                if !budget.has_idle(resource) && has_enough(holding, backlog, slots, seconds) {
                    return Err(self.end_request_for(resource));
                }
                auto_size(holding, backlog, slots, seconds)
            }
            (Some(Grouping::Auto), None) if self.is_probing(queue, holding) && holding.just_sent >= slots => {
                return Err(self.end_request_for(resource));
            }
            _ => return Ok(1),
        };
        let room = MAX_HELD_INSTANCES.saturating_sub(self.holdings.instances);
        if room == 0 {
            return Err(GroupBlock::HasEnough);
        }
        let seconds_left = time.as_secs_f64() - budget.delay(resource);
        let in_time = (seconds_left / budget.duration(matched.load(&queue.cost))) as u64;
        Ok(wanted.min(room).min(in_time).clamp(1, MAX_GROUP_SIZE.into()) as u32)
    }

    /// The host will soon call again, and other batches' work would only delay what it gets of this batch then.
    fn end_request_for(&mut self, resource: &Resource) -> GroupBlock {
        self.state.budget.satisfy(resource);
        GroupBlock::HasEnough
    }

    /// Whether the queue's jobs may yet turn out to be short. A host full of lone short jobs would take minutes to
    /// reach its first group.
    fn is_probing(&self, queue: &Queue, holding: Holding) -> bool {
        self.state.task_seconds(&self.inputs, queue).is_none()
            && queue.jobs.end() - queue.jobs.start() >= MIN_JOBS_TO_PROBE
            && (!queue.lane.requeued || queue.attributes.has_parents)
            && holding.first_sent.is_none_or(|first| self.inputs.round.now.since(first) < PROBE_PERIOD)
    }
}

/// Returns the seconds that this many jobs would take, if every active host were like this one.
fn seconds_per_slot(jobs: u64, backlog: Backlog, slots: u64, seconds: f64) -> f64 {
    jobs as f64 * seconds / (backlog.active_hosts.max(1) * slots) as f64
}

fn has_enough(holding: Holding, backlog: Backlog, slots: u64, seconds: f64) -> bool {
    let share = seconds_per_slot(backlog.unsent + backlog.in_progress, backlog, slots, seconds);
    let held_seconds = holding.instances as f64 * seconds / slots as f64;
    holding.results >= MIN_GROUPS_PER_SLOT * slots && held_seconds >= MIN_HELD_SECONDS.max(HELD_PART_OF_SHARE * share)
}

fn auto_size(holding: Holding, backlog: Backlog, slots: u64, seconds: f64) -> u64 {
    let group_seconds = seconds_per_slot(backlog.unsent, backlog, slots, seconds) / 2.0;
    let for_client = (CLIENT_SECONDS_PER_RESULT * slots as f64).min(2.0 * GROUP_SECONDS);
    let by_time = (group_seconds.clamp(MIN_GROUP_SECONDS, GROUP_SECONDS).max(for_client) / seconds) as u64;
    let even_split = (backlog.unsent + holding.just_sent).div_ceil(slots);
    by_time.min(even_split).min(MAX_HELD_INSTANCES / (MIN_GROUPS_PER_SLOT * slots))
}
