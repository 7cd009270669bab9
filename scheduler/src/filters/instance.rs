//! Decides whether one more instance fits on a host and can be returned by its deadline.

use super::version::{MatchFilter, VersionCheck};
use crate::Refusal;
use crate::refusal::require;
use crate::versions::{SendPurpose, VersionMatch, missing_archive_bytes};
use std::time::Duration;

/// For a hard app, the deadline test multiplies the expected duration by this margin.
const HARD_APP_MARGIN: f64 = 1.3;

/// These run before the deadline is chosen and tested.
const FILTERS: &[MatchFilter] =
    &[fits_in_memory, fits_in_free_memory, fits_on_disk, has_bandwidth, has_credit_for_hard_app];

/// Checks that one of the queue's jobs fits on the host, and returns the time until its deadline. A targeted job is not
/// tested. A lost instance keeps its deadline if that can still be met.
pub(crate) fn check(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<Duration, Refusal> {
    let queue = check.query.queue;
    let time_allowed = queue.cost.time_allowed;
    let lost = if let SendPurpose::Resend(lost) = check.query.purpose { Some(lost) } else { None };
    if queue.attributes.target.is_some() {
        return Ok(lost.map_or(time_allowed, |lost| lost.time_left));
    }
    FILTERS.iter().try_for_each(|filter| filter(check, matched))?;
    let duration = check.state.budget.duration(matched.load(&queue.cost));
    let within = |time| meets_deadline(check, matched, duration, time).map(|()| time);
    match lost {
        Some(lost) if duration <= lost.max_seconds_to_extend => {
            within(lost.time_left).or_else(|_| within(time_allowed))
        }
        Some(lost) => within(lost.time_left),
        None => match shortened_time(check, duration).map(within) {
            Some(Ok(shortened)) => Ok(shortened),
            _ => within(time_allowed),
        },
    }
}

pub(crate) fn fits_in_memory(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
    let needed = matched.grant.memory;
    let usable = check.inputs.effective_host.capacity.memory;
    require(needed <= usable, Refusal::Memory { needed, usable })
}

/// Checks that a job that reserves memory fits beside the host's other reservations. The client reserves no memory, so
/// the server does. An exclusive job waits for the host to be empty anyway, and a lost instance has its memory already.
fn fits_in_free_memory(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
    let needed = matched.grant.memory;
    let free = check.inputs.effective_host.capacity.memory.saturating_sub(check.state.in_progress.memory());
    let is_exempt = !matched.grant.reserves_memory || matched.grant.exclusive || check.is_resend();
    require(is_exempt || needed <= free, Refusal::MemoryTaken { needed, free })
}

fn fits_on_disk(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
    let archives = missing_archive_bytes(check.state, check.query.app, matched);
    let needed = check.query.queue.cost.disk.saturating_add(archives);
    let usable = check.inputs.effective_host.capacity.disk;
    require(needed <= usable, Refusal::Disk { needed, usable })?;
    require(needed <= check.state.budget.disk, Refusal::ReplyFull)
}

fn has_bandwidth(check: &VersionCheck<'_>, _: &VersionMatch) -> Result<(), Refusal> {
    let needed = check.query.queue.attributes.bandwidth;
    let has = check.inputs.request.host_state.download_speed as u64;
    require(has == 0 || needed <= has, Refusal::Bandwidth { needed, has })
}

/// A hard app is only for hosts that have earned credit.
fn has_credit_for_hard_app(check: &VersionCheck<'_>, _: &VersionMatch) -> Result<(), Refusal> {
    require(!check.query.app.settings.hard || check.inputs.caller.host.credit.total > 0.0, Refusal::NoCreditYet)
}

/// Returns the shorter time allowed for a job that needs a reliable host. Where possible, the time is at least
/// twice the job's expected duration.
fn shortened_time(check: &VersionCheck<'_>, duration: f64) -> Option<Duration> {
    let VersionCheck { inputs, query, .. } = *check;
    let share =
        inputs.config().reliability.deadline_fraction.filter(|_| inputs.needs_reliable(query.app, query.queue))?;
    let time_allowed = query.queue.cost.time_allowed.as_secs_f64();
    let twice = 2.0 * duration;
    let shortened = share * time_allowed;
    let seconds = if shortened < twice && twice < (2.0 * share).min(1.0) * time_allowed { twice } else { shortened };
    Some(Duration::from_secs((seconds as u64).max(1)))
}

/// Checks that an instance that takes `duration` seconds can be returned within `time`.
fn meets_deadline(
    check: &VersionCheck<'_>,
    matched: &VersionMatch,
    duration: f64,
    time: Duration,
) -> Result<(), Refusal> {
    let VersionCheck { inputs, state, query, .. } = *check;
    let hard = query.app.settings.hard;
    if inputs.config().dispatch.ignore_deadlines || inputs.is_non_cpu_intensive(query.app) {
        return Ok(());
    }
    let delay = if matched.grant.exclusive { 0.0 } else { state.budget.delay(&matched.usage.resource) };
    let needed_seconds = delay + duration * if hard { HARD_APP_MARGIN } else { 1.0 };
    // An idle device always gets one instance, or a poor estimate would keep it idle for ever.
    let is_idle = delay == 0.0 && !hard;
    let allowed_seconds = time.as_secs_f64();
    require(is_idle || needed_seconds <= allowed_seconds, Refusal::Deadline { needed_seconds, allowed_seconds })?;
    let delays_others = state.workload.as_ref().is_some_and(|workload| !workload.admits(duration, allowed_seconds));
    require(!delays_others, Refusal::WouldDelayOthers)
}
