//! Works out a version's usage and speed on the requesting host. They hold for the whole request, so they are cached.

use crate::facts::FASTEST_BELIEVED;
use crate::shaping::Terms;
use crate::{Refusal, Visit, estimate};
use muster_model::{App, Version};
use muster_plan_classes::Usage;
use muster_protocol::reply::AppVersion;
use muster_protocol::request::OwnVersion;
use muster_protocol::{Resource, VersionId, VersionNumber};
use muster_validator::{Cost, RecordKey};
use rand::RngExt;
use rand_distr::StandardNormal;
use std::sync::Arc;

/// Scales the rank of a version that has only ever failed on a host. It is also the chance that the penalty is waived,
/// so that the version is still tried occasionally.
const FAILING_PENALTY: f64 = 0.01;

#[derive(Clone, Copy)]
pub(crate) enum Program<'a> {
    Ours(&'a Version),
    /// An anonymous-platform version that the volunteer supplies, with its index in the request.
    Theirs(usize, &'a OwnVersion),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OfferKey {
    Ours(VersionId),
    Theirs(usize),
}

impl Program<'_> {
    pub(crate) fn key(self) -> OfferKey {
        match self {
            Program::Ours(version) => OfferKey::Ours(version.id),
            Program::Theirs(index, _) => OfferKey::Theirs(index),
        }
    }
}

/// An app version matched to the requesting host, with its usage, speed and rank there.
#[derive(Clone)]
pub(crate) struct Offer {
    pub(crate) key: RecordKey,
    pub(crate) usage: Usage,
    pub(crate) peak: Peak,
    /// The resources granted to each instance. They stay at their defaults until `tailor` fits the version to a queue.
    pub(crate) terms: Terms,
    /// The speed that run times are estimated with.
    pub(crate) flops: f64,
    pub(crate) ranking_flops: f64,
    pub(crate) samples: u64,
    pub(crate) random_factor: f64,
    pub(crate) spread: f64,
    /// The version as described to the client. Its `flops` is the speed that the client uses, which for an
    /// anonymous-platform version is the declared speed.
    pub(crate) version: Arc<AppVersion>,
}

/// The combined peak speed of the cores and devices that an instance uses.
#[derive(Clone, Copy)]
pub(crate) struct Peak {
    pub(crate) claimed: f64,
    /// The peak speed after the project's caps, as used for credit and statistics.
    pub(crate) capped: f64,
}

impl Offer {
    /// Returns how many devices of its resource, or how many cores on the CPU, one instance takes.
    pub(crate) fn share(&self) -> f64 {
        if self.usage.resource.is_cpu() { self.terms.cores } else { self.terms.devices }
    }

    pub(crate) fn expected_seconds(&self, cost: &Cost) -> f64 {
        (cost.fpops_estimate / self.flops).min(self.terms.time_limit.unwrap_or(f64::MAX))
    }

    pub(crate) fn rank(&self) -> f64 {
        self.ranking_flops * self.random_factor
    }
}

impl Visit<'_> {
    pub(crate) fn offer(&mut self, app: &App, candidate: Program<'_>) -> Result<Arc<Offer>, Refusal> {
        let key = candidate.key();
        if let Some(known) = self.offers.get(&key) {
            return known.clone();
        }
        let matched = match candidate {
            Program::Ours(version) => self.offer_ours(app, version).map(Arc::new),
            Program::Theirs(_, version) => self.offer_theirs(app, version).map(Arc::new),
        };
        self.offers.entry(key).or_insert(matched).clone()
    }

    fn offer_ours(&self, app: &App, version: &Version) -> Result<Offer, Refusal> {
        let options = &self.config().dispatch;
        let mut rng = self.dice(version.id.0);
        let host = self.facts.candidate(self.caller.user.id);
        let usage =
            self.setting.rules.classes.evaluate(&version.plan_class, &host, &mut rng).map_err(Refusal::Class)?;
        let key = self.record_key(app, Some(version.id), &usage.resource);
        let record = self.records.get(&key);
        let peak = self.peak(&usage);
        let of_version = app.norms.pfc(version.id);
        let flops =
            estimate::runtime_flops(&usage, peak.capped, &record, &of_version, self.facts.believed_flops, options);
        let is_failing = record.pfc.count == 0 && record.daily_quota == 1 && record.consecutive_valid == 0;
        let penalty = if is_failing && !rng.random_bool(FAILING_PENALTY) { FAILING_PENALTY } else { 1.0 };
        let described = AppVersion {
            package: Some(version.package.clone()),
            cores: usage.cores,
            threads: (usage.cores as u32).max(1),
            coprocessor: (!usage.resource.is_cpu()).then(|| (usage.resource.clone(), usage.devices)),
            gpu_memory: usage.gpu_memory,
            arguments: usage.arguments.clone(),
            ..self.describe(app, version.number, &version.platform, &version.plan_class, flops)
        };
        Ok(Offer {
            ranking_flops: penalty * estimate::ranking_flops(usage.projected_flops, flops, &record),
            samples: record.pfc.count,
            random_factor: estimate::random_factor(options.random_factor, rng.sample(StandardNormal), &record),
            spread: estimate::spread(&record, flops),
            version: described.into(),
            key,
            usage,
            peak,
            terms: Terms::default(),
            flops,
        })
    }

    /// Works out the usage and speed of an anonymous-platform version. No plan class is evaluated: the usage is as
    /// declared, within what the host's devices could do.
    fn offer_theirs(&self, app: &App, version: &OwnVersion) -> Result<Offer, Refusal> {
        let (resource, devices) = version.coprocessor.clone().unwrap_or((Resource::CPU, 0.0));
        let device = self.request.profile.coprocessor(&resource);
        let of_devices = match device {
            Some(device) => devices.min(device.count.into()) * device.peak_flops,
            None if resource.is_cpu() => 0.0,
            None => return Err(Refusal::NoOwnVersion),
        };
        // A program that claims a sliver of a core would draw many times the work that its host can do.
        let cores = version.cores.clamp(if resource.is_cpu() { 1.0 } else { 0.0 }, self.facts.capacity.cores.into());
        let declared = if version.flops > 0.0 { version.flops } else { self.facts.believed_flops };
        let theoretical_flops =
            declared.min(cores.max(1.0) * self.facts.believed_flops.max(FASTEST_BELIEVED) + of_devices);
        let key = self.record_key(app, None, &resource);
        let record = self.records.get(&key);
        let flops = estimate::measured_flops(theoretical_flops, &record).unwrap_or(theoretical_flops);
        let described = AppVersion {
            cores,
            coprocessor: version.coprocessor.clone(),
            ..self.describe(app, version.number, &version.platform, &version.plan_class, declared)
        };
        let peak_flops = cores * self.facts.capped_flops + of_devices;
        let usage = Usage {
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
        let spread = estimate::spread(&record, flops);
        Ok(Offer {
            key,
            peak: self.peak(&usage),
            terms: Terms::default(),
            usage,
            flops,
            ranking_flops: flops,
            samples,
            random_factor: 1.0,
            spread,
            version: described.into(),
        })
    }

    /// Builds a default description of a version for the reply, with one core, no coprocessor and no files.
    fn describe(&self, app: &App, number: VersionNumber, platform: &str, plan_class: &str, flops: f64) -> AppVersion {
        AppVersion {
            app: app.name.clone(),
            title: app.title().into(),
            fraction_done_exact: app.settings.fraction_done_exact,
            non_cpu_intensive: self.is_light(app),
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
    pub(crate) fn peak(&self, usage: &Usage) -> Peak {
        let profile = &self.request.profile;
        let core = self.facts.capped_flops;
        let device = profile.coprocessor(&usage.resource).map(|device| device.peak_flops);
        let believed = device.map_or(1.0, |flops| self.setting.catalog.speeds.believed_share(&usage.resource, flops));
        Peak {
            claimed: usage.peak_flops + usage.cores * (profile.flops - core).max(0.0),
            capped: usage.peak_flops - (1.0 - believed) * (usage.peak_flops - usage.cores * core).max(0.0),
        }
    }

    fn record_key(&self, app: &App, version: Option<VersionId>, resource: &Resource) -> RecordKey {
        RecordKey { host: self.caller.host.id, app: app.id, version, resource: resource.clone() }
    }
}
