//! How much a valid instance earns, and the totals that it adds to.

use crate::{Cost, Instance, Sample};
use muster_protocol::{HostId, InstanceKey, Time, UserId};
use std::f64::consts::LN_2;

const DAY: f64 = 86_400.0;
/// A day at one GFLOPS earns 200.
const CREDIT_PER_FLOP: f64 = 200.0 / (DAY * 1e9);
/// No claim counts for more than this many times the job's estimate.
const HIGHEST_CLAIM: f64 = 10.0;
/// The client times tasks in one-second ticks, and reports 0 for one that ends within its first.
const SHORTEST_RUN_SECONDS: f64 = 1.0;
/// What a client says of its speed until it has run its benchmark.
const UNMEASURED_FLOPS: f64 = 1e9;
const HALF_LIFE: f64 = 7.0 * DAY;

/// One entry of the ledger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grant {
    pub instance: InstanceKey,
    pub host: HostId,
    pub user: UserId,
    pub amount: f64,
}

/// What each of a job's first valid instances earns: the mean of their claims, in which a claim weighs
/// less the further it lies from the job's estimate.
pub(crate) fn for_quorum<'a>(cost: &Cost, valid: impl Iterator<Item = &'a Instance>) -> f64 {
    let estimate = cost.fpops_estimate;
    let claims = valid.filter_map(|instance| {
        let seconds = instance.returned?.elapsed_seconds.max(SHORTEST_RUN_SECONDS);
        Some((seconds * instance.assignment.as_ref()?.flops_estimate).min(HIGHEST_CLAIM * estimate))
    });
    let (sum, weights) = claims.fold((0.0, 0.0), |(sum, weights), claim| {
        let weight = 1.0 / (0.1 * estimate + (estimate - claim).abs());
        (sum + weight * claim, weights + weight)
    });
    CREDIT_PER_FLOP * if weights > 0.0 { sum / weights } else { estimate }
}

/// What a valid instance shows of its host's speed.
pub(crate) fn sample(cost: &Cost, instance: &Instance) -> Option<Sample> {
    let sent = instance.assignment.as_ref().filter(|sent| sent.flops_estimate != UNMEASURED_FLOPS)?;
    let returned = instance.returned?;
    let run_time = returned.elapsed_seconds.max(SHORTEST_RUN_SECONDS) / cost.fpops_estimate;
    let pfc = Some(run_time * sent.flops_estimate).filter(|ratio| (1e-4..=1e4).contains(ratio));
    Some(Sample { pfc, run_time, turnaround: returned.at.since(sent.sent_at).as_secs_f64() })
}

/// The credit of one user or host.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub total: f64,
    /// Credit a day, averaged with a half-life of a week, as of `updated_at`.
    pub recent: f64,
    pub updated_at: Time,
}

impl Totals {
    pub fn add(&mut self, amount: f64, now: Time) {
        let seconds = now.since(self.updated_at).as_secs_f64();
        let kept = (-seconds / HALF_LIFE).exp2();
        // The share of the average that this grant makes up, per second; its limit as the gap closes.
        let rate = if 1.0 - kept > 1e-6 { (1.0 - kept) / seconds } else { LN_2 / HALF_LIFE };
        self.recent = self.recent * kept + amount * rate * DAY;
        self.total += amount;
        self.updated_at = now;
    }

    pub fn recent_at(mut self, now: Time) -> f64 {
        self.add(0.0, now);
        self.recent
    }
}
