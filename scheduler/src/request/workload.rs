//! Simulates a client's queued work, earliest deadline first, to see whether one more instance would miss deadlines.

use muster_protocol::Time;
use muster_protocol::request::QueuedInstance;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone)]
pub(crate) struct Workload {
    /// Each instance's seconds until its deadline and seconds of work left, in order of deadline.
    instances: Vec<(f64, f64)>,
    cores: u32,
}

impl Workload {
    /// Builds the workload. Deadlines move `buffer_seconds` earlier, since the client may be offline for that long.
    pub(crate) fn new(queued: &[QueuedInstance], cores: u32, buffer_seconds: f64, now: Time) -> Workload {
        let to_entry =
            |queued: &QueuedInstance| (queued.deadline.since(now).as_secs_f64() - buffer_seconds, queued.seconds_left);
        let mut instances: Vec<_> = queued.iter().map(to_entry).collect();
        instances.sort_by(|(due, _), (other_due, _)| due.total_cmp(other_due));
        Workload { instances, cores }
    }

    pub(crate) fn add(&mut self, duration: f64, due_in: f64) {
        self.instances.insert(self.index_for(due_in), (due_in, duration));
    }

    /// Whether a new instance can be added without being late, making another late, or making a late one later.
    pub(crate) fn admits(&self, duration: f64, due_in: f64) -> bool {
        let index = self.index_for(due_in);
        let mut with_new = self.instances.clone();
        with_new.insert(index, (due_in, duration));
        let mut after = self.finishing_times(&with_new);
        after.remove(index) <= due_in && {
            let before = self.finishing_times(&self.instances);
            self.instances.iter().enumerate().all(|(i, &(due, _))| after[i] <= due.max(before[i]))
        }
    }

    fn index_for(&self, due_in: f64) -> usize {
        self.instances.partition_point(|&(due, _)| due <= due_in)
    }

    fn finishing_times(&self, instances: &[(f64, f64)]) -> Vec<f64> {
        let mut free_at: BinaryHeap<_> = (0..self.cores).map(|_| Reverse(0u64)).collect();
        let finish = |&(_, seconds): &(f64, f64)| {
            let end = free_at.pop().map_or(0, |Reverse(start)| start).saturating_add(seconds.ceil() as u64);
            free_at.push(Reverse(end));
            end as f64
        };
        instances.iter().map(finish).collect()
    }
}
