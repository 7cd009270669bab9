//! Sends the instances of a job to independent volunteers, in a public project.
//!
//! Two instances never go to one computer. Two softer rules *defer* a job, which means that the requesting host leaves
//! it to a better host for a limited time, and only while such a host is active and able to run it. An account
//! is *proven* once it has more valid instances than invalid and timed-out ones.

use crate::request::RequestInputs;
use crate::{AlternativeHost, Deferral, Need, Queue, Refusal, WorkingSet};
use muster_protocol::Time;
use muster_validator::{InstanceState, Job};
use std::collections::BTreeSet;
use std::time::Duration;

/// A job waits for a better host for a quarter of its deadline, and at most this long.
const MAX_DEFERRAL: Duration = Duration::from_secs(6 * 3600);

/// Why the requesting host cannot have a job just now.
pub(crate) enum SeparationBlock {
    Unloaded(Need),
    SameComputer,
    Deferred(Deferral, Refusal),
    /// The host may have none of the queue's other jobs either.
    Refused(Refusal),
}

pub(crate) fn check_separation(
    inputs: &RequestInputs<'_>,
    queue: &Queue,
    job: &Job,
    working_set: &WorkingSet,
) -> Result<(), SeparationBlock> {
    if !inputs.separates(queue) || !job.was_sent() {
        return Ok(());
    }
    let known = &working_set.separation;
    let origin = inputs.caller.host.fingerprint.origin;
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
        let is_free = |host: &&AlternativeHost| !host.owner.has_had(job) && !known.computer_has_had(host.origin, job);
        Ok(hosts.iter().filter(is_free).any(is_better))
    };
    let wait = deferred_until(job, MAX_DEFERRAL).since(inputs.round.now);
    let is_proven = working_set.account(inputs.caller.user.id).is_proven();
    let needs_proven = needs_proven(inputs, job);
    if needs_proven && !is_proven && has_alternative(Deferral::Unproven, &|host| host.is_proven)? {
        return Err(SeparationBlock::Deferred(Deferral::Unproven, Refusal::NeedsProvenAccount));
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

/// Whether the job goes to a proven account first, because it has already been delayed.
pub(super) fn needs_proven(inputs: &RequestInputs<'_>, job: &Job) -> bool {
    let has_timed_out = job.current_instances().iter().any(|instance| instance.state == InstanceState::NoReply);
    let is_waiting = || deferred_until(job, MAX_DEFERRAL) > inputs.round.now;
    inputs.config().new_account_limit().is_some() && (has_spare(job) || (has_timed_out && is_waiting()))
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
pub(super) fn deferred_until(job: &Job, longest: Duration) -> Time {
    job.last_event() + longest.min(job.cost.time_allowed / 4)
}
