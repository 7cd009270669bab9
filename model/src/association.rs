//! Tracks the usage and limits of an association, which is one submitter within one bank.

use muster_config::FairShareConfig;
use muster_protocol::{BankId, Time};
use muster_validator::Charge;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Association {
    pub submitter: String,
    pub bank: BankId,
    pub shares: u64,
    pub limits: ShareLimits,
    pub used: AssociationUsage,
}

/// The limits of an association. They are stored as JSON, as [`AssociationUsage`] is, so the keys are part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShareLimits {
    pub queued_jobs: Option<u64>,
    pub running_jobs: Option<u64>,
    pub cores: Option<u64>,
    pub gpus: Option<u64>,
    /// The submitter's storage quota, set only while they exceed it. None of their jobs is sent meanwhile.
    #[serde(rename = "passed_storage")]
    pub exceeded_storage_quota: Option<u64>,
}

impl ShareLimits {
    /// The name under which an exceeded storage quota is reported.
    pub const STORAGE: &str = "max_storage";
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AssociationUsage {
    /// Core-hours and weighted GPU-hours, decayed up to the time `decayed_to`, in milliseconds.
    pub usage: f64,
    pub decayed_to: i64,
    pub core_hours: f64,
    pub gpu_hours: f64,
    pub running_jobs: i64,
    pub running_cores: f64,
    pub running_gpus: f64,
}

impl AssociationUsage {
    pub fn usage_at(&self, now: Time, sharing: &FairShareConfig) -> f64 {
        self.usage * decay_factor(Time(self.decayed_to), now, sharing)
    }

    /// Refunds an instance's earlier charge and applies its new one.
    pub fn replace(&mut self, before: Option<Charge>, after: Option<Charge>, sharing: &FairShareConfig) {
        for (charge, sign) in [(after, 1.0), (before, -1.0)] {
            let Some(charge) = charge else { continue };
            let now = Time(self.decayed_to).max(charge.at);
            let amount =
                (charge.core_hours + sharing.gpu_weight * charge.gpu_hours) * decay_factor(charge.at, now, sharing);
            self.usage = clamp_to_zero(self.usage_at(now, sharing) + sign * amount);
            self.decayed_to = now.0;
            self.core_hours = clamp_to_zero(self.core_hours + sign * charge.core_hours);
            self.gpu_hours = clamp_to_zero(self.gpu_hours + sign * charge.gpu_hours);
            if let Some((cores, gpus)) = charge.running {
                self.running_jobs += sign as i64;
                self.running_cores = clamp_to_zero(self.running_cores + sign * cores);
                self.running_gpus = clamp_to_zero(self.running_gpus + sign * gpus);
            }
        }
    }
}

fn decay_factor(from: Time, to: Time, sharing: &FairShareConfig) -> f64 {
    (-to.since(from).as_secs_f64() / sharing.half_life.as_secs_f64()).exp2()
}

/// Rounds a tiny or negative value to zero, so that a full refund leaves no floating-point residue.
fn clamp_to_zero(value: f64) -> f64 {
    if value < 1e-9 { 0.0 } else { value }
}

/// How many more instances of a given size a limit allows.
pub struct Headroom {
    pub instances: u64,
    limit: (&'static str, u64),
}

impl Association {
    /// Returns the name and value of the limit that one more instance of this size would exceed, if there is one.
    pub fn limit_reached(&self, cores: f64, gpus: f64) -> Option<(&'static str, u64)> {
        self.headroom_for(cores, gpus).filter(|room| room.instances == 0).map(|room| room.limit)
    }

    /// Returns the room under the tightest limit, or `None` if no limit applies.
    pub fn headroom_for(&self, cores: f64, gpus: f64) -> Option<Headroom> {
        let limits = &self.limits;
        let used = &self.used;
        let room = |name: &'static str, limit: Option<u64>, taken: f64, each: f64| {
            let limit = limit.filter(|_| each > 0.0)?;
            Some(Headroom { instances: ((limit as f64 + 1e-6 - taken) / each) as u64, limit: (name, limit) })
        };
        let all = [
            room(ShareLimits::STORAGE, limits.exceeded_storage_quota, f64::INFINITY, 1.0),
            room("max_running_jobs", limits.running_jobs, used.running_jobs as f64, 1.0),
            room("max_cores", limits.cores, used.running_cores, cores),
            room("max_gpus", limits.gpus, used.running_gpus, gpus),
        ];
        all.into_iter().flatten().min_by_key(|room| room.instances)
    }
}

/// A group of submitters and other banks, with its part of the project's capacity.
#[derive(Clone, Debug)]
pub struct Bank {
    pub name: String,
    /// The parent bank, or `None` for the root.
    pub parent: Option<BankId>,
    pub shares: u64,
    pub priority: f64,
}
