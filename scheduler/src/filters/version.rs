//! Decides whether one version may be used for a queue's jobs on this host.

use crate::Refusal;
use crate::refusal::require;
use crate::request::{RequestInputs, RequestState};
use crate::versions::{CandidateVersion, SendPurpose, VersionCache, VersionMatch, VersionQuery};
use muster_config::{InProgressLimit, InProgressLimits};
use muster_protocol::files::Package;
use muster_protocol::request::HostProfile;
use muster_protocol::{AppId, Resource};
use std::sync::Arc;

type CandidateFilter = fn(&VersionCheck<'_>) -> Result<(), Refusal>;
pub(super) type MatchFilter = fn(&VersionCheck<'_>, &VersionMatch) -> Result<(), Refusal>;

/// These run before the version's plan class is evaluated.
const CANDIDATE_FILTERS: &[CandidateFilter] = &[
    is_current,
    files_intact,
    matches_pin,
    can_address_memory,
    passes_arguments,
    unpacks_folders,
    beta_version_allowed,
    within_job_bounds,
    has_new_enough_glibc,
];

/// These test the resources that the plan class and the jobs call for.
const RESOURCE_FILTERS: &[MatchFilter] = &[client_knows_plan_classes, has_enough_devices, resource_not_declined];

/// These run last. Surveys leave them out, to ignore what a host holds or asks for at the moment.
const AVAILABILITY_FILTERS: &[MatchFilter] =
    &[not_paused, within_quota, within_limits, host_is_reliable, resource_is_requested, client_version_allowed];

/// What a version or instance filter may read.
pub(crate) struct VersionCheck<'a> {
    pub(crate) inputs: &'a RequestInputs<'a>,
    pub(crate) state: &'a RequestState,
    pub(crate) query: &'a VersionQuery<'a>,
    pub(crate) candidate: CandidateVersion<'a>,
}

impl VersionCheck<'_> {
    pub(super) fn is_resend(&self) -> bool {
        matches!(self.query.purpose, SendPurpose::Resend(_))
    }
}

/// Returns the version as this host would run it, if the host may be sent an instance with it now.
pub(crate) fn check(check: &VersionCheck<'_>, versions: &mut VersionCache) -> Result<Arc<VersionMatch>, Refusal> {
    let matched = check_suitability(check, versions)?;
    AVAILABILITY_FILTERS.iter().try_for_each(|filter| filter(check, &matched))?;
    Ok(matched)
}

/// Returns the version as this host would run it, if the host could ever be sent an instance with it.
pub(crate) fn check_suitability(
    check: &VersionCheck<'_>,
    versions: &mut VersionCache,
) -> Result<Arc<VersionMatch>, Refusal> {
    CANDIDATE_FILTERS.iter().try_for_each(|filter| filter(check))?;
    let matched = versions.granted(check.inputs, check.state, check.query, check.candidate)?;
    RESOURCE_FILTERS.iter().try_for_each(|filter| filter(check, &matched))?;
    Ok(matched)
}

fn is_current(check: &VersionCheck<'_>) -> Result<(), Refusal> {
    let Some(version) = check.candidate.of_project() else {
        let is_recent = check.query.app.settings.min_version.is_none_or(|lowest| check.candidate.number() >= lowest);
        return require(is_recent, Refusal::NoAnonymousVersion);
    };
    let is_pinned = check.query.queue.attributes.pinned_version.is_some();
    let is_tester = check.inputs.effective_host.preferences.beta;
    let is_superseded = || check.query.app.versions.is_superseded(version, is_tester);
    let is_current = || check.query.app.is_live(version) && (is_pinned || !is_superseded());
    require(check.query.queue.lane.version.is_some() || is_current(), Refusal::VersionRetired)
}

fn files_intact(check: &VersionCheck<'_>) -> Result<(), Refusal> {
    let Some(version) = check.candidate.of_project() else { return Ok(()) };
    check.inputs.round.catalog.check_files(version.package.files().map(|signed| &signed.file))
}

fn matches_pin(check: &VersionCheck<'_>) -> Result<(), Refusal> {
    let Some(number) = check.query.queue.attributes.pinned_version else { return Ok(()) };
    require(number == check.candidate.number(), Refusal::Pinned { number })
}

fn can_address_memory(check: &VersionCheck<'_>) -> Result<(), Refusal> {
    let memory = check.query.queue.cost.memory;
    let fits = check.candidate.platform().contains("64") || !check.inputs.effective_host.needs_64_bits(memory);
    require(fits, Refusal::Needs64Bits { memory })
}

fn passes_arguments(check: &VersionCheck<'_>) -> Result<(), Refusal> {
    let package = check.candidate.of_project().map(|version| &*version.package);
    let passing = check.query.queue.attributes.argument_passing;
    require(passing.is_supported_by(package, &check.query.queue.layout), Refusal::NeedsWrapper)
}

fn unpacks_folders(check: &VersionCheck<'_>) -> Result<(), Refusal> {
    let unpacks = || check.candidate.of_project().is_some_and(|version| version.package.unpacks_folders());
    require(!check.query.queue.attributes.has_folders || unpacks(), Refusal::NeedsCurrentWrapper)
}

fn beta_version_allowed(check: &VersionCheck<'_>) -> Result<(), Refusal> {
    let Some(version) = check.candidate.of_project() else { return Ok(()) };
    require(!version.settings.beta || check.inputs.effective_host.preferences.beta, Refusal::Beta)
}

fn within_job_bounds(check: &VersionCheck<'_>) -> Result<(), Refusal> {
    let Some(version) = check.candidate.of_project() else { return Ok(()) };
    let bounds = check.inputs.round.classes().job_bounds(&version.plan_class);
    let jobs = &check.query.jobs;
    let overlaps = bounds.jobs.start() <= jobs.end() && jobs.start() <= bounds.jobs.end();
    require(overlaps && bounds.batches.contains(&check.query.queue.batch.0), Refusal::IdOutOfBounds)
}

fn has_new_enough_glibc(check: &VersionCheck<'_>) -> Result<(), Refusal> {
    let Some(version) = check.candidate.of_project() else { return Ok(()) };
    check_glibc(&version.package, &check.inputs.request.profile)
}

/// Fails if the package's files would not load with the host's C library, or if the host does not say which it has.
pub fn check_glibc(package: &Package, host: &HostProfile) -> Result<(), Refusal> {
    let Some(needed) = package.min_glibc else { return Ok(()) };
    let has = host.glibc();
    require(has >= Some(needed), Refusal::OldGlibc { needed, has })
}

fn client_knows_plan_classes(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
    let is_plain = matched.usage.resource.is_cpu() && matched.version.cores == 1.0;
    require(is_plain || check.inputs.request.host_state.knows_plan_classes, Refusal::ClientLacksPlanClasses)
}

/// The client would never start an instance that needs more devices than the host has.
fn has_enough_devices(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
    let resource = &matched.usage.resource;
    let needed = matched.resource_units();
    let has =
        if resource.is_cpu() { check.inputs.effective_host.usable_cores } else { check.state.budget.devices(resource) };
    if needed <= has.into() { Ok(()) } else { Err(Refusal::TooFewDevices { resource: resource.clone(), needed, has }) }
}

fn resource_not_declined(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
    require(!check.inputs.effective_host.preferences.declines(&matched.usage.resource), Refusal::ResourceDeclined)
}

/// A lost instance is resent despite a pause, or its host would be blamed for losing it.
fn not_paused(check: &VersionCheck<'_>, _: &VersionMatch) -> Result<(), Refusal> {
    let Some(version) = check.candidate.of_project() else { return Ok(()) };
    let pauses = check.inputs.round.catalog.queues.pauses();
    let is_paused = pauses.withholds(check.query.queue.batch, version.id, check.inputs.caller.host.id);
    require(!is_paused || check.is_resend(), Refusal::Paused)
}

fn within_quota(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
    match check.state.quota(check.inputs, &matched.key) {
        Some((sent, allowed)) if sent >= allowed && !check.is_resend() => Err(Refusal::Quota { allowed }),
        _ => Ok(()),
    }
}

/// Checks the project's, the app's and the volunteer's limits on instances in progress. A lost instance already counts
/// towards the totals, so only the limits of a resource that it moves to are checked.
fn within_limits(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
    let VersionCheck { inputs, state, query, .. } = *check;
    let app = query.app;
    let resource = &matched.usage.resource;
    if matches!(query.purpose, SendPurpose::Resend(lost) if lost.resource == resource) {
        return Ok(());
    }
    let options = &inputs.config().dispatch;
    let limits = &inputs.round.project_config.limits;
    let per_device = |instances| Some(InProgressLimit { instances, per_device: true });
    let of_project = InProgressLimits {
        total: limits.project.total,
        cpu: limits.project.cpu.or(per_device(options.max_in_progress_per_core)),
        coprocessor: limits.project.coprocessor.or(per_device(options.max_in_progress_per_device)),
    };
    let devices = if resource.is_cpu() { inputs.effective_host.capacity.cores } else { state.budget.devices(resource) };
    let within = |allowed, app: Option<AppId>, resource: Option<&Resource>, by_owner| {
        let reached = allowed > 0
            && (!check.is_resend() || resource.is_some())
            && state.in_progress.count(app, resource) >= allowed;
        if reached { Err(Refusal::Limit { allowed, of_app: app.is_some(), by_owner }) } else { Ok(()) }
    };
    within(inputs.effective_host.preferences.max_instances, None, None, true)?;
    for (scope, limits) in [(None, Some(&of_project)), (Some(app.id), limits.apps.get(&app.name))] {
        let Some(limits) = limits else { continue };
        let of_resource = if resource.is_cpu() { limits.cpu } else { limits.coprocessor };
        let of_resource =
            of_resource.map_or(0, |limit| limit.instances.saturating_mul(if limit.per_device { devices } else { 1 }));
        within(limits.total.map_or(0, |limit| limit.instances), scope, None, false)?;
        within(of_resource, scope, Some(resource), false)?;
    }
    Ok(())
}

fn host_is_reliable(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
    let is_needed = matches!(check.query.purpose, SendPurpose::Fill(_))
        && check.inputs.needs_reliable(check.query.app, check.query.queue);
    require(!is_needed || check.state.is_reliable(check.inputs, &matched.key), Refusal::Unreliable)
}

fn resource_is_requested(check: &VersionCheck<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
    let SendPurpose::Fill(filled) = check.query.purpose else { return Ok(()) };
    let resource = &matched.usage.resource;
    let is_requested = filled.is_none_or(|filled| filled == resource) && check.state.budget.wants(Some(resource));
    require(is_requested, Refusal::NotRequested)
}

fn client_version_allowed(check: &VersionCheck<'_>, _: &VersionMatch) -> Result<(), Refusal> {
    let Some(version) = check.candidate.of_project() else { return Ok(()) };
    let lowest = version.settings.min_client;
    let highest = version.settings.max_client;
    let has = check.inputs.request.profile.client_version;
    let is_allowed = (lowest.unwrap_or(0)..=highest.unwrap_or(u32::MAX)).contains(&has);
    require(is_allowed, Refusal::ClientVersion { lowest, highest, has })
}
