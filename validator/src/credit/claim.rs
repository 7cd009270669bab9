//! Computes the credit that one instance claims. A *pfc*, BOINC's "peak FLOP count", is what an instance spent at peak
//! speed for each FLOP of its job's estimate.

use super::{CREDIT_PER_FLOP, CreditSettings, CreditStatistics, Policy};
use crate::{Assignment, Cost, HostAppVersion, Instance, Job, Sample};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// The client times tasks in one-second ticks, and reports 0 for one that ends within its first.
const MIN_RUN_SECONDS: f64 = 1.0;
/// The wrapper times the members of a group, of which many may fit into one of those ticks.
const MIN_MEMBER_SECONDS: f64 = 0.001;
/// The speed that a client reports until it has run its benchmark. Such a host is paid at `ASSUMED_FLOPS`.
const UNMEASURED_FLOPS: f64 = 1e9;
const ASSUMED_FLOPS: f64 = 4.3e9;
const CREDIBLE_PFC: RangeInclusive<f64> = 1e-4..=1e4;
const PROBATION_INSTANCES: u32 = 10;
pub(super) const MAX_HOST_SCALE: f64 = 10.0;
/// A sample enters a host's average as at most this many times the mean, so a higher claim would never be offset by
/// lower claims later.
pub(super) const MAX_CLAIM_RATIO: f64 = 10.0;

/// The credit that one instance claims. It is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CreditClaim {
    pub seconds: f64,
    pub flops: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version_scale: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_scale: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<ClaimLimit>,
    pub credit: f64,
    /// The claim's weight in the granted credit, from 0 to 1.
    pub weight: f64,
    /// The seconds and the credit that the instance's earlier trickles were paid.
    #[serde(skip_serializing_if = "Option::is_none", rename = "earlier")]
    pub paid_by_trickles: Option<(f64, f64)>,
}

/// The limit that reduced or replaced a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClaimLimit {
    /// The job's estimate, for an anonymous-platform program that has no statistics yet.
    Unknown,
    /// Ten times the job's estimate, because the host has too few statistics.
    Unproven,
    /// The job's `fpops_bound`.
    Bound,
    /// Ten times the usual claim, for a job without a bound.
    Unusual,
    /// The time since the instance was sent, less what earlier trickles were paid for.
    #[serde(rename = "time_away")]
    TimeSinceSent,
}

impl CreditClaim {
    /// Returns the credit claimed before any scale or limit.
    pub fn raw(&self) -> f64 {
        CREDIT_PER_FLOP * self.seconds * self.flops
    }

    /// Whether the claim has both a version scale and a host scale.
    pub(crate) fn is_normal(&self) -> bool {
        self.version_scale.is_some() && self.host_scale.is_some()
    }

    pub(super) fn cap(&mut self, max_flop: f64, limit: ClaimLimit) {
        if self.credit > CREDIT_PER_FLOP * max_flop {
            self.credit = CREDIT_PER_FLOP * max_flop;
            self.limit = Some(limit);
        }
    }
}

impl Job {
    pub(super) fn claim(
        &self,
        number: u32,
        settings: &CreditSettings,
        statistics: &CreditStatistics,
    ) -> Option<CreditClaim> {
        let instance = self.instance(number)?;
        let assignment = instance.assignment.as_ref()?;
        let pfc_stats = &statistics.pfc_stats;
        let host_scale = self.host_scale(assignment, settings, statistics);
        let seconds = run_seconds(instance)?;
        let mut claim = CreditClaim { seconds, flops: paid_flops(assignment), ..CreditClaim::default() };
        if settings.policy != Policy::RunTime {
            let max_scale = if assignment.version.is_some() { MAX_HOST_SCALE } else { f64::INFINITY };
            claim.version_scale = assignment.version.and_then(|version| pfc_stats.scales.get(&version).copied());
            claim.host_scale = host_scale.map(|scale| scale.min(max_scale));
        }
        claim.credit = claim.raw() * claim.version_scale.unwrap_or(1.0) * claim.host_scale.unwrap_or(1.0);

        let Cost { fpops_estimate, fpops_bound, .. } = self.cost;
        let estimate = fpops_estimate * pfc_stats.min_avg_pfc;
        if assignment.version.is_none() && host_scale.is_none() && settings.policy != Policy::RunTime {
            claim.credit = CREDIT_PER_FLOP * estimate;
            claim.limit = Some(ClaimLimit::Unknown);
        }
        match fpops_bound {
            // The client enforces the bound with a different speed, so an honest run may exceed it somewhat.
            Some(bound) if settings.policy == Policy::RunTime && claim.credit <= 2.0 * CREDIT_PER_FLOP * bound => {}
            Some(bound) => claim.cap(bound, ClaimLimit::Bound),
            None if host_scale.is_some() => {
                let version_pfc = assignment.version.and_then(|version| pfc_stats.measured_pfc(version));
                let usual_pfc = match version_pfc {
                    Some(pfc) if claim.host_scale.is_none() => pfc,
                    _ => pfc_stats.typical_pfc(),
                };
                claim.cap(MAX_CLAIM_RATIO * fpops_estimate * usual_pfc, ClaimLimit::Unusual);
            }
            None => {}
        }
        if host_scale.is_none() {
            claim.cap(MAX_CLAIM_RATIO * estimate, ClaimLimit::Unproven);
        }
        Some(claim)
    }

    /// Returns the version's mean peak FLOP count divided by this host's, or `None` until both are known.
    pub(super) fn host_scale(
        &self,
        assignment: &Assignment,
        settings: &CreditSettings,
        statistics: &CreditStatistics,
    ) -> Option<f64> {
        let pfc_stats = &statistics.pfc_stats;
        let host_stats = statistics.host_app_versions.get(&self.host_app_version_key(assignment))?;
        let standard =
            assignment.version.map_or(Some(pfc_stats.min_avg_pfc), |version| pfc_stats.measured_pfc(version))?;
        Some(standard / proven_pfc(host_stats, settings)?)
    }

    /// Returns the speed sample that a valid instance gives for its host.
    pub(crate) fn sample(&self, number: u32) -> Option<Sample> {
        let instance = self.instance(number)?;
        let assignment = instance.assignment.as_ref().filter(|assignment| is_benchmarked(assignment))?;
        Some(Sample {
            pfc: self.pfc(instance).filter(|pfc| CREDIBLE_PFC.contains(pfc)),
            run_time: run_seconds(instance)? / self.cost.fpops_estimate * assignment.speedup,
            turnaround: instance.turnaround()?,
        })
    }

    /// Returns a pfc that is too high or rests on an assumed speed, and so says nothing about the version.
    pub(crate) fn outlying_pfc(&self, number: u32) -> Option<f64> {
        let instance = self.instance(number)?;
        let is_assumed = !is_benchmarked(instance.assignment.as_ref()?);
        self.pfc(instance).filter(|pfc| pfc > CREDIBLE_PFC.end() || (is_assumed && CREDIBLE_PFC.contains(pfc)))
    }

    fn pfc(&self, instance: &Instance) -> Option<f64> {
        Some(run_seconds(instance)? / self.cost.fpops_estimate * paid_flops(instance.assignment.as_ref()?))
    }
}

fn proven_pfc(host_stats: &HostAppVersion, settings: &CreditSettings) -> Option<f64> {
    let is_trusted = !settings.host_scale_check || host_stats.consecutive_valid >= PROBATION_INSTANCES;
    if is_trusted { host_stats.pfc.mean_if_more_than(u64::from(PROBATION_INSTANCES) - 1) } else { None }
}

fn run_seconds(instance: &Instance) -> Option<f64> {
    let min_seconds = if instance.membership().is_some() { MIN_MEMBER_SECONDS } else { MIN_RUN_SECONDS };
    Some(instance.returned?.elapsed_seconds.max(min_seconds))
}

fn is_benchmarked(assignment: &Assignment) -> bool {
    assignment.flops_estimate > 0.0 && assignment.flops_estimate != UNMEASURED_FLOPS
}

fn paid_flops(assignment: &Assignment) -> f64 {
    if is_benchmarked(assignment) { assignment.flops_estimate } else { ASSUMED_FLOPS.min(assignment.core_cap) }
}
