//! How fast the project's hosts are, which bounds what any one of them may claim.

use muster_protocol::AppId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const TYPICAL_FLOPS: f64 = 3.3e9;
const FEWEST_HOSTS: u64 = 10;
/// Among this many or fewer, the 95th percentile is the fastest host's own claim.
const FEW_ACTIVE_HOSTS: usize = 20;
const FASTEST_AMONG_FEW: f64 = 1e10;

/// Stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Speeds {
    /// Of one core, over the active hosts.
    pub median: f64,
    pub high: f64,
    /// For each app with size classes, the speeds that divide its hosts into equal parts.
    pub size_bounds: BTreeMap<AppId, Vec<f64>>,
}

impl Default for Speeds {
    fn default() -> Speeds {
        Speeds { median: TYPICAL_FLOPS, high: TYPICAL_FLOPS, size_bounds: BTreeMap::new() }
    }
}

impl Speeds {
    /// A host is active while its recent credit is above this.
    pub const ACTIVE_CREDIT: f64 = 10.0;

    /// `active` are the claims of the active hosts, of `hosts` in all.
    pub fn measure(hosts: u64, mut active: Vec<f64>) -> Speeds {
        active.retain(|&flops| flops > 0.0);
        if hosts < FEWEST_HOSTS || active.is_empty() {
            return Speeds::default();
        }
        active.sort_by(f64::total_cmp);
        let ceiling = if active.len() <= FEW_ACTIVE_HOSTS { FASTEST_AMONG_FEW } else { f64::INFINITY };
        let [median, high] = [50, 95].map(|percent| active[active.len() * percent / 100].min(ceiling));
        Speeds { median, high, ..Speeds::default() }
    }

    /// `effective` are the measured speeds of the app's hosts, each times the share of the time that it computes.
    pub fn divide(&mut self, app: AppId, classes: u32, mut effective: Vec<f64>) {
        effective.sort_by(f64::total_cmp);
        let bound = |class: usize| effective.get(effective.len() * class / classes as usize).copied();
        self.size_bounds.insert(app, (1..classes as usize).filter_map(bound).collect());
    }

    /// The speed of one core that plan classes and credit go by.
    pub fn capped(&self, claimed: f64) -> f64 {
        if claimed > 0.0 { claimed.min(1.1 * self.high) } else { self.median }
    }

    /// Absent until some of the app's hosts have been measured.
    pub(crate) fn size_class(&self, app: AppId, effective: f64) -> Option<u32> {
        let bounds = self.size_bounds.get(&app).filter(|bounds| !bounds.is_empty())?;
        Some(bounds.iter().take_while(|&&bound| effective >= bound).count() as u32)
    }
}
