//! Holds a round's working set: the jobs that it has loaded and the parts of the queues that it has read.

use crate::{AccountRecord, Queue, Reservation, Separation, Setting, SpreadCounts, Standing};
use muster_protocol::{HostId, InstanceKey, JobId, QueueId, SubmissionId, UserId};
use muster_validator::Job;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

/// A job's place in a queue. Positions only grow, so a cursor that has passed one stays valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub queue: QueueId,
    pub position: i64,
    pub job: JobId,
}

/// A part of a queue that must be read before a request can continue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Page {
    pub queue: QueueId,
    pub after: i64,
    /// How many more jobs the request expects to need.
    pub wanted: usize,
}

/// A user or host that may have only one instance of each job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    User(UserId),
    Host(HostId),
}

impl Owner {
    pub fn has_had(self, job: &Job) -> bool {
        job.current_instances().iter().filter_map(|instance| instance.assignment.as_ref()).any(|sent| match self {
            Owner::User(user) => sent.user == user,
            Owner::Host(host) => sent.host == host,
        })
    }
}

/// Says that the owner has had an instance of every job that waits in the queue up to `position`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub owner: Owner,
    pub queue: QueueId,
    pub position: i64,
}

/// A round's working set: the jobs, queue entries and other state that its requests read and change.
#[derive(Default)]
pub struct Stock {
    jobs: BTreeMap<JobId, Job>,
    ids: HashMap<String, JobId>,
    outputs: HashSet<(InstanceKey, u32)>,
    shelves: BTreeMap<QueueId, Shelf>,
    spent: Vec<Entry>,
    /// Temporary queues for jobs that changed queues in this round, so that the round's later requests can get them.
    fresh_queues: Vec<Arc<Queue>>,
    /// A broadcast's new job, created for the request that needed it.
    made: Option<JobId>,
    cursors: HashMap<(Owner, QueueId), i64>,
    moved_cursors: BTreeMap<(Owner, QueueId), i64>,
    pub(crate) standing: Standing,
    pub spreads: BTreeMap<SubmissionId, SpreadCounts>,
    /// The reservations that the round's hosts had when it began.
    pub reservations: HashMap<HostId, Reservation>,
    /// The answers to [`crate::Need::Vacancy`].
    pub vacancies: HashMap<(HostId, SubmissionId), bool>,
    /// The account records of the round's users, if the project limits accounts.
    pub accounts: HashMap<UserId, AccountRecord>,
    pub separation: Separation,
    /// The answers to [`crate::Need::Boundary`].
    pub boundaries: HashMap<(QueueId, JobId), i64>,
}

/// The parts of one queue that a round has read.
#[derive(Default)]
struct Shelf {
    entries: BTreeMap<i64, JobId>,
    /// Each pair says that all entries after the first position, up to the second, have been read.
    read: Vec<(i64, i64)>,
}

pub(crate) enum Next {
    Entry(Entry),
    Unread { after: i64 },
    End,
}

const QUEUE_END: i64 = i64::MAX;

impl Stock {
    pub fn new(priority: Standing) -> Stock {
        Stock { standing: priority, ..Stock::default() }
    }

    pub fn add_jobs(&mut self, jobs: Vec<Job>) {
        for job in jobs {
            self.standing.remember(&job);
            self.ids.insert(job.name.clone(), job.id);
            self.jobs.entry(job.id).or_insert(job);
        }
    }

    pub fn add_made(&mut self, job: Job) {
        self.made = Some(job.id);
        self.add_jobs(vec![job]);
    }

    /// Records which outputs have been stored, by instance and position in the layout.
    pub fn add_outputs(&mut self, outputs: impl IntoIterator<Item = (InstanceKey, u32)>) {
        self.outputs.extend(outputs);
    }

    pub fn add_cursors(&mut self, cursors: Vec<Cursor>) {
        self.cursors.extend(cursors.into_iter().map(|cursor| ((cursor.owner, cursor.queue), cursor.position)));
    }

    /// Adds the entries read from a queue. An entry whose job is never added counts as locked by another server.
    pub fn add_page(&mut self, page: Page, entries: &[Entry], reaches_end: bool) {
        let window = self.shelves.entry(page.queue).or_default();
        window.entries.extend(entries.iter().map(|entry| (entry.position, entry.job)));
        let last = entries.last().filter(|_| !reaches_end).map_or(QUEUE_END, |entry| entry.position);
        window.read.push((page.after, last));
    }

    pub fn pages_read(&self, queue: QueueId) -> usize {
        self.shelves.get(&queue).map_or(0, |window| window.read.len())
    }

    pub fn holds(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values()
    }

    /// Entries whose jobs have nothing left to send.
    pub fn spent_entries(&self) -> &[Entry] {
        &self.spent
    }

    /// Queues that were read to their end and found empty.
    pub fn drained_queues(&self) -> Vec<QueueId> {
        let drained = |window: &Shelf| window.entries.is_empty() && window.read.iter().any(|&(_, to)| to == QUEUE_END);
        self.shelves.range(QueueId(1)..).filter(|(_, window)| drained(window)).map(|(&queue, _)| queue).collect()
    }

    pub fn moved_cursors(&self) -> Vec<Cursor> {
        self.moved_cursors.iter().map(|(&(owner, queue), &position)| Cursor { owner, queue, position }).collect()
    }

    pub(crate) fn take_made(&mut self) -> Option<JobId> {
        self.made.take()
    }

    pub(crate) fn fresh_queues(&self) -> &[Arc<Queue>] {
        &self.fresh_queues
    }

    /// Puts a job that needs a new queue entry into a temporary queue for its lane, for the rest of the round.
    pub(crate) fn requeue(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id).filter(|job| job.effects.needs_entry && job.has_unsent()) else { return };
        let found = self
            .fresh_queues
            .iter()
            .find(|queue| queue.submission == job.submission && queue.lane == job.progress.lane);
        let queue = found.map_or(QueueId(-1 - self.fresh_queues.len() as i64), |queue| queue.id);
        if found.is_none() {
            self.fresh_queues.push(Queue::of(job, queue).into());
        }
        // The job's id serves as its position, so that the job is in the queue only once.
        let window =
            self.shelves.entry(queue).or_insert_with(|| Shelf { read: vec![(0, QUEUE_END)], ..Shelf::default() });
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

    pub(crate) fn recharge(&mut self, id: JobId, round: Setting<'_>) {
        self.jobs.get(&id).inspect(|job| self.standing.recharge(job, round));
    }

    pub(crate) fn named(&mut self, name: &str) -> Option<(&mut Job, &HashSet<(InstanceKey, u32)>)> {
        Some((self.jobs.get_mut(self.ids.get(name)?)?, &self.outputs))
    }

    pub(crate) fn next(&self, queue: QueueId, mut after: i64) -> Next {
        let Some(window) = self.shelves.get(&queue) else { return Next::Unread { after } };
        while after < QUEUE_END {
            let covering = window.read.iter().filter(|&&(from, to)| from <= after && after < to);
            let Some(to) = covering.map(|&(_, to)| to).max() else { return Next::Unread { after } };
            match window.entries.range(after + 1..=to).next() {
                Some((&position, &job)) => return Next::Entry(Entry { queue, position, job }),
                None => after = to,
            }
        }
        Next::End
    }

    pub fn spend(&mut self, entry: Entry) {
        self.shelves.entry(entry.queue).or_default().entries.remove(&entry.position);
        self.spent.extend((entry.queue.0 > 0).then_some(entry));
    }

    pub(crate) fn cursor(&self, owner: Owner, queue: QueueId) -> i64 {
        self.cursors.get(&(owner, queue)).copied().unwrap_or(0)
    }

    pub(crate) fn move_cursor(&mut self, cursor: Cursor) {
        if cursor.queue.0 < 0 {
            return;
        }
        self.cursors.insert((cursor.owner, cursor.queue), cursor.position);
        self.moved_cursors.insert((cursor.owner, cursor.queue), cursor.position);
    }
}
