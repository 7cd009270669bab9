//! Holds what a round has loaded to keep the instances of a job on different computers and networks.

use crate::{InstanceOwner, QueueRef};
use muster_model::HostOrigin;
use muster_protocol::{HostId, QueueId};
use muster_validator::{Instance, Job, VersionKind};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The group of hosts that leaves a job to hosts outside the group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deferral {
    /// The hosts on this network, where another instance of the job went.
    Network(i64),
    /// The hosts of unproven accounts. They are passed over because the job has already stalled on another host.
    Unproven,
    /// The hosts that cannot run this kind of version, whose answers could be compared with the job's others.
    LacksKind(VersionKind),
}

/// An active host that is able to run a queue's jobs.
#[derive(Clone, Copy, Debug)]
pub struct AlternativeHost {
    pub owner: InstanceOwner,
    pub origin: HostOrigin,
    pub is_proven: bool,
}

/// The data that a round has loaded to apply the separation rules.
#[derive(Default)]
pub struct Separation {
    origins: HashMap<HostId, HostOrigin>,
    pub(crate) alternatives: BTreeMap<(QueueRef, Deferral), Vec<AlternativeHost>>,
    /// The position up to which a group has looked through a queue. Jobs are released in about the order of the queue,
    /// so a host that finds one deferred jumps there, and no request reads a long run of deferred jobs again.
    bookmarks: BTreeMap<(QueueId, Deferral), i64>,
    moved_bookmarks: BTreeSet<(QueueId, Deferral)>,
}

impl Separation {
    pub fn add_origins(&mut self, origins: impl IntoIterator<Item = (HostId, HostOrigin)>) {
        self.origins.extend(origins);
    }

    /// Meets [`crate::Need::Alternatives`]. `bookmark` is the group's stored position in the queue, or 0.
    pub fn add_alternatives(
        &mut self,
        queue: QueueRef,
        deferral: Deferral,
        hosts: Vec<AlternativeHost>,
        bookmark: i64,
    ) {
        self.alternatives.insert((queue, deferral), hosts);
        self.bookmarks.extend(queue.stored().map(|queue| ((queue, deferral), bookmark)));
    }

    pub fn moved_bookmarks(&self) -> Vec<(QueueId, Deferral, i64)> {
        self.moved_bookmarks
            .iter()
            .map(|&(queue, deferral)| (queue, deferral, self.bookmark(QueueRef::Stored(queue), deferral)))
            .collect()
    }

    pub(crate) fn bookmark(&self, queue: QueueRef, deferral: Deferral) -> i64 {
        queue.stored().and_then(|queue| self.bookmarks.get(&(queue, deferral))).copied().unwrap_or(0)
    }

    pub(crate) fn move_bookmark(&mut self, queue: QueueRef, deferral: Deferral, position: i64) {
        if let Some(queue) = queue.stored().filter(|_| position > self.bookmark(queue, deferral)) {
            self.bookmarks.insert((queue, deferral), position);
            self.moved_bookmarks.insert((queue, deferral));
        }
    }

    fn origin_of(&self, instance: &Instance) -> HostOrigin {
        instance.assignment.as_ref().and_then(|sent| self.origins.get(&sent.host)).copied().unwrap_or_default()
    }

    pub fn unknown_hosts<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = HostId> + 'a {
        let hosts =
            job.current_instances().iter().filter_map(|instance| instance.assignment.as_ref()).map(|sent| sent.host);
        hosts.filter(|host| !self.origins.contains_key(host))
    }

    pub(crate) fn computer_has_had(&self, origin: HostOrigin, job: &Job) -> bool {
        let mut attempts = job.current_instances().iter().filter(|instance| !instance.is_put_back());
        origin.computer.is_some() && attempts.any(|instance| self.origin_of(instance).computer == origin.computer)
    }

    /// Whether an instance of the job went to this network. Only instances that may still join the quorum count.
    pub(crate) fn network_has_had(&self, origin: HostOrigin, job: &Job) -> bool {
        let mut voting = job
            .current_instances()
            .iter()
            .filter(|instance| instance.state.awaits_report() || instance.state.awaits_verdict());
        origin.network.is_some() && voting.any(|instance| self.origin_of(instance).network == origin.network)
    }
}
