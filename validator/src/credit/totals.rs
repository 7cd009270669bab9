//! The credit of one user, host, team or version.

use super::SECONDS_PER_DAY;
use muster_protocol::Time;
use std::f64::consts::LN_2;

const HALF_LIFE_SECONDS: f64 = 7.0 * SECONDS_PER_DAY;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CreditTotals {
    pub total: f64,
    /// Credit a day, averaged with a half-life of a week, as of `updated_at`.
    pub recent: f64,
    pub updated_at: Time,
}

impl CreditTotals {
    pub fn add(&mut self, amount: f64, now: Time) {
        let seconds = now.since(self.updated_at).as_secs_f64();
        let kept = (-seconds / HALF_LIFE_SECONDS).exp2();
        // The weight of this grant in the average, per second. For a very short interval, use the formula's limit.
        let rate = if 1.0 - kept > 1e-6 { (1.0 - kept) / seconds } else { LN_2 / HALF_LIFE_SECONDS };
        self.recent = self.recent * kept + amount * rate * SECONDS_PER_DAY;
        self.total += amount;
        self.updated_at = now;
    }

    /// Adds credit. The first grant has no earlier average to continue, so it is averaged over `turnaround_seconds`.
    pub fn add_for_work(&mut self, amount: f64, turnaround_seconds: f64, now: Time) {
        let is_first = self.updated_at == Time(0) && amount > 0.0;
        self.add(amount, now);
        if is_first {
            self.recent = amount * SECONDS_PER_DAY / turnaround_seconds.max(1.0);
        }
    }

    /// Returns a key that orders totals by recent credit, whenever each was updated. Returns `None` without any credit.
    pub fn rank_key(self) -> Option<f64> {
        let half_lives = self.updated_at.since(Time(0)).as_secs_f64() / HALF_LIFE_SECONDS;
        (self.total > 0.0).then(|| self.recent.max(f64::MIN_POSITIVE).log2() + half_lives)
    }

    pub fn recent_at(mut self, now: Time) -> f64 {
        self.add(0.0, now);
        self.recent
    }
}
