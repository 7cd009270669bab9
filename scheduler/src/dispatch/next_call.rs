//! Chooses when a host calls next. A client that got no work backs off for up to a day, unless the project asks it to
//! call, and such a call asks for work again.

use crate::{Refusal, RefusalRank, RequestContext};
use rand::RngExt;
use std::time::Duration;

/// The shortest and the longest interval, for one's own machines and for volunteers, whose lines may be metered.
const TRUSTED_INTERVALS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
const PUBLIC_INTERVALS: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(900));
/// An idle host waits this fraction of the time for which no work has moved.
const QUIET_TIME_DIVISOR: u32 = 30;
/// Bounds the calls that the project asks for, from all hosts together. A small server answers about a thousand a second.
const MAX_CALLS_PER_SECOND: f64 = 20.0;
/// An interval is made longer at random by up to this factor, so that hosts which started together drift apart.
const MAX_SPREAD: f64 = 1.2;
/// The interval for a host whose jobs were locked by another server.
const RETRY_AFTER_CONTENTION: Duration = Duration::from_secs(10);

impl RequestContext<'_> {
    /// Call this once the reasons for refusing work are known.
    pub(super) fn choose_next_call(&mut self) -> Duration {
        let config = self.inputs.config();
        let is_contended = self.outcome.reasons.iter().any(|reason| reason.refusal == Refusal::Contended);
        if is_contended && self.outcome.reply.instances.is_empty() {
            return RETRY_AFTER_CONTENTION;
        }
        if let Some(fixed) = config.next_rpc_delay {
            return fixed;
        }
        let (shortest, longest) = if config.is_public() { PUBLIC_INTERVALS } else { TRUSTED_INTERVALS };
        let wanted = if self.awaits_work() { self.quiet_time() / QUIET_TIME_DIVISOR } else { longest };
        let hosts = self.inputs.round.catalog.activity.hosts;
        let affordable = Duration::from_secs_f64(hosts as f64 / MAX_CALLS_PER_SECOND);
        let interval = wanted.clamp(shortest, longest).max(affordable);
        Duration::from_secs(interval.mul_f64(self.rng.random_range(1.0..MAX_SPREAD)).as_secs())
    }

    /// Whether the host is left with an idle device, which it could use as soon as there are new tasks. A busy host
    /// calls by itself when it has a result.
    fn awaits_work(&self) -> bool {
        let round = self.inputs.round;
        let budget = &self.state.budget;
        let is_usable = |resource| round.catalog.has_version_for(resource, round.classes());
        let may_pass = |refusal: &Refusal| {
            matches!(refusal, Refusal::NothingQueued | Refusal::BatchHeld | Refusal::Paused)
                || refusal.rank() == RefusalRank::Conflict
        };
        // A project that has no version yet is being set up.
        let is_new = round.catalog.live_versions().next().is_none();
        budget.resources().any(|resource| budget.has_idle(resource) && (is_new || is_usable(resource)))
            && self.outcome.reasons.first().is_none_or(|reason| may_pass(&reason.refusal))
    }

    /// Returns the time since any host was sent a task or returned one, or since this host joined if that is shorter.
    fn quiet_time(&self) -> Duration {
        let reply = &self.outcome.reply;
        if !reply.instances.is_empty() || !reply.acks.is_empty() {
            return Duration::ZERO;
        }
        let round = self.inputs.round;
        round.now.since(round.catalog.activity.last_work.max(self.inputs.caller.host.created_at))
    }
}
