//! Sends long jobs that a restart would waste to the hosts that stay on.
//!
//! A host is *steady* for a job if the job is short, if its version has checkpoints, or if the host's client runs for
//! several times the job's length between restarts. Other hosts leave the job to steady hosts, but only while those
//! have had no time to call or are seen to run jobs of the batch. So a claim alone cannot keep a job from being sent.

use crate::request::RequestInputs;
use crate::versions::VersionMatch;
use crate::{Need, Queue, Refusal, SteadyHost, WorkingSet};
use muster_protocol::Time;
use muster_protocol::files::Package;
use muster_validator::Job;
use std::time::Duration;

/// A job that runs for this long is worth protecting from restarts.
pub const LONG_JOB: Duration = Duration::from_secs(3600);
/// A session of this many jobs' lengths loses an eighth of its work, on average, to the restart that ends it.
const JOBS_PER_STEADY_SESSION: f64 = 4.0;
/// How long a job waits for a steady host to ask for it.
const TIME_TO_CALL: Duration = Duration::from_secs(3600);
/// Until a host has been known for this long, a short session may only mean that it has just been set up.
const NEW_HOST_PERIOD: Duration = Duration::from_secs(86_400);

/// Why the requesting host cannot have a job just now.
pub(crate) enum SteadinessBlock {
    Unloaded(Need),
    /// The host may have the job only if there is no other work for it.
    OtherWorkFirst,
    Refused(Refusal),
}

/// Returns the seconds that one job runs and that the host computes between restarts, if the host is not steady.
pub(crate) fn restart_risk(inputs: &RequestInputs<'_>, queue: &Queue, matched: &VersionMatch) -> Option<(f64, f64)> {
    let run_seconds = matched.expected_seconds(&queue.cost);
    let session_seconds = inputs.request.host_state.session_seconds? as f64;
    let is_at_risk = run_seconds >= LONG_JOB.as_secs_f64()
        && session_seconds < JOBS_PER_STEADY_SESSION * run_seconds
        && matched.version.package.as_deref().is_some_and(Package::starts_over);
    is_at_risk.then_some((run_seconds, session_seconds))
}

pub(crate) fn check_steadiness(
    inputs: &RequestInputs<'_>,
    queue: &Queue,
    job: &Job,
    matched: &VersionMatch,
    working_set: &WorkingSet,
) -> Result<(), SteadinessBlock> {
    let Some((run_seconds, session_seconds)) = restart_risk(inputs, queue, matched) else { return Ok(()) };
    // The submitter of a spread or a scale comparison has asked for many different hosts.
    if queue.attributes.spread.is_some() || queue.attributes.host_class.is_some() {
        return Ok(());
    }
    let Some(steady) = working_set.steady_hosts.get(&queue.id) else {
        return Err(SteadinessBlock::Unloaded(Need::SteadyHosts(queue.clone().into())));
    };
    let now = inputs.round.now;
    let max_wait = queue.cost.time_allowed / 4;
    let submitted_at = inputs.round.catalog.queues.priority_inputs_of(queue).submitted_at;
    let is_new = now < submitted_at.max(job.last_event()) + TIME_TO_CALL.min(max_wait);
    let is_free = |host: &&SteadyHost| {
        host.owner.is_none_or(|owner| !owner.has_had(job)) && !working_set.separation.computer_has_had(host.origin, job)
    };
    let capacity: u64 = steady.hosts.iter().filter(is_free).map(|host| capacity_of(host, is_new, max_wait, now)).sum();
    if capacity == 0 {
        return Ok(());
    }
    let is_established = now >= inputs.caller.host.created_at + NEW_HOST_PERIOD;
    let would_never_finish = session_seconds < run_seconds;
    if is_established && (would_never_finish || steady.unsent <= capacity) {
        return Err(SteadinessBlock::Refused(Refusal::RestartsOften { run_seconds, session_seconds }));
    }
    Err(SteadinessBlock::OtherWorkFirst)
}

/// Returns how many of the batch's instances a steady host can be expected to take when it next asks for work.
fn capacity_of(host: &SteadyHost, is_job_new: bool, max_wait: Duration, now: Time) -> u64 {
    let running = host.running.filter(|running| {
        let run_time = Duration::try_from_secs_f64(running.expected_seconds).unwrap_or(max_wait);
        now < running.last_sent + (run_time.saturating_add(TIME_TO_CALL)).min(max_wait)
    });
    let shown = running.map_or(0, |running| running.instances);
    if is_job_new { shown.max(host.slots) } else { shown }
}
