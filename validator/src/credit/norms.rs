//! Makes an app's versions earn alike, although some use far less of their devices' peak speed than others.

use crate::{Average, Smoothing};
use muster_protocol::VersionId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const SAMPLES: u64 = 100;
/// From this many samples on, a version's mean is a better guide to run times than the submitter's estimate.
const MIN_ROUGH_SAMPLES: u64 = 10;
/// What a coprocessor is taken to reach of its peak, where no CPU version shows it.
const COPROCESSOR_EFFICIENCY: f64 = 0.1;

/// Stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Norms {
    /// The peak FLOPs that the most efficient kind of version spends for each FLOP of a job's estimate.
    pub least_pfc: f64,
    /// The same for each version, over all hosts.
    pub pfcs: BTreeMap<VersionId, Average>,
    /// What a version's claims are multiplied by.
    pub scales: BTreeMap<VersionId, f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    Cpu,
    Coprocessor,
}

impl Default for Norms {
    fn default() -> Norms {
        Norms { least_pfc: 1.0, pfcs: BTreeMap::new(), scales: BTreeMap::new() }
    }
}

impl Norms {
    pub fn pfc(&self, version: VersionId) -> Average {
        self.pfcs.get(&version).copied().unwrap_or_default()
    }

    pub(super) fn add_sample(&mut self, version: VersionId, pfc: f64) {
        self.pfcs.entry(version).or_default().add(pfc, Smoothing::VERSION);
    }

    /// Its mean, once there are samples enough to measure a host against it.
    pub(super) fn measured_pfc(&self, version: VersionId) -> Option<f64> {
        self.pfc(version).beyond(SAMPLES - 1)
    }

    /// Its mean, once that is good enough to tell which of two very different claims is the likelier.
    pub(super) fn rough_pfc(&self, version: VersionId) -> Option<f64> {
        self.pfc(version).beyond(MIN_ROUGH_SAMPLES - 1)
    }

    /// What a job's estimate is multiplied by to give its usual claim. A lone CPU version is never scaled, so there
    /// `least_pfc` would stay 1 however wrong the estimates are.
    pub(super) fn usual_pfc(&self) -> f64 {
        let best_known = self.pfcs.values().max_by_key(|pfc| pfc.count).and_then(|pfc| pfc.beyond(SAMPLES - 1));
        best_known.filter(|_| self.scales.is_empty()).unwrap_or(self.least_pfc)
    }

    /// `served` are the versions that hosts are being sent.
    pub fn rescale(&mut self, served: &[(VersionId, Processor)]) {
        let group = |kind| {
            let pfcs = served.iter().filter(|it| it.1 == kind).map(|it| self.pfc(it.0));
            let counted: Vec<_> = pfcs.filter(|pfc| pfc.beyond(SAMPLES).is_some()).collect();
            let samples: f64 = counted.iter().map(|pfc| pfc.count as f64).sum();
            (counted.len(), counted.iter().map(|pfc| pfc.count as f64 * pfc.mean).sum::<f64>() / samples)
        };
        self.least_pfc = match (group(Processor::Cpu), group(Processor::Coprocessor)) {
            ((1.., cpu), (1.., coprocessor)) => cpu.min(coprocessor),
            ((2.., cpu), _) => cpu,
            (_, (1.., coprocessor)) => COPROCESSOR_EFFICIENCY * coprocessor,
            _ => return,
        };
        // Retired versions too, whose last instances are still coming in.
        let scale = |&version| Some((version, self.least_pfc / self.measured_pfc(version)?));
        self.scales = self.pfcs.keys().filter_map(scale).collect();
    }
}
