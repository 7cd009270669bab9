//! Holds what a round has loaded about groups: the members of those that requests name, and the work left to group.

use super::WorkingSet;
use crate::{Queue, QueueRef};
use muster_protocol::InstanceKey;
use muster_protocol::group::TaskResult;

/// A member that awaits its group's report.
#[derive(Clone, Debug)]
pub struct GroupMember {
    pub key: InstanceKey,
    pub place: u32,
    pub job_name: String,
    /// What the group's upload said about the member, if anything.
    pub result: Option<TaskResult>,
}

/// The answer to [`crate::Need::Backlog`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// The counts of the batch's instances.
    pub unsent: u64,
    pub in_progress: u64,
    /// How many hosts have called lately, and so may take a part of the batch.
    pub active_hosts: u64,
}

impl WorkingSet {
    /// Returns the backlog of the queue's batch. The stored counts lack the jobs that this round has put back.
    pub(crate) fn backlog(&self, queue: &Queue) -> Option<Backlog> {
        let stored = *self.backlogs.get(&queue.batch)?;
        let put_back = if let QueueRef::Temporary(index) = queue.id { self.temporary_jobs[index].len() } else { 0 };
        Some(Backlog { unsent: stored.unsent.max(put_back as u64), ..stored })
    }

    pub(crate) fn count_sent(&mut self, queue: &Queue) {
        if let Some(backlog) = self.backlogs.get_mut(&queue.batch) {
            backlog.unsent = backlog.unsent.saturating_sub(1);
            backlog.in_progress += 1;
        }
    }
}
