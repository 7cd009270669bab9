//! Holds a round's working set: the jobs that it has loaded and the parts of the queues that it has read.

use crate::{AccountRecord, PriorityState, Queue, Reservation, RoundContext, Separation, SpreadCounts};
use muster_protocol::{HostId, InstanceKey, JobId, QueueId, SubmissionId, UserId};
use muster_validator::Job;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

/// A job's place in a queue. Positions only grow, so a cursor that has passed one stays valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueEntry {
    pub queue: QueueId,
    pub position: i64,
    pub job: JobId,
}

/// A part of a queue that must be read before a request can continue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueuePage {
    pub queue: QueueId,
    pub after: i64,
    /// How many more jobs the request expects to need.
    pub wanted: usize,
}

/// A user or host that may have only one instance of each job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum InstanceOwner {
    User(UserId),
    Host(HostId),
}

impl InstanceOwner {
    pub fn has_had(self, job: &Job) -> bool {
        job.current_instances().iter().filter_map(|instance| instance.assignment.as_ref()).any(|sent| match self {
            InstanceOwner::User(user) => sent.user == user,
            InstanceOwner::Host(host) => sent.host == host,
        })
    }
}

/// Says that the owner has had an instance of every job that waits in the queue up to `position`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueCursor {
    pub owner: InstanceOwner,
    pub queue: QueueId,
    pub position: i64,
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
    /// A broadcast's new job, created for the request that needed it.
    broadcast_job: Option<JobId>,
    cursors: HashMap<(InstanceOwner, QueueId), i64>,
    moved_cursors: BTreeMap<(InstanceOwner, QueueId), i64>,
    pub(crate) priority: PriorityState,
    pub spreads: BTreeMap<SubmissionId, SpreadCounts>,
    /// The reservations that the round's hosts had when it began.
    pub reservations: HashMap<HostId, Reservation>,
    /// The answers to [`crate::Need::ReservationSlot`].
    pub reservation_slots: HashMap<(HostId, SubmissionId), bool>,
    /// The account records of the round's users, if the project limits accounts.
    pub accounts: HashMap<UserId, AccountRecord>,
    pub separation: Separation,
    /// The answers to [`crate::Need::Boundary`].
    pub boundaries: HashMap<(QueueId, JobId), i64>,
}

/// The parts of one queue that a round has read.
#[derive(Default)]
struct QueueWindow {
    entries: BTreeMap<i64, JobId>,
    /// Each pair says that all entries after the first position, up to the second, have been read.
    read: Vec<(i64, i64)>,
}

pub(crate) enum NextEntry {
    Entry(QueueEntry),
    Unread { after: i64 },
    End,
}

const QUEUE_END: i64 = i64::MAX;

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

    pub fn add_broadcast_job(&mut self, job: Job) {
        self.broadcast_job = Some(job.id);
        self.add_jobs(vec![job]);
    }

    /// Records which outputs have been stored, by instance and position in the layout.
    pub fn add_outputs(&mut self, outputs: impl IntoIterator<Item = (InstanceKey, u32)>) {
        self.outputs.extend(outputs);
    }

    pub fn add_cursors(&mut self, cursors: Vec<QueueCursor>) {
        self.cursors.extend(cursors.into_iter().map(|cursor| ((cursor.owner, cursor.queue), cursor.position)));
    }

    /// Adds the entries read from a queue. An entry whose job is never added counts as locked by another server.
    pub fn add_page(&mut self, page: QueuePage, entries: &[QueueEntry], reaches_end: bool) {
        let window = self.windows.entry(page.queue).or_default();
        window.entries.extend(entries.iter().map(|entry| (entry.position, entry.job)));
        let last = entries.last().filter(|_| !reaches_end).map_or(QUEUE_END, |entry| entry.position);
        window.read.push((page.after, last));
    }

    pub fn pages_read(&self, queue: QueueId) -> usize {
        self.windows.get(&queue).map_or(0, |window| window.read.len())
    }

    pub fn contains_job(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values()
    }

    /// Entries whose jobs have nothing left to send.
    pub fn exhausted_entries(&self) -> &[QueueEntry] {
        &self.exhausted
    }

    /// Queues that were read to their end and found empty.
    pub fn drained_queues(&self) -> Vec<QueueId> {
        let drained =
            |window: &QueueWindow| window.entries.is_empty() && window.read.iter().any(|&(_, to)| to == QUEUE_END);
        self.windows.range(QueueId(1)..).filter(|(_, window)| drained(window)).map(|(&queue, _)| queue).collect()
    }

    pub fn moved_cursors(&self) -> Vec<QueueCursor> {
        self.moved_cursors.iter().map(|(&(owner, queue), &position)| QueueCursor { owner, queue, position }).collect()
    }

    pub(crate) fn take_broadcast_job(&mut self) -> Option<JobId> {
        self.broadcast_job.take()
    }

    pub(crate) fn temporary_queues(&self) -> &[Arc<Queue>] {
        &self.temporary_queues
    }

    /// Puts a job that needs a new queue entry into a temporary queue for its lane, for the rest of the round.
    pub(crate) fn requeue(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id).filter(|job| job.effects.needs_queue_entry && job.has_unsent()) else {
            return;
        };
        let found = self
            .temporary_queues
            .iter()
            .find(|queue| queue.submission == job.submission && queue.lane == job.progress.lane);
        let queue = found.map_or(QueueId(-1 - self.temporary_queues.len() as i64), |queue| queue.id);
        if found.is_none() {
            self.temporary_queues.push(Queue::of(job, queue).into());
        }
        // The job's id serves as its position, so that the job is in the queue only once.
        let window = self
            .windows
            .entry(queue)
            .or_insert_with(|| QueueWindow { read: vec![(0, QUEUE_END)], ..QueueWindow::default() });
        window.entries.insert(id.0, id);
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
        self.jobs.get(&id).inspect(|job| self.priority.update_charges(job, round));
    }

    pub(crate) fn job_by_name(&mut self, name: &str) -> Option<(&mut Job, &HashSet<(InstanceKey, u32)>)> {
        Some((self.jobs.get_mut(self.ids.get(name)?)?, &self.outputs))
    }

    pub(crate) fn next(&self, queue: QueueId, mut after: i64) -> NextEntry {
        let Some(window) = self.windows.get(&queue) else { return NextEntry::Unread { after } };
        while after < QUEUE_END {
            let covering = window.read.iter().filter(|&&(from, to)| from <= after && after < to);
            let Some(to) = covering.map(|&(_, to)| to).max() else { return NextEntry::Unread { after } };
            match window.entries.range(after + 1..=to).next() {
                Some((&position, &job)) => return NextEntry::Entry(QueueEntry { queue, position, job }),
                None => after = to,
            }
        }
        NextEntry::End
    }

    pub fn mark_exhausted(&mut self, entry: QueueEntry) {
        self.windows.entry(entry.queue).or_default().entries.remove(&entry.position);
        self.exhausted.extend((entry.queue.0 > 0).then_some(entry));
    }

    pub(crate) fn cursor(&self, owner: InstanceOwner, queue: QueueId) -> i64 {
        self.cursors.get(&(owner, queue)).copied().unwrap_or(0)
    }

    pub(crate) fn move_cursor(&mut self, cursor: QueueCursor) {
        if cursor.queue.0 < 0 {
            return;
        }
        self.cursors.insert((cursor.owner, cursor.queue), cursor.position);
        self.moved_cursors.insert((cursor.owner, cursor.queue), cursor.position);
    }
}
