//! Rate limits for each IP address and each account. Every server keeps its own counts.

use super::origin::RequestOrigin;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use muster_project::accounts::AccountError;
use muster_protocol::UserId;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

pub(crate) struct RateLimits {
    attempts_by_network: DefaultKeyedRateLimiter<IpAddr>,
    sign_ups_by_network: DefaultKeyedRateLimiter<IpAddr>,
    /// Password attempts by email and network. This is tighter than `attempts_by_email`, so that a single address cannot lock
    /// an account's owner out. The key without an address counts the logged-in owner's attempts.
    attempts_by_email_and_network: DefaultKeyedRateLimiter<(String, Option<IpAddr>)>,
    attempts_by_email: DefaultKeyedRateLimiter<String>,
    mails_by_user: DefaultKeyedRateLimiter<UserId>,
    new_teams_by_user: DefaultKeyedRateLimiter<UserId>,
}

/// Allows `burst_size` requests at once, and then one more every `refill_seconds`.
fn quota(burst_size: u32, refill_seconds: u64) -> Quota {
    let quota = Quota::with_period(Duration::from_secs(refill_seconds)).zip(NonZeroU32::new(burst_size));
    quota.map(|(quota, burst)| quota.allow_burst(burst)).expect("no limit is zero")
}

impl RateLimits {
    pub(crate) fn new() -> RateLimits {
        RateLimits {
            attempts_by_network: RateLimiter::keyed(quota(30, 20)),
            sign_ups_by_network: RateLimiter::keyed(quota(10, 360)),
            attempts_by_email_and_network: RateLimiter::keyed(quota(20, 60)),
            attempts_by_email: RateLimiter::keyed(quota(60, 15)),
            mails_by_user: RateLimiter::keyed(quota(3, 1200)),
            new_teams_by_user: RateLimiter::keyed(quota(3, 3600)),
        }
    }

    /// Limits any request that reveals whether an account exists.
    pub(crate) fn check_account_lookup(&self, origin: RequestOrigin) -> Result<(), AccountError> {
        allow(origin.is_exempt || self.attempts_by_network.check_key(&origin.network()).is_ok())
    }

    pub(crate) fn check_password_attempt(&self, origin: RequestOrigin, email: &str) -> Result<(), AccountError> {
        self.check_account_lookup(origin)?;
        let email = muster_project::accounts::normalize_email(email)?;
        allow(self.attempts_by_email_and_network.check_key(&(email.clone(), Some(origin.network()))).is_ok())?;
        allow(self.attempts_by_email.check_key(&email).is_ok())
    }

    /// Limits the password attempts of a user who is already logged in.
    pub(crate) fn check_password_confirmation(&self, email: &str) -> Result<(), AccountError> {
        allow(self.attempts_by_email_and_network.check_key(&(email.into(), None)).is_ok())
    }

    pub(crate) fn check_sign_up(&self, origin: RequestOrigin) -> Result<(), AccountError> {
        allow(origin.is_exempt || self.sign_ups_by_network.check_key(&origin.network()).is_ok())
    }

    pub(crate) fn check_team_creation(&self, user: UserId) -> Result<(), AccountError> {
        allow(self.new_teams_by_user.check_key(&user).is_ok())
    }

    pub(crate) fn may_mail(&self, user: UserId) -> bool {
        self.mails_by_user.check_key(&user).is_ok()
    }

    /// Frees the entries of addresses and accounts that are no longer being limited.
    pub(crate) fn remove_idle_entries(&self) {
        self.attempts_by_network.retain_recent();
        self.sign_ups_by_network.retain_recent();
        self.mails_by_user.retain_recent();
        self.new_teams_by_user.retain_recent();
        self.attempts_by_email_and_network.retain_recent();
        self.attempts_by_email.retain_recent();
    }
}

fn allow(is_within: bool) -> Result<(), AccountError> {
    if is_within { Ok(()) } else { Err(AccountError::TooManyAttempts) }
}
