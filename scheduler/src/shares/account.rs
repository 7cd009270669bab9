//! Limits how many instances an account may hold, and be sent in a day, in a public project.
//!
//! Both limits belong to the account, because a volunteer can claim any hardware and get any number of host ids.

use muster_protocol::{Time, UserId};
use muster_validator::{Instance, InstanceState, Job};

const DAY_SECONDS: i64 = 86_400;
/// Successes that await validation raise an account's limit by up to this many times the starting limit.
const MAX_PENDING_FACTOR: i64 = 3;
/// The daily quota of an account without valid instances is that of a host with at most this many devices.
const NEW_ACCOUNT_DEVICES: i64 = 4;

/// Counts of an account's instances, or changes to those counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccountRecord {
    pub in_progress: i64,
    /// Successes that wait for a verdict.
    pub pending: i64,
    pub valid: i64,
    pub invalid: i64,
    pub timed_out: i64,
    /// A count of invalid instances that is halved whenever an instance is found valid.
    pub strikes: i64,
    pub sent_today: i64,
}

/// Returns the number of the current day for the account or host with this id. Each id's day starts at a different
/// hour, so that those that have used up their quota do not all come back at midnight.
pub(crate) fn staggered_day(id: i64, now: Time) -> i64 {
    let offset = id.wrapping_mul(7919).rem_euclid(DAY_SECONDS);
    (now.unix_seconds() + offset).div_euclid(DAY_SECONDS)
}

impl AccountRecord {
    /// Returns the number of the account's current day.
    pub fn day(user: UserId, now: Time) -> i64 {
        staggered_day(user.0, now)
    }

    /// Updates the counts for a change to one of the account's instances. A group is held, sent and timed out as one.
    pub fn count_change(&mut self, job: &Job, before: &Instance, after: &Instance) {
        use InstanceState::{InProgress, Invalid, NoReply, Rejected, Valid};
        let change = |test: fn(InstanceState) -> bool| i64::from(test(after.state)) - i64::from(test(before.state));
        let invalid = change(|state| matches!(state, Invalid | Rejected)).max(0);
        self.pending += change(InstanceState::awaits_verdict);
        self.valid += change(|state| state == Valid).max(0);
        self.invalid += invalid;
        self.strikes += invalid;
        if after.is_follower() {
            return;
        }
        self.in_progress += change(|state| state == InProgress);
        self.sent_today += i64::from(before.assignment.is_none());
        // Dropping an instance of a failed job is not a fault, and a late report makes up for a missed deadline.
        if !job.progress.failures.any() && (after.state == NoReply || after.returned.is_some()) {
            self.timed_out += change(|state| state == NoReply);
        }
    }

    /// Whether the account has more valid instances than invalid and timed-out ones together.
    pub fn is_proven(&self) -> bool {
        self.net_valid() > 0
    }

    /// Whether the account's net valid count is at least half the number of instances that it holds. A few cheap valid
    /// instances do not excuse holding many.
    pub(crate) fn has_earned_its_instances(&self) -> bool {
        2 * self.net_valid() >= self.in_progress.max(1)
    }

    fn net_valid(&self) -> i64 {
        (self.valid - self.invalid - self.timed_out.max(0)).max(0)
    }

    /// Returns how many instances the account may hold, if a new account may hold `start`. Each valid instance adds
    /// one, so the limit doubles whenever the account completes all that it holds.
    pub(crate) fn max_in_progress(&self, start: u32) -> i64 {
        let start = i64::from(start);
        let pending = if self.strikes > 0 { 0 } else { self.pending.clamp(0, MAX_PENDING_FACTOR * start) };
        start + pending + self.net_valid()
    }

    /// Returns how many instances the account may be sent in a day, when it asks from a host with this many devices.
    pub(crate) fn daily_quota(&self, per_device: u32, devices: u32) -> i64 {
        let per_device = (i64::from(per_device) - self.strikes).max(1);
        let usable_devices = i64::from(devices).min(NEW_ACCOUNT_DEVICES + self.net_valid());
        per_device.saturating_mul(usable_devices).saturating_add(self.net_valid())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(pending: i64, valid: i64, invalid: i64, strikes: i64) -> AccountRecord {
        AccountRecord { pending, valid, invalid, strikes, ..AccountRecord::default() }
    }

    #[test]
    fn the_limit_grows_with_valid_results_and_for_a_while_with_pending_ones() {
        for (account, limit) in [
            (record(0, 0, 0, 0), 16),
            (record(16, 0, 0, 0), 32),
            (record(5000, 0, 0, 0), 64),
            (record(5000, 100, 0, 0), 164),
            (record(5000, 100, 40, 1), 76),
            (record(5000, 0, 600, 600), 16),
            (AccountRecord { timed_out: 990, ..record(0, 1000, 0, 0) }, 26),
        ] {
            assert_eq!(account.max_in_progress(16), limit, "{account:?}");
        }
    }

    #[test]
    fn the_quota_falls_with_strikes_and_does_not_follow_claimed_devices() {
        assert_eq!(record(0, 0, 0, 0).daily_quota(500, 4), 2000);
        assert_eq!(record(0, 0, 0, 0).daily_quota(500, 1000), 2000);
        assert_eq!(record(0, 60, 0, 0).daily_quota(500, 64), 32_060);
        assert_eq!(record(0, 300, 0, 0).daily_quota(500, 4), 2300);
        assert_eq!(record(0, 0, 600, 600).daily_quota(500, 4), 4);
    }
}
