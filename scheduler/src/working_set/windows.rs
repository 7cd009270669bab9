//! Tracks the parts of the queues that a round has read, and the cursors that let requests skip entries.

use super::{InstanceOwner, QueueCursor, QueueEntry, QueuePage, WorkingSet};
use crate::{Queue, QueueRef};
use muster_protocol::{JobId, QueueId};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

const QUEUE_END: i64 = i64::MAX;
/// Stands for the jobs of a run of entries that other rounds have locked. No job has this id.
const LOCKED_JOBS: JobId = JobId(0);

/// The parts of one queue that a round has read.
#[derive(Default)]
pub(super) struct QueueWindow {
    entries: BTreeMap<i64, JobId>,
    /// Each pair says that all entries after the first position, up to the second, have been read.
    read: Vec<(i64, i64)>,
}

/// A job that waits in a stored or temporary queue.
#[derive(Clone, Copy)]
pub(crate) struct WaitingJob {
    pub(crate) position: i64,
    pub(crate) job: JobId,
}

pub(crate) enum NextEntry {
    Waiting(WaitingJob),
    Unread { queue: QueueId, after: i64 },
    End,
}

impl WorkingSet {
    pub fn add_cursors(&mut self, cursors: Vec<QueueCursor>) {
        self.cursors.extend(cursors.into_iter().map(|cursor| ((cursor.owner, cursor.queue), cursor.position)));
    }

    /// Adds the entries read from a queue. An entry whose job has not been added counts as locked by another round. Only
    /// the last of each run of those is kept, so that a request passes the run in one step.
    pub fn add_page(&mut self, page: QueuePage, entries: &[QueueEntry], reaches_end: bool) {
        let window = self.windows.entry(page.queue).or_default();
        let is_locked = |entry: &QueueEntry| !self.jobs.contains_key(&entry.job);
        let runs = entries.chunk_by(|one, next| is_locked(one) && is_locked(next)).filter_map(<[_]>::last);
        window.entries.extend(runs.map(|last| (last.position, if is_locked(last) { LOCKED_JOBS } else { last.job })));
        let last = entries.last().filter(|_| !reaches_end).map_or(QUEUE_END, |entry| entry.position);
        window.read.push((page.after, last));
    }

    pub fn pages_read(&self, queue: QueueId) -> usize {
        self.windows.get(&queue).map_or(0, |window| window.read.len())
    }

    /// Entries whose jobs have nothing left to send.
    pub fn exhausted_entries(&self) -> &[QueueEntry] {
        &self.exhausted
    }

    /// Queues that were read to their end and found empty.
    pub fn drained_queues(&self) -> Vec<QueueId> {
        let drained =
            |window: &QueueWindow| window.entries.is_empty() && window.read.iter().any(|&(_, to)| to == QUEUE_END);
        self.windows.iter().filter(|(_, window)| drained(window)).map(|(&queue, _)| queue).collect()
    }

    pub fn moved_cursors(&self) -> Vec<QueueCursor> {
        self.moved_cursors.iter().map(|(&(owner, queue), &position)| QueueCursor { owner, queue, position }).collect()
    }

    pub(crate) fn cursor(&self, owner: InstanceOwner, queue: QueueRef) -> i64 {
        queue.stored().and_then(|queue| self.cursors.get(&(owner, queue))).copied().unwrap_or(0)
    }

    pub(crate) fn move_cursor(&mut self, owner: InstanceOwner, queue: QueueRef, position: i64) {
        let Some(queue) = queue.stored() else { return };
        self.cursors.insert((owner, queue), position);
        self.moved_cursors.insert((owner, queue), position);
    }

    pub(crate) fn temporary_queues(&self) -> &[Arc<Queue>] {
        &self.temporary_queues
    }

    /// Puts a job that needs a new queue entry into a temporary queue for its lane, for the rest of the round.
    pub(crate) fn requeue(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id).filter(|job| job.effects.needs_queue_entry && job.has_unsent()) else {
            return;
        };
        let is_its_queue = |queue: &Arc<Queue>| queue.submission == job.submission && queue.lane == job.progress.lane;
        let index = self.temporary_queues.iter().position(is_its_queue).unwrap_or(self.temporary_queues.len());
        if index == self.temporary_queues.len() {
            self.temporary_queues.push(Queue::of(job, QueueRef::Temporary(index)).into());
            self.temporary_jobs.push(BTreeSet::new());
        }
        self.temporary_jobs[index].insert(id);
    }

    /// Returns the queue's first entry after a position. In a temporary queue, a job's position is its id.
    pub(crate) fn next(&self, queue: QueueRef, after: i64) -> NextEntry {
        match queue {
            QueueRef::Stored(queue) => self.next_stored(queue, after),
            QueueRef::Temporary(index) => {
                let next = self.temporary_jobs[index].range((Excluded(JobId(after)), Unbounded)).next();
                next.map_or(NextEntry::End, |&job| NextEntry::Waiting(WaitingJob { position: job.0, job }))
            }
            QueueRef::Hypothetical => NextEntry::End,
        }
    }

    fn next_stored(&self, queue: QueueId, mut after: i64) -> NextEntry {
        let Some(window) = self.windows.get(&queue) else { return NextEntry::Unread { queue, after } };
        while after < QUEUE_END {
            let covering = window.read.iter().filter(|&&(from, to)| from <= after && after < to);
            let Some(to) = covering.map(|&(_, to)| to).max() else { return NextEntry::Unread { queue, after } };
            match window.entries.range(after + 1..=to).next() {
                Some((&position, &job)) => return NextEntry::Waiting(WaitingJob { position, job }),
                None => after = to,
            }
        }
        NextEntry::End
    }

    pub fn mark_exhausted(&mut self, entry: QueueEntry) {
        self.windows.entry(entry.queue).or_default().entries.remove(&entry.position);
        self.exhausted.push(entry);
    }

    /// Takes a job that has nothing left to send out of its queue.
    pub(crate) fn dequeue(&mut self, queue: QueueRef, WaitingJob { position, job }: WaitingJob) {
        match queue {
            QueueRef::Stored(queue) => self.mark_exhausted(QueueEntry { queue, position, job }),
            QueueRef::Temporary(index) => _ = self.temporary_jobs[index].remove(&job),
            QueueRef::Hypothetical => {}
        }
    }
}
