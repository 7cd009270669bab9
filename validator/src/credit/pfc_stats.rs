//! Normalises credit across an app's versions, some of which reach far less of their devices' peak speed than others.

use crate::{Average, Smoothing};
use muster_protocol::VersionId;
use std::collections::BTreeMap;

const MIN_VERSION_SAMPLES: u64 = 100;
/// From this many samples on, a version's mean is a better guide to run times than the submitter's estimate.
const MIN_ROUGH_SAMPLES: u64 = 10;
/// The share of its peak speed that a coprocessor is assumed to reach, if there is no CPU version to compare with.
const COPROCESSOR_EFFICIENCY: f64 = 0.1;

/// An app's peak FLOP count statistics.
#[derive(Clone, Debug, PartialEq)]
pub struct PfcStats {
    /// The peak FLOPs that the most efficient kind of version spends for each FLOP of a job's estimate.
    pub min_avg_pfc: f64,
    /// Each version's peak FLOPs for each FLOP of a job's estimate, averaged over all hosts.
    pub pfcs: BTreeMap<VersionId, Average>,
    /// The factor by which each version's claims are multiplied.
    pub scales: BTreeMap<VersionId, f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    Cpu,
    Coprocessor,
}

impl Default for PfcStats {
    fn default() -> PfcStats {
        PfcStats { min_avg_pfc: 1.0, pfcs: BTreeMap::new(), scales: BTreeMap::new() }
    }
}

impl PfcStats {
    pub fn pfc(&self, version: VersionId) -> Average {
        self.pfcs.get(&version).copied().unwrap_or_default()
    }

    pub(super) fn add_sample(&mut self, version: VersionId, pfc: f64) {
        self.pfcs.entry(version).or_default().add(pfc, Smoothing::VERSION);
    }

    /// Returns the version's mean, once it has enough samples to measure a host against.
    pub(super) fn measured_pfc(&self, version: VersionId) -> Option<f64> {
        self.pfc(version).mean_if_more_than(MIN_VERSION_SAMPLES - 1)
    }

    /// Returns the version's mean, once it has enough samples to tell which of two very different claims is likelier.
    pub(super) fn rough_pfc(&self, version: VersionId) -> Option<f64> {
        self.pfc(version).mean_if_more_than(MIN_ROUGH_SAMPLES - 1)
    }

    /// Returns the factor that turns a job's estimate into its usual claim. An app with a single CPU version is never
    /// scaled, so its `min_avg_pfc` would stay 1 however wrong the estimates are.
    pub(super) fn typical_pfc(&self) -> f64 {
        match self.pfcs.values().max_by_key(|pfc| pfc.count) {
            Some(most_sampled) if self.scales.is_empty() => {
                most_sampled.mean_if_more_than(MIN_VERSION_SAMPLES - 1).unwrap_or(self.min_avg_pfc)
            }
            _ => self.min_avg_pfc,
        }
    }

    /// Recomputes `min_avg_pfc` and the version scales. `active` lists the versions that are being sent to hosts.
    pub fn rescale(&mut self, active: &[(VersionId, Processor)]) {
        let count_and_mean = |kind| {
            let pfcs =
                active.iter().filter(|&&(_, processor)| processor == kind).map(|&(version, _)| self.pfc(version));
            let counted: Vec<_> = pfcs.filter(|pfc| pfc.mean_if_more_than(MIN_VERSION_SAMPLES).is_some()).collect();
            let samples: f64 = counted.iter().map(|pfc| pfc.count as f64).sum();
            (counted.len(), counted.iter().map(|pfc| pfc.count as f64 * pfc.mean).sum::<f64>() / samples)
        };
        self.min_avg_pfc = match (count_and_mean(Processor::Cpu), count_and_mean(Processor::Coprocessor)) {
            ((1.., cpu), (1.., coprocessor)) => cpu.min(coprocessor),
            ((2.., cpu), _) => cpu,
            (_, (1.., coprocessor)) => COPROCESSOR_EFFICIENCY * coprocessor,
            _ => return,
        };
        // Retired versions are scaled too, because their last instances are still being reported.
        let scale = |&version| Some((version, self.min_avg_pfc / self.measured_pfc(version)?));
        self.scales = self.pfcs.keys().filter_map(scale).collect();
    }
}
