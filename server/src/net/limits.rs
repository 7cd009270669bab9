//! Rate limits for each IP address and each account. Every server keeps its own counts.

use super::origin::Origin;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use muster_project::accounts::AccountError;
use muster_protocol::UserId;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

pub(crate) struct Limits {
    attempts_from: DefaultKeyedRateLimiter<IpAddr>,
    sign_ups_from: DefaultKeyedRateLimiter<IpAddr>,
    /// Password attempts by email and network. This is tighter than `attempts_on`, so that a single address cannot lock
    /// an account's owner out. The key without an address counts the logged-in owner's attempts.
    attempts_on_from: DefaultKeyedRateLimiter<(String, Option<IpAddr>)>,
    attempts_on: DefaultKeyedRateLimiter<String>,
    mails_to: DefaultKeyedRateLimiter<UserId>,
    teams_of: DefaultKeyedRateLimiter<UserId>,
}

fn quota(burst_size: u32, refill_seconds: u64) -> Quota {
    let quota = Quota::with_period(Duration::from_secs(refill_seconds)).zip(NonZeroU32::new(burst_size));
    quota.map(|(quota, burst)| quota.allow_burst(burst)).expect("no limit is zero")
}

impl Limits {
    pub(crate) fn new() -> Limits {
        Limits {
            attempts_from: RateLimiter::keyed(quota(30, 20)),
            sign_ups_from: RateLimiter::keyed(quota(10, 360)),
            attempts_on_from: RateLimiter::keyed(quota(20, 60)),
            attempts_on: RateLimiter::keyed(quota(60, 15)),
            mails_to: RateLimiter::keyed(quota(3, 1200)),
            teams_of: RateLimiter::keyed(quota(3, 3600)),
        }
    }

    /// Limits any request that reveals whether an account exists.
    pub(crate) fn enquire(&self, origin: Origin) -> Result<(), AccountError> {
        allow(origin.is_spared || self.attempts_from.check_key(&origin.network()).is_ok())
    }

    pub(crate) fn try_password(&self, origin: Origin, email: &str) -> Result<(), AccountError> {
        self.enquire(origin)?;
        let email = muster_project::accounts::normal_email(email)?;
        allow(self.attempts_on_from.check_key(&(email.clone(), Some(origin.network()))).is_ok())?;
        allow(self.attempts_on.check_key(&email).is_ok())
    }

    /// Limits the password attempts of a user who is already logged in.
    pub(crate) fn confirm_password(&self, email: &str) -> Result<(), AccountError> {
        allow(self.attempts_on_from.check_key(&(email.into(), None)).is_ok())
    }

    pub(crate) fn sign_up(&self, origin: Origin) -> Result<(), AccountError> {
        allow(origin.is_spared || self.sign_ups_from.check_key(&origin.network()).is_ok())
    }

    pub(crate) fn found_team(&self, user: UserId) -> Result<(), AccountError> {
        allow(self.teams_of.check_key(&user).is_ok())
    }

    pub(crate) fn may_mail(&self, user: UserId) -> bool {
        self.mails_to.check_key(&user).is_ok()
    }

    /// Frees the entries of addresses and accounts that are no longer being limited.
    pub(crate) fn forget_idle(&self) {
        [&self.attempts_from, &self.sign_ups_from].into_iter().for_each(|limiter| limiter.retain_recent());
        [&self.mails_to, &self.teams_of].into_iter().for_each(|limiter| limiter.retain_recent());
        self.attempts_on_from.retain_recent();
        self.attempts_on.retain_recent();
    }
}

fn allow(is_within: bool) -> Result<(), AccountError> {
    if is_within { Ok(()) } else { Err(AccountError::TooManyAttempts) }
}
