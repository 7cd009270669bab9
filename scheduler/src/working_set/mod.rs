//! Holds a round's working set: the jobs that it has loaded and the parts of the queues that it has read.

mod groups;
mod need;
mod placement;
mod separation;
mod steadiness;
mod windows;

pub use groups::{Backlog, GroupMember};
pub use need::{InstanceOwner, Need, QueueCursor, QueueEntry, QueuePage};
pub use placement::{Reservation, ReservationChange, SpreadCounts};
pub use separation::{AlternativeHost, Deferral, Separation};
pub use steadiness::{RunningInstances, SteadyHost, SteadyHosts};
pub(crate) use windows::{NextEntry, WaitingJob};

use crate::{AccountRecord, PriorityState, Queue, QueueRef, RoundContext};
use muster_protocol::group::GroupToken;
use muster_protocol::{BatchId, HostId, InstanceKey, JobId, QueueId, SubmissionId, Time, UserId};
use muster_validator::Job;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use windows::QueueWindow;

/// The answer to [`Need::BroadcastJob`].
pub(crate) enum BroadcastJob {
    Stored(JobId),
    /// No job was created, because the round only shows what would happen.
    Preview,
}

/// A round's working set: the jobs, queue entries and other state that its requests read and change.
#[derive(Default)]
pub struct WorkingSet {
    jobs: BTreeMap<JobId, Job>,
    ids: HashMap<String, JobId>,
    outputs: HashSet<(InstanceKey, u32)>,
    windows: BTreeMap<QueueId, QueueWindow>,
    exhausted: Vec<QueueEntry>,
    /// Temporary queues for jobs that changed queues in this round, so that the round's later requests can get them.
    temporary_queues: Vec<Arc<Queue>>,
    /// The jobs of each temporary queue.
    temporary_jobs: Vec<BTreeSet<JobId>>,
    /// A broadcast's new job, created for the request that needed it.
    broadcast_job: Option<BroadcastJob>,
    cursors: HashMap<(InstanceOwner, QueueId), i64>,
    moved_cursors: BTreeMap<(InstanceOwner, QueueId), i64>,
    pub(crate) priority: PriorityState,
    pub spreads: BTreeMap<SubmissionId, SpreadCounts>,
    /// The reservations that the round's hosts had when it began.
    pub reservations: HashMap<HostId, Reservation>,
    /// The answers to [`Need::ReservationSlot`].
    pub reservation_slots: HashMap<(HostId, SubmissionId), bool>,
    /// The account records of the round's users, if the project limits accounts.
    pub accounts: HashMap<UserId, AccountRecord>,
    pub separation: Separation,
    /// The answers to [`Need::SteadyHosts`].
    pub steady_hosts: BTreeMap<QueueRef, SteadyHosts>,
    /// The answers to [`Need::Boundary`].
    pub boundaries: HashMap<(QueueId, JobId), i64>,
    /// The members, in order, of the groups that [`crate::RequestContext::groups_needed`] named.
    pub groups: HashMap<GroupToken, Vec<GroupMember>>,
    /// The mean run time of each batch that has a member of a group among the jobs that the requests name.
    pub task_seconds: HashMap<BatchId, f64>,
    /// The answers to [`Need::Backlog`].
    pub backlogs: HashMap<BatchId, Backlog>,
    /// The answers to [`Need::Holders`].
    pub holders: HashMap<BatchId, HashSet<HostId>>,
}

impl WorkingSet {
    pub fn new(priority: PriorityState) -> WorkingSet {
        WorkingSet { priority, ..WorkingSet::default() }
    }

    pub fn add_jobs(&mut self, jobs: Vec<Job>) {
        for job in jobs {
            self.priority.record_charges(&job);
            self.ids.insert(job.name.clone(), job.id);
            self.jobs.entry(job.id).or_insert(job);
        }
    }

    /// Records which outputs have been stored, by instance and position in the layout.
    pub fn add_outputs(&mut self, outputs: impl IntoIterator<Item = (InstanceKey, u32)>) {
        self.outputs.extend(outputs);
    }

    /// Meets [`Need::BroadcastJob`].
    pub fn add_broadcast_job(&mut self, job: Job) {
        self.broadcast_job = Some(BroadcastJob::Stored(job.id));
        self.add_jobs(vec![job]);
    }

    /// Meets [`Need::BroadcastJob`] in a round that stores nothing.
    pub fn preview_broadcast_job(&mut self) {
        self.broadcast_job = Some(BroadcastJob::Preview);
    }

    pub(crate) fn take_broadcast_job(&mut self) -> Option<BroadcastJob> {
        self.broadcast_job.take()
    }

    pub(crate) fn account(&self, user: UserId) -> AccountRecord {
        self.accounts.get(&user).copied().unwrap_or_default()
    }

    /// Returns the round's copy of an account record. Changes to the copy are not stored: the stored record is updated
    /// from the changes to instances.
    pub(crate) fn account_mut(&mut self, user: UserId) -> &mut AccountRecord {
        self.accounts.entry(user).or_default()
    }

    /// Returns the only submission whose jobs the host may be sent, if the host is reserved.
    pub(crate) fn reserved_for(&self, host: HostId, now: Time) -> Option<SubmissionId> {
        let reservation = self.reservations.get(&host)?;
        (!reservation.has_expired(now)).then_some(reservation.submission)
    }

    pub fn contains_job(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values()
    }

    pub(crate) fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id)
    }

    pub(crate) fn job_mut(&mut self, id: JobId) -> Option<&mut Job> {
        self.jobs.get_mut(&id)
    }

    pub(crate) fn job_with_spread(&mut self, id: JobId) -> Option<(&mut Job, Option<&mut SpreadCounts>)> {
        let job = self.jobs.get_mut(&id)?;
        let spread = self.spreads.get_mut(&job.submission);
        Some((job, spread))
    }

    pub(crate) fn update_charges(&mut self, id: JobId, round: RoundContext<'_>) {
        let Some(job) = self.jobs.get(&id) else { return };
        self.priority.update_charges(job, round);
    }

    pub(crate) fn job_by_name(&self, name: &str) -> Option<&Job> {
        self.jobs.get(self.ids.get(name)?)
    }

    pub(crate) fn job_with_outputs(&mut self, id: JobId) -> Option<(&mut Job, &HashSet<(InstanceKey, u32)>)> {
        Some((self.jobs.get_mut(&id)?, &self.outputs))
    }
}
