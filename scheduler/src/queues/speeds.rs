//! Summarises the speeds of the project's hosts, which cap the speed that any one host may claim.

use muster_protocol::{AppId, Resource};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const DEFAULT_FLOPS: f64 = 3.3e9;
const MIN_HOSTS: u64 = 10;
/// With this many active hosts or fewer, the 95th percentile is just the fastest host's own claim.
const FEW_ACTIVE_HOSTS: usize = 20;
const MAX_FLOPS_WITH_FEW_HOSTS: f64 = 1e10;
const CAP_MARGIN: f64 = 1.1;

/// Statistics of host speeds. They are stored as JSON, so the keys are part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSpeeds {
    /// The median speed of one core among the active hosts. `high` is the 95th percentile.
    pub median: f64,
    pub high: f64,
    /// The 95th percentile of one device's peak, for each resource that enough active hosts have.
    pub coprocessors: BTreeMap<Resource, f64>,
    /// For each app with size classes, the speeds that divide its hosts into equal parts.
    pub size_bounds: BTreeMap<AppId, Vec<f64>>,
}

impl Default for HostSpeeds {
    fn default() -> HostSpeeds {
        HostSpeeds {
            median: DEFAULT_FLOPS,
            high: DEFAULT_FLOPS,
            coprocessors: BTreeMap::new(),
            size_bounds: BTreeMap::new(),
        }
    }
}

impl HostSpeeds {
    /// A host is active while its recent credit is above this.
    pub const ACTIVE_CREDIT: f64 = 10.0;

    /// Computes the core speed statistics. `active` has the active hosts' claimed speeds, and `hosts` counts all hosts.
    pub fn measure(hosts: u64, mut active: Vec<f64>) -> HostSpeeds {
        active.retain(|&flops| flops > 0.0);
        if hosts < MIN_HOSTS || active.is_empty() {
            return HostSpeeds::default();
        }
        active.sort_by(f64::total_cmp);
        let ceiling = if active.len() <= FEW_ACTIVE_HOSTS { MAX_FLOPS_WITH_FEW_HOSTS } else { f64::INFINITY };
        let [median, high] = [50, 95].map(|percent| active[active.len() * percent / 100].min(ceiling));
        HostSpeeds { median, high, ..HostSpeeds::default() }
    }

    /// Records a resource's 95th percentile. `peaks` has the claimed peak speed of each active host with that resource.
    pub fn measure_coprocessor(&mut self, resource: Resource, mut peaks: Vec<f64>) {
        if peaks.len() > FEW_ACTIVE_HOSTS {
            peaks.sort_by(f64::total_cmp);
            self.coprocessors.insert(resource, peaks[peaks.len() * 95 / 100]);
        }
    }

    /// Computes an app's size class bounds. `effective` has the measured speed of each of the app's hosts, multiplied
    /// by the fraction of the time that the host computes.
    pub fn measure_size_classes(&mut self, app: AppId, classes: u32, mut effective: Vec<f64>) {
        effective.sort_by(f64::total_cmp);
        let bound = |class: usize| effective.get(effective.len() * class / classes as usize).copied();
        self.size_bounds.insert(app, (1..classes as usize).filter_map(bound).collect());
    }

    /// Returns the speed of one core, as used for plan classes and credit.
    pub(crate) fn capped(&self, claimed: f64) -> f64 {
        if claimed > 0.0 { claimed.min(self.core_cap()) } else { self.median }
    }

    pub fn core_cap(&self) -> f64 {
        CAP_MARGIN * self.high
    }

    /// Returns the speed of one core, as used for trickle credit.
    pub fn capped_for_trickles(&self, claimed: f64) -> f64 {
        self.capped(claimed).min(self.high)
    }

    /// Returns the fraction of a device's claimed peak speed that earns credit, from 0 to 1.
    pub(crate) fn credited_fraction(&self, resource: &Resource, claimed: f64) -> f64 {
        self.coprocessors.get(resource).map_or(1.0, |high| (CAP_MARGIN * high / claimed).min(1.0))
    }

    /// Returns the size class for a host's effective speed, or `None` until some of the app's hosts have been measured.
    pub(crate) fn size_class(&self, app: AppId, effective: f64) -> Option<u32> {
        let bounds = self.size_bounds.get(&app).filter(|bounds| !bounds.is_empty())?;
        Some(bounds.iter().take_while(|&&bound| effective >= bound).count() as u32)
    }
}
