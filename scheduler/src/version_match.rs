//! Works out a version's usage and speed on the requesting host. They hold for the whole request, so they are cached.

use crate::effective_host::MAX_PLAUSIBLE_CORE_FLOPS;
use crate::shaping::ResourceGrant;
use crate::{Refusal, RequestContext, estimate};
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

#[derive(Clone, Copy)]
pub(crate) enum CandidateVersion<'a> {
    Project(&'a Version),
    /// An anonymous-platform version that the volunteer supplies, with its index in the request.
    Anonymous(usize, &'a AnonymousVersion),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CandidateKey {
    Project(VersionId),
    Anonymous(usize),
}

impl CandidateVersion<'_> {
    pub(crate) fn key(self) -> CandidateKey {
        match self {
            CandidateVersion::Project(version) => CandidateKey::Project(version.id),
            CandidateVersion::Anonymous(index, _) => CandidateKey::Anonymous(index),
        }
    }
}

/// An app version matched to the requesting host, with its usage, speed and rank there.
#[derive(Clone)]
pub(crate) struct VersionMatch {
    pub(crate) key: HostAppVersionKey,
    pub(crate) usage: HostUsage,
    pub(crate) peak: PeakFlops,
    /// The resources granted to each instance. They stay at their defaults until `tailor` fits the version to a queue.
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
        (cost.fpops_estimate / self.flops).min(self.grant.time_limit.unwrap_or(f64::MAX))
    }

    pub(crate) fn rank(&self) -> f64 {
        self.ranking_flops * self.random_factor
    }
}

impl RequestContext<'_> {
    pub(crate) fn match_version(
        &mut self,
        app: &App,
        candidate: CandidateVersion<'_>,
    ) -> Result<Arc<VersionMatch>, Refusal> {
        let key = candidate.key();
        if let Some(known) = self.matches.get(&key) {
            return known.clone();
        }
        let matched = match candidate {
            CandidateVersion::Project(version) => self.match_project_version(app, version).map(Arc::new),
            CandidateVersion::Anonymous(_, version) => self.match_anonymous_version(app, version).map(Arc::new),
        };
        self.matches.entry(key).or_insert(matched).clone()
    }

    fn match_project_version(&self, app: &App, version: &Version) -> Result<VersionMatch, Refusal> {
        let options = &self.config().dispatch;
        let mut rng = self.rng_for(version.id.0);
        let host = self.effective_host.candidate(self.caller.user.id);
        let usage =
            self.round.project_config.classes.evaluate(&version.plan_class, &host, &mut rng).map_err(Refusal::Class)?;
        let key = self.record_key(app, Some(version.id), &usage.resource);
        let record = self.records.get(&key);
        let peak = self.peak(&usage);
        let of_version = app.pfc_stats.pfc(version.id);
        let flops = estimate::runtime_flops(
            &usage,
            peak.capped,
            &record,
            &of_version,
            self.effective_host.estimated_flops,
            options,
        );
        let is_failing = record.pfc.count == 0 && record.daily_quota == 1 && record.consecutive_valid == 0;
        let penalty = if is_failing && !rng.random_bool(FAILING_PENALTY) { FAILING_PENALTY } else { 1.0 };
        let described = AppVersion {
            package: Some(version.package.clone()),
            cores: usage.cores,
            threads: (usage.cores as u32).max(1),
            coprocessor: (!usage.resource.is_cpu()).then(|| (usage.resource.clone(), usage.devices)),
            gpu_memory: usage.gpu_memory,
            arguments: usage.arguments.clone(),
            ..self.describe_version(app, version.number, &version.platform, &version.plan_class, flops)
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
    fn match_anonymous_version(&self, app: &App, version: &AnonymousVersion) -> Result<VersionMatch, Refusal> {
        let (resource, devices) = version.coprocessor.clone().unwrap_or((Resource::CPU, 0.0));
        let device = self.request.profile.coprocessor(&resource);
        let of_devices = match device {
            Some(device) => devices.min(device.count.into()) * device.peak_flops,
            None if resource.is_cpu() => 0.0,
            None => return Err(Refusal::NoAnonymousVersion),
        };
        // A program that claims a sliver of a core would draw many times the work that its host can do.
        let cores =
            version.cores.clamp(if resource.is_cpu() { 1.0 } else { 0.0 }, self.effective_host.capacity.cores.into());
        let declared = if version.flops > 0.0 { version.flops } else { self.effective_host.estimated_flops };
        let theoretical_flops = declared
            .min(cores.max(1.0) * self.effective_host.estimated_flops.max(MAX_PLAUSIBLE_CORE_FLOPS) + of_devices);
        let key = self.record_key(app, None, &resource);
        let record = self.records.get(&key);
        let flops = estimate::measured_flops(theoretical_flops, &record).unwrap_or(theoretical_flops);
        let described = AppVersion {
            cores,
            coprocessor: version.coprocessor.clone(),
            ..self.describe_version(app, version.number, &version.platform, &version.plan_class, declared)
        };
        let peak_flops = cores * self.effective_host.capped_flops + of_devices;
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
        let samples = record.run_time.count;
        let spread = estimate::max_runtime_ratio(&record, flops);
        Ok(VersionMatch {
            key,
            peak: self.peak(&usage),
            grant: ResourceGrant::default(),
            usage,
            flops,
            ranking_flops: flops,
            samples,
            random_factor: 1.0,
            max_runtime_ratio: spread,
            version: described.into(),
        })
    }

    /// Builds a default description of a version for the reply, with one core, no coprocessor and no files.
    fn describe_version(
        &self,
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
            non_cpu_intensive: self.is_non_cpu_intensive(app),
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
    pub(crate) fn peak(&self, usage: &HostUsage) -> PeakFlops {
        let profile = &self.request.profile;
        let core = self.effective_host.capped_flops;
        let device = profile.coprocessor(&usage.resource).map(|device| device.peak_flops);
        let believed = device.map_or(1.0, |flops| self.round.catalog.speeds.credited_fraction(&usage.resource, flops));
        PeakFlops {
            claimed: usage.peak_flops + usage.cores * (profile.flops - core).max(0.0),
            capped: usage.peak_flops - (1.0 - believed) * (usage.peak_flops - usage.cores * core).max(0.0),
        }
    }

    fn record_key(&self, app: &App, version: Option<VersionId>, resource: &Resource) -> HostAppVersionKey {
        HostAppVersionKey { host: self.caller.host.id, app: app.id, version, resource: resource.clone() }
    }
}
