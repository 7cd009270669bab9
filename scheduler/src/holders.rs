//! Tells a host that sits on a batch's tasks from one that is working through them.

use crate::AccountRecord;
use muster_config::Config;
use muster_protocol::{HostId, Time, UserId};
use std::time::Duration;

/// An instance is slow once it has been away this many times as long as its batch's usually are.
const SLOW_FACTOR: u32 = 3;
/// While no result of a batch has come back, an instance is in doubt after this many times `spare_after`.
const DOUBT_FACTOR: u32 = 10;
/// A host that has not called for this long may be gone.
const MAX_SILENCE: Duration = Duration::from_secs(3600);
/// A host's own estimate, which follows from the speed that it claims, excuses it for no longer than this.
const MAX_EXCUSED_SECONDS: f64 = 86_400.0;

/// A host that has unfinished tasks of one batch in progress.
#[derive(Clone, Debug)]
pub struct Holder {
    pub host: HostId,
    pub user: UserId,
    pub instances: u64,
    pub first_sent: Time,
    /// The longest run time that it was told to expect for one of them.
    pub expected_seconds: f64,
    pub contacted_at: Time,
    /// When it last returned a success, of any batch.
    pub last_success: Option<Time>,
    pub account: AccountRecord,
}

/// How long an instance may be away before it can get a spare. `usual` is its batch's turnaround, if that is known.
pub fn spare_delay(usual: Option<Duration>, config: &Config) -> Duration {
    let least = config.resources.spare_after;
    usual.map_or(least.saturating_mul(DOUBT_FACTOR), |usual| usual.saturating_mul(SLOW_FACTOR).max(least))
}

impl Holder {
    /// Whether the batch should stop counting on this host.
    pub fn is_stalled(&self, usual: Option<Duration>, config: &Config, now: Time) -> bool {
        let delay = spare_delay(usual, config);
        let limits_accounts = config.new_account_tasks().is_some();
        if limits_accounts && !self.account.is_proven() {
            return now.since(self.first_sent) > delay;
        }
        let idle = now.since(self.last_success.unwrap_or_default().max(self.first_sent));
        if limits_accounts && !self.account.has_earned_its_tasks() {
            return idle > delay;
        }
        let is_overdue = idle > delay && idle.as_secs_f64() > (2.0 * self.expected_seconds).min(MAX_EXCUSED_SECONDS);
        // The estimate alone is too often wrong to doubt a host that still calls.
        is_overdue && (usual.is_some() || now.since(self.contacted_at) > MAX_SILENCE)
    }
}
