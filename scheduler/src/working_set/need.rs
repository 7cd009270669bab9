//! Describes what a request asks its round to load, and the records in which a queue is read.

use crate::{Deferral, Queue, Reservation};
use muster_protocol::{BatchId, HostId, JobId, QueueId, SubmissionId, UserId};
use muster_validator::Job;
use std::sync::Arc;

/// Data that the round must load into its working set before a request can continue.
#[derive(Clone, Debug)]
pub enum Need {
    Page(QueuePage),
    /// A new job of this broadcast, created for the requesting host.
    BroadcastJob(Arc<Queue>),
    /// The submission's counts of jobs for each host, in [`crate::WorkingSet::spreads`].
    Spread(SubmissionId),
    /// Whether the host may have this reservation, in [`crate::WorkingSet::reservation_slots`]. It may if the
    /// submission's earlier reservations are fewer than both its unsent instances and the `u64`, which is how many more
    /// such instances the submitter's limits allow.
    ReservationSlot(Reservation, u64),
    /// The computers and networks of these hosts, in [`crate::WorkingSet::separation`].
    Origins(Vec<HostId>),
    /// Some active hosts outside the group that can run the queue's jobs, in [`crate::WorkingSet::separation`].
    Alternatives(Arc<Queue>, Deferral),
    /// Some active hosts that stay on for long enough to run the queue's jobs, in [`crate::WorkingSet::steady_hosts`].
    SteadyHosts(Arc<Queue>),
    /// The last position, from this entry on, whose job has a lower id than the given one, in
    /// [`crate::WorkingSet::boundaries`].
    Boundary(QueueEntry, JobId),
    /// The work that is left in a batch, in [`crate::WorkingSet::backlogs`].
    Backlog(BatchId),
    /// Which of these hosts have an instance of the batch in progress, in [`crate::WorkingSet::holders`].
    Holders(BatchId, Vec<HostId>),
}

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
        let attempts = job.current_instances().iter().filter(|instance| !instance.is_put_back());
        attempts.filter_map(|instance| instance.assignment.as_ref()).any(|sent| match self {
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
