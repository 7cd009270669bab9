//! Distinguishes a host that has stalled on a batch's instances from one that is working through them.

use crate::AccountRecord;
use muster_config::Config;
use muster_protocol::{HostId, Time, UserId};
use std::time::Duration;

/// An instance is slow once it has been in progress for this many times its batch's usual turnaround.
const SLOW_FACTOR: u32 = 3;
/// While a batch's turnaround is unknown, an instance counts as slow after this many times `spare_after`.
const UNKNOWN_TURNAROUND_FACTOR: u32 = 10;
/// A host that has not contacted the server for this long may be gone.
const MAX_SILENCE: Duration = Duration::from_secs(3600);
/// A host's run-time estimate follows from the speed that it claims, so it excuses a delay of at most this long.
const MAX_EXCUSED_SECONDS: f64 = 86_400.0;

/// A host that has instances of a batch's unfinished jobs in progress.
#[derive(Clone, Debug)]
pub struct BatchHolder {
    pub host: HostId,
    pub user: UserId,
    pub instances: u64,
    pub first_sent: Time,
    /// The longest estimated run time among those instances.
    pub expected_seconds: f64,
    pub contacted_at: Time,
    /// When the host last returned a success, for any batch.
    pub last_success: Option<Time>,
    pub account: AccountRecord,
}

/// Returns how long an instance may be in progress before its job can get a spare instance. `turnaround` is the
/// batch's usual one, if that is known.
pub fn spare_delay(turnaround: Option<Duration>, config: &Config) -> Duration {
    let min_delay = config.resources.spare_after;
    turnaround.map_or(min_delay.saturating_mul(UNKNOWN_TURNAROUND_FACTOR), |turnaround| {
        turnaround.saturating_mul(SLOW_FACTOR).max(min_delay)
    })
}

impl BatchHolder {
    /// Whether the batch should stop counting on this host.
    pub fn is_stalled(&self, turnaround: Option<Duration>, config: &Config, now: Time) -> bool {
        let delay = spare_delay(turnaround, config);
        let limits_accounts = config.new_account_limit().is_some();
        if limits_accounts && !self.account.is_proven() {
            return now.since(self.first_sent) > delay;
        }
        let idle = now.since(self.last_success.unwrap_or_default().max(self.first_sent));
        if limits_accounts && !self.account.has_earned_its_instances() {
            return idle > delay;
        }
        let is_overdue = idle > delay && idle.as_secs_f64() > (2.0 * self.expected_seconds).min(MAX_EXCUSED_SECONDS);
        // The estimate alone is wrong too often to give up on a host that still contacts the server.
        is_overdue && (turnaround.is_some() || now.since(self.contacted_at) > MAX_SILENCE)
    }
}
