//! Sends the instances of a job to independent volunteers, in a public project.
//!
//! Two instances never go to one computer. Two softer rules *defer* a job, which means that the requesting host leaves
//! it to a better host for a limited time, and only while such a host is active and able to run it.

use crate::{InstanceOwner, Need, Queue, QueueEntry, Refusal, RequestContext, WorkingSet};
use muster_model::HostOrigin;
use muster_protocol::{HostId, QueueId, Time};
use muster_validator::{Instance, InstanceState, Job};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

/// A job waits for a better host for a quarter of its deadline, and at most this long.
const MAX_DEFERRAL: Duration = Duration::from_secs(6 * 3600);

/// The group of hosts that leaves a job to hosts outside the group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deferral {
    /// The hosts on this network, where another instance of the job went.
    Network(i64),
    /// The hosts of unproven accounts. They are passed over because the job has already stalled on another host.
    Unproven,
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
    alternatives: BTreeMap<(QueueId, Deferral), Vec<AlternativeHost>>,
    /// The position up to which a group has looked through a queue. Jobs are released in about the order of the queue,
    /// so a host that finds one deferred jumps there, and no request reads a long run of deferred jobs again.
    bookmarks: BTreeMap<(QueueId, Deferral), i64>,
    moved_bookmarks: BTreeSet<(QueueId, Deferral)>,
}

impl Separation {
    pub fn add_origins(&mut self, origins: impl IntoIterator<Item = (HostId, HostOrigin)>) {
        self.origins.extend(origins);
    }

    /// Meets [`Need::Alternatives`]. `bookmark` is the group's stored position in the queue, or 0.
    pub fn add_alternatives(&mut self, queue: QueueId, deferral: Deferral, hosts: Vec<AlternativeHost>, bookmark: i64) {
        self.alternatives.insert((queue, deferral), hosts);
        self.bookmarks.insert((queue, deferral), bookmark);
    }

    pub fn moved_bookmarks(&self) -> Vec<(QueueId, Deferral, i64)> {
        self.moved_bookmarks
            .iter()
            .map(|&(queue, deferral)| (queue, deferral, self.bookmark(queue, deferral)))
            .collect()
    }

    pub(crate) fn bookmark(&self, queue: QueueId, deferral: Deferral) -> i64 {
        self.bookmarks.get(&(queue, deferral)).copied().unwrap_or(0)
    }

    pub(crate) fn move_bookmark(&mut self, entry: QueueEntry, deferral: Deferral) {
        if entry.queue.0 > 0 && entry.position > self.bookmark(entry.queue, deferral) {
            self.bookmarks.insert((entry.queue, deferral), entry.position);
            self.moved_bookmarks.insert((entry.queue, deferral));
        }
    }

    fn origin_of(&self, instance: &Instance) -> HostOrigin {
        instance.assignment.as_ref().and_then(|sent| self.origins.get(&sent.host)).copied().unwrap_or_default()
    }

    fn unknown_hosts<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = HostId> + 'a {
        let hosts =
            job.current_instances().iter().filter_map(|instance| instance.assignment.as_ref()).map(|sent| sent.host);
        hosts.filter(|host| !self.origins.contains_key(host))
    }

    fn computer_has_had(&self, origin: HostOrigin, job: &Job) -> bool {
        origin.computer.is_some()
            && job.current_instances().iter().any(|instance| self.origin_of(instance).computer == origin.computer)
    }

    /// Whether an instance of the job went to this network. Only instances that may still join the quorum count.
    fn network_has_had(&self, origin: HostOrigin, job: &Job) -> bool {
        let mut voting = job
            .current_instances()
            .iter()
            .filter(|instance| instance.state.awaits_report() || instance.state.awaits_verdict());
        origin.network.is_some() && voting.any(|instance| self.origin_of(instance).network == origin.network)
    }
}

/// Why the requesting host cannot have a job just now.
pub(crate) enum SeparationBlock {
    Unloaded(Need),
    SameComputer,
    Deferred(Deferral, Refusal),
}

impl RequestContext<'_> {
    /// Whether the separation rules apply to the queue. Targeted jobs are exempt, since their submitter chose the
    /// hosts.
    pub(crate) fn separates(&self, queue: &Queue) -> bool {
        self.round.separates_replicas() && queue.attributes.target.is_none()
    }

    pub(crate) fn check_separation(
        &self,
        queue: &Queue,
        job: &Job,
        working_set: &WorkingSet,
    ) -> Result<(), SeparationBlock> {
        if !self.separates(queue) || !job.was_sent() {
            return Ok(());
        }
        let known = &working_set.separation;
        let origin = self.caller.host.fingerprint.origin;
        if known.unknown_hosts(job).next().is_some() {
            let waiting = working_set.jobs().filter(|job| job.has_unsent());
            let hosts: BTreeSet<_> = waiting.flat_map(|job| known.unknown_hosts(job)).collect();
            return Err(SeparationBlock::Unloaded(Need::Origins(hosts.into_iter().collect())));
        }
        if known.computer_has_had(origin, job) {
            return Err(SeparationBlock::SameComputer);
        }

        let has_alternative = |deferral, is_better: &dyn Fn(&AlternativeHost) -> bool| {
            let Some(hosts) = known.alternatives.get(&(queue.id, deferral)) else {
                return Err(SeparationBlock::Unloaded(Need::Alternatives(queue.clone().into(), deferral)));
            };
            let is_free =
                |host: &&AlternativeHost| !host.owner.has_had(job) && !known.computer_has_had(host.origin, job);
            Ok(hosts.iter().filter(is_free).any(is_better))
        };
        let wait = deferred_until(job).since(self.round.now);
        let is_proven = self.account(working_set).is_proven();
        let has_timed_out = job.current_instances().iter().any(|instance| instance.state == InstanceState::NoReply);
        let needs_proven =
            self.config().new_account_limit().is_some() && (has_spare(job) || (has_timed_out && !wait.is_zero()));
        if needs_proven && !is_proven && has_alternative(Deferral::Unproven, &|host| host.is_proven)? {
            return Err(SeparationBlock::Deferred(Deferral::Unproven, Refusal::LeftToProven));
        }
        if let Some(network) = origin.network.filter(|_| !wait.is_zero() && known.network_has_had(origin, job)) {
            // A host that would leave the job to this one is no alternative.
            let is_better = |host: &AlternativeHost| {
                !known.network_has_had(host.origin, job) && (host.is_proven || !(needs_proven && is_proven))
            };
            if has_alternative(Deferral::Network(network), &is_better)? {
                let refusal = Refusal::SameNetwork { wait_seconds: wait.as_secs_f64() };
                return Err(SeparationBlock::Deferred(Deferral::Network(network), refusal));
            }
        }
        Ok(())
    }
}

/// Whether more instances are under way than the job needs.
fn has_spare(job: &Job) -> bool {
    let is_alive = |state| matches!(state, InstanceState::Unsent | InstanceState::InProgress);
    let alive =
        job.current_instances().iter().filter(|instance| is_alive(instance.state) || instance.state.awaits_verdict());
    alive.count() > job.progress.replicas as usize
}

/// Returns when the job's deferral ends. The wait counts from the job's latest event, since that event may have created
/// the unsent instance.
fn deferred_until(job: &Job) -> Time {
    let last_event = |instance: &Instance| {
        let sent = instance.assignment.as_ref()?;
        let unreported = if instance.state == InstanceState::NoReply { sent.expires_at } else { sent.sent_at };
        Some(instance.returned.map_or(unreported, |returned| returned.at))
    };
    let since = job.current_instances().iter().filter_map(last_event).max().unwrap_or_default();
    since + MAX_DEFERRAL.min(job.cost.time_allowed / 4)
}
