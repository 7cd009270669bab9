//! Decides whether a host may be sent any work at all. A refused host's reports are still accepted.

use crate::refusal::require;
use crate::request::{RequestInputs, RequestState};
use crate::{Refusal, WorkingSet};
use muster_config::Pattern;

type Filter = fn(&RequestInputs<'_>, &RequestState) -> Result<(), Refusal>;
type NewWorkFilter = fn(&RequestInputs<'_>, &RequestState, &WorkingSet) -> Result<(), Refusal>;

const FILTERS: &[Filter] = &[
    not_banned,
    client_is_recent,
    system_not_banned,
    processor_not_banned,
    platform_is_known,
    signing_key_matches,
    project_is_open,
    platform_is_supported,
];

/// A host that fails one of these may still be sent its lost instances.
const NEW_WORK_FILTERS: &[NewWorkFilter] = &[holds_no_exclusive, asks_for_reserved_resource, has_waited];

pub(crate) fn check(inputs: &RequestInputs<'_>, state: &RequestState) -> Result<(), Refusal> {
    FILTERS.iter().try_for_each(|filter| filter(inputs, state))
}

pub(crate) fn check_new_work(
    inputs: &RequestInputs<'_>,
    state: &RequestState,
    working_set: &WorkingSet,
) -> Result<(), Refusal> {
    NEW_WORK_FILTERS.iter().try_for_each(|filter| filter(inputs, state, working_set))
}

fn not_banned(inputs: &RequestInputs<'_>, _: &RequestState) -> Result<(), Refusal> {
    require(!inputs.caller.host.settings.banned, Refusal::Banned)
}

fn client_is_recent(inputs: &RequestInputs<'_>, _: &RequestState) -> Result<(), Refusal> {
    let options = &inputs.config().host_filter;
    let announced = options.announced_min_client.filter(|&(_, from)| from <= inputs.round.now);
    let needed = options.min_client.max(announced.map_or(0, |(version, _)| version));
    let has = inputs.request.profile.client_version;
    require(has >= needed, Refusal::OldClient { needed, has })
}

fn system_not_banned(inputs: &RequestInputs<'_>, _: &RequestState) -> Result<(), Refusal> {
    let profile = &inputs.request.profile;
    banned_name(&inputs.config().host_filter.banned_systems, &profile.os_name, &profile.os_version)
        .map_or(Ok(()), |name| Err(Refusal::BannedSystem { name }))
}

fn processor_not_banned(inputs: &RequestInputs<'_>, _: &RequestState) -> Result<(), Refusal> {
    let profile = &inputs.request.profile;
    banned_name(&inputs.config().host_filter.banned_processors, &profile.cpu_vendor, &profile.cpu_model)
        .map_or(Ok(()), |name| Err(Refusal::BannedProcessor { name }))
}

fn platform_is_known(inputs: &RequestInputs<'_>, _: &RequestState) -> Result<(), Refusal> {
    let host = &inputs.effective_host;
    if host.anonymous || !host.platforms.is_empty() {
        return Ok(());
    }
    Err(Refusal::UnknownPlatform { platform: host.primary_platform().into() })
}

fn signing_key_matches(inputs: &RequestInputs<'_>, _: &RequestState) -> Result<(), Refusal> {
    let ours = inputs.round.code_sign_key;
    // The first comparison is the quick one, and matches for nearly every client.
    let is_ours = |key: &String| key.trim() == ours.trim() || key.split_whitespace().eq(ours.split_whitespace());
    require(inputs.request.code_sign_key.as_ref().is_none_or(is_ours), Refusal::ForeignSigningKey)
}

fn project_is_open(inputs: &RequestInputs<'_>, _: &RequestState) -> Result<(), Refusal> {
    let options = &inputs.config().host_filter;
    require(!options.ended, Refusal::Ended)?;
    require(!options.closed, Refusal::Closed)
}

/// A project without a live version has not started yet, so a host is not told that its platform is unsupported.
fn platform_is_supported(inputs: &RequestInputs<'_>, state: &RequestState) -> Result<(), Refusal> {
    let host = &inputs.effective_host;
    let mut versions = inputs.round.catalog.newest_versions().peekable();
    let is_exempt = !state.budget.is_work_requested() || host.anonymous || versions.peek().is_none();
    if is_exempt || versions.any(|version| host.platforms.contains(&version.platform.as_str())) {
        return Ok(());
    }
    Err(Refusal::UnsupportedPlatform { platform: host.primary_platform().into() })
}

fn holds_no_exclusive(_: &RequestInputs<'_>, state: &RequestState, _: &WorkingSet) -> Result<(), Refusal> {
    require(!state.in_progress.has_exclusive(), Refusal::HoldsExclusive)
}

/// Refuses a reserved host that asks only for resources that the reserved jobs cannot use. A client asks for each
/// resource separately, and a reservation must survive a request for a different one.
fn asks_for_reserved_resource(
    inputs: &RequestInputs<'_>,
    state: &RequestState,
    working_set: &WorkingSet,
) -> Result<(), Refusal> {
    let Some(submission) = working_set.reserved_for(inputs.caller.host.id, inputs.round.now) else { return Ok(()) };
    let queue = inputs.round.catalog.queues.all().into_iter().find(|queue| queue.submission == submission);
    let Some(shape) = queue.and_then(|queue| queue.attributes.shape.as_ref()) else { return Ok(()) };
    let budget = &state.budget;
    let is_requested = budget.resources().any(|resource| shape.runs_on(resource) && budget.wants(Some(resource)));
    require(is_requested, Refusal::Reserved)
}

/// A refused request restarts the interval, so the host must wait for all of it.
fn has_waited(inputs: &RequestInputs<'_>, _: &RequestState, _: &WorkingSet) -> Result<(), Refusal> {
    let interval = inputs.config().host_filter.min_send_interval;
    let has_waited = inputs.caller.previous_contact.is_none_or(|previous| inputs.round.now.since(previous) >= interval);
    require(has_waited, Refusal::TooSoon { wait_seconds: interval.as_secs_f64() })
}

/// Returns the name to report if a pattern matches `kind` and `name`, joined by a tab.
fn banned_name(patterns: &[Pattern], kind: &str, name: &str) -> Option<String> {
    patterns.iter().any(|pattern| pattern.is_match(&format!("{kind}\t{name}"))).then(|| format!("{kind} {name}"))
}
