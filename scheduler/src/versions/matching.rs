//! Works out a version's usage and speed on the requesting host.

use super::estimate;
use super::shaping::ResourceGrant;
use crate::Refusal;
use crate::request::{InstanceLoad, MAX_PLAUSIBLE_CORE_FLOPS, RequestInputs, RequestState};
use muster_model::{App, Version};
use muster_plan_classes::HostUsage;
use muster_protocol::reply::AppVersion;
use muster_protocol::request::AnonymousVersion;
use muster_protocol::{Resource, VersionId, VersionNumber};
use muster_validator::{Cost, HostAppVersionKey};
use rand::RngExt;
use rand_distr::StandardNormal;
use std::sync::Arc;

/// Scales the rank of a version that has only ever failed on a host. It is also the chance that the penalty is waived,
/// so that the version is still tried occasionally.
const FAILING_PENALTY: f64 = 0.01;

/// An app version matched to the requesting host, with its usage, speed and rank there.
#[derive(Clone)]
pub(crate) struct VersionMatch {
    pub(crate) key: HostAppVersionKey,
    pub(crate) usage: HostUsage,
    pub(crate) peak: PeakFlops,
    /// The resources granted to each instance. They stay at their defaults until the version is fitted to a queue.
    pub(crate) grant: ResourceGrant,
    /// The speed that run times are estimated with.
    pub(crate) flops: f64,
    pub(crate) ranking_flops: f64,
    pub(crate) samples: u64,
    pub(crate) random_factor: f64,
    pub(crate) max_runtime_ratio: f64,
    /// The version as described to the client. Its `flops` is the speed that the client uses, which for an
    /// anonymous-platform version is the declared speed.
    pub(crate) version: Arc<AppVersion>,
}

/// The combined peak speed of the cores and devices that an instance uses.
#[derive(Clone, Copy)]
pub(crate) struct PeakFlops {
    pub(crate) claimed: f64,
    /// The peak speed after the project's caps, as used for credit and statistics.
    pub(crate) capped: f64,
}

impl VersionMatch {
    /// Returns how many devices of its resource, or how many cores on the CPU, one instance takes.
    pub(crate) fn resource_units(&self) -> f64 {
        if self.usage.resource.is_cpu() { self.grant.cores } else { self.grant.devices }
    }

    pub(crate) fn expected_seconds(&self, cost: &Cost) -> f64 {
        let seconds = self.grant.measured_seconds.unwrap_or(cost.fpops_estimate / self.flops);
        seconds.min(self.grant.time_limit.unwrap_or(f64::MAX))
    }

    pub(crate) fn load(&self, cost: &Cost) -> InstanceLoad<'_> {
        InstanceLoad {
            resource: &self.usage.resource,
            units: self.resource_units(),
            seconds: self.expected_seconds(cost),
            disk: cost.disk,
            non_cpu_intensive: self.version.non_cpu_intensive,
        }
    }

    pub(crate) fn rank(&self) -> f64 {
        self.ranking_flops * self.random_factor
    }
}

pub(super) fn match_project_version(
    inputs: &RequestInputs<'_>,
    state: &RequestState,
    app: &App,
    version: &Version,
) -> Result<VersionMatch, Refusal> {
    let options = &inputs.config().dispatch;
    let mut rng = inputs.rng_for(version.id.0);
    let host = inputs.effective_host.candidate(inputs.caller.user.id);
    let usage = inputs.round.classes().evaluate(&version.plan_class, &host, &mut rng).map_err(Refusal::PlanClass)?;
    let key = record_key(inputs, app, Some(version.id), &usage.resource);
    let record = state.records.get(&key);
    let peak = peak(inputs, &usage);
    let of_version = app.pfc_stats.pfc(version.id);
    let core_flops = inputs.effective_host.estimated_flops;
    let flops = estimate::runtime_flops(&usage, peak.capped, &record, &of_version, core_flops, options);
    let is_failing = record.pfc.count == 0 && record.daily_quota == 1 && record.consecutive_valid == 0;
    let penalty = if is_failing && !rng.random_bool(FAILING_PENALTY) { FAILING_PENALTY } else { 1.0 };
    let described = AppVersion {
        package: Some(version.package.clone()),
        cores: usage.cores,
        threads: (usage.cores as u32).max(1),
        coprocessor: (!usage.resource.is_cpu()).then(|| (usage.resource.clone(), usage.devices)),
        gpu_memory: usage.gpu_memory,
        arguments: usage.arguments.clone(),
        ..describe_version(inputs, app, version.number, &version.platform, &version.plan_class, flops)
    };
    Ok(VersionMatch {
        ranking_flops: penalty * estimate::ranking_flops(usage.projected_flops, flops, &record),
        samples: record.pfc.count,
        random_factor: estimate::random_factor(options.random_factor, rng.sample(StandardNormal), &record),
        max_runtime_ratio: estimate::max_runtime_ratio(&record, flops),
        version: described.into(),
        key,
        usage,
        peak,
        grant: ResourceGrant::default(),
        flops,
    })
}

/// Works out the usage and speed of an anonymous-platform version. No plan class is evaluated: the usage is as
/// declared, within what the host's devices could do.
pub(super) fn match_anonymous_version(
    inputs: &RequestInputs<'_>,
    state: &RequestState,
    app: &App,
    version: &AnonymousVersion,
) -> Result<VersionMatch, Refusal> {
    let (resource, devices) = version.coprocessor.clone().unwrap_or((Resource::CPU, 0.0));
    let device = inputs.request.profile.coprocessor(&resource);
    let of_devices = match device {
        Some(device) => devices.min(device.count.into()) * device.peak_flops,
        None if resource.is_cpu() => 0.0,
        None => return Err(Refusal::NoAnonymousVersion),
    };
    // A program that claims a sliver of a core would draw many times the work that its host can do.
    let cores =
        version.cores.clamp(if resource.is_cpu() { 1.0 } else { 0.0 }, inputs.effective_host.capacity.cores.into());
    let declared = if version.flops > 0.0 { version.flops } else { inputs.effective_host.estimated_flops };
    let theoretical_flops =
        declared.min(cores.max(1.0) * inputs.effective_host.estimated_flops.max(MAX_PLAUSIBLE_CORE_FLOPS) + of_devices);
    let key = record_key(inputs, app, None, &resource);
    let record = state.records.get(&key);
    let flops = estimate::measured_flops(theoretical_flops, &record).unwrap_or(theoretical_flops);
    let described = AppVersion {
        cores,
        coprocessor: version.coprocessor.clone(),
        ..describe_version(inputs, app, version.number, &version.platform, &version.plan_class, declared)
    };
    let peak_flops = cores * inputs.effective_host.capped_flops + of_devices;
    let usage = HostUsage {
        resource,
        cores,
        devices,
        gpu_memory: 0.0,
        memory: 0.0,
        arguments: String::new(),
        projected_flops: theoretical_flops,
        peak_flops,
    };

    Ok(VersionMatch {
        key,
        peak: peak(inputs, &usage),
        grant: ResourceGrant::default(),
        usage,
        flops,
        ranking_flops: flops,
        samples: record.run_time.count,
        random_factor: 1.0,
        max_runtime_ratio: estimate::max_runtime_ratio(&record, flops),
        version: described.into(),
    })
}

/// Builds a default description of a version for the reply, with one core, no coprocessor and no files.
fn describe_version(
    inputs: &RequestInputs<'_>,
    app: &App,
    number: VersionNumber,
    platform: &str,
    plan_class: &str,
    flops: f64,
) -> AppVersion {
    AppVersion {
        app: app.name.clone(),
        title: app.title().into(),
        fraction_done_exact: app.settings.fraction_done_exact,
        non_cpu_intensive: inputs.is_non_cpu_intensive(app),
        number,
        platform: platform.into(),
        plan_class: plan_class.into(),
        package: None,
        cores: 1.0,
        threads: 1,
        coprocessor: None,
        gpu_memory: 0.0,
        arguments: String::new(),
        flops,
    }
}

/// Returns the claimed and the capped peak speed. The core speed in `usage` is already capped. A coprocessor's
/// speed is capped only here, so that the cap does not make a plan class refuse the device.
pub(super) fn peak(inputs: &RequestInputs<'_>, usage: &HostUsage) -> PeakFlops {
    let profile = &inputs.request.profile;
    let core = inputs.effective_host.capped_flops;
    let device = profile.coprocessor(&usage.resource).map(|device| device.peak_flops);
    let believed = device.map_or(1.0, |flops| inputs.round.catalog.speeds.credited_fraction(&usage.resource, flops));
    PeakFlops {
        claimed: usage.peak_flops + usage.cores * (profile.flops - core).max(0.0),
        capped: usage.peak_flops - (1.0 - believed) * (usage.peak_flops - usage.cores * core).max(0.0),
    }
}

fn record_key(
    inputs: &RequestInputs<'_>,
    app: &App,
    version: Option<VersionId>,
    resource: &Resource,
) -> HostAppVersionKey {
    HostAppVersionKey { host: inputs.caller.host.id, app: app.id, version, resource: resource.clone() }
}
