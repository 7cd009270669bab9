//! Chooses when a host calls next. A client that got no work backs off for up to a day, unless the project asks it to
//! call, and such a call asks for work again.

use crate::{IdleHost, Refusal, RefusalRank, RequestContext};
use muster_protocol::Resource;
use rand::RngExt;
use std::time::Duration;

/// The intervals between the calls of one kind of project.
struct Intervals {
    /// A client looks at its timers every five seconds, so this is a little less than a multiple of five.
    shortest: Duration,
    /// An idle host waits this fraction of the time for which no work has moved.
    quiet_time_divisor: u32,
    /// The interval of a busy host, which is also the longest of an idle one until the project is dormant.
    usual: Duration,
    longest: Duration,
}

const TRUSTED: Intervals = Intervals {
    shortest: Duration::from_secs(4),
    quiet_time_divisor: 150,
    usual: Duration::from_secs(60),
    longest: Duration::from_secs(60),
};
/// Volunteers may run on batteries and metered lines.
const PUBLIC: Intervals = Intervals {
    shortest: Duration::from_secs(12),
    quiet_time_divisor: 30,
    usual: Duration::from_secs(900),
    longest: Duration::from_secs(2 * 3600),
};
/// A project is dormant once this fraction of its quiet time exceeds the usual interval, which then grows again.
const DORMANT_TIME_DIVISOR: u32 = 200;
/// An interval is made longer at random by up to this fraction, so that hosts which started together drift apart.
const MAX_SPREAD: f64 = 0.2;
/// The interval for a host whose jobs were locked by another round.
const RETRY_AFTER_CONTENTION: Duration = Duration::from_secs(10);
/// A client that got less than it asked for would ask again five seconds later. If no more work exists, that call only
/// costs both sides a request, and puts off the report of a short task by two seconds. This delay skips it.
const DELAY_AFTER_LAST_TASK: Duration = Duration::from_secs(6);
/// A call may come this late, because of the client's timers and the network.
const CALL_GRACE_PERIOD: Duration = Duration::from_secs(10);

impl RequestContext<'_> {
    /// Sets the time of the host's next call, and notes whether it awaits work. The reasons for refusing work must be known.
    pub(super) fn plan_next_call(&mut self) {
        let cores = self.devices_awaiting_work(|resource| resource.is_cpu());
        let coprocessors = self.devices_awaiting_work(|resource| !resource.is_cpu());
        let awaits_work = cores > 0 || coprocessors > 0;
        let interval = self.choose_interval(awaits_work);
        self.outcome.reply.next_rpc_delay = interval;
        if self.inputs.config().next_rpc_delay.is_none() && self.got_last_task() {
            self.outcome.reply.request_delay = self.outcome.reply.request_delay.max(DELAY_AFTER_LAST_TASK);
        }
        let id = self.inputs.caller.host.id;
        let expected_by = self.inputs.round.now + interval.max(self.outcome.reply.request_delay) + CALL_GRACE_PERIOD;
        let is_expected = awaits_work && !interval.is_zero();
        self.outcome.idle_host = is_expected.then_some(IdleHost { id, cores, coprocessors, expected_by });
    }

    fn choose_interval(&mut self, awaits_work: bool) -> Duration {
        let config = self.inputs.config();
        let is_contended = self.outcome.reasons.iter().any(|reason| reason.refusal == Refusal::Contended);
        if is_contended && self.outcome.reply.instances.is_empty() {
            return RETRY_AFTER_CONTENTION;
        }
        if let Some(fixed) = config.next_rpc_delay {
            return fixed;
        }
        let Intervals { shortest, quiet_time_divisor, usual, longest } =
            if config.is_public() { PUBLIC } else { TRUSTED };
        let quiet_time = self.quiet_time();
        let prompt = if awaits_work { (quiet_time / quiet_time_divisor).clamp(shortest, usual) } else { usual };
        let wanted = prompt.max(quiet_time / DORMANT_TIME_DIVISOR).min(longest);
        let catalog = self.inputs.round.catalog;
        let affordable = catalog.load.time_for_calls(catalog.activity.hosts);
        // A fleet that calls all at once, as after an outage, is spread over the whole time that its calls need.
        let chance = self.rng.random::<f64>();
        let interval = wanted.mul_f64(1.0 + MAX_SPREAD * chance).max(affordable.mul_f64(1.0 + chance));
        Duration::from_secs(interval.as_secs())
    }

    /// Whether the reply has work and the host wants more, but no more exists for it. A limit would lift with its reports.
    fn got_last_task(&self) -> bool {
        self.last_filled.as_ref().is_some_and(|stage| self.stage_wants_work(stage))
            && self.refusals.iter().all(|reason| reason.refusal.rank() < RefusalRank::AtLimit)
    }

    /// Counts the idle devices that the host could use as soon as there are new tasks. A busy host calls by itself when it
    /// has a result.
    fn devices_awaiting_work(&self, is_counted: fn(&Resource) -> bool) -> u32 {
        let may_pass = |refusal: &Refusal| {
            matches!(refusal, Refusal::NothingQueued | Refusal::BatchHeld | Refusal::Paused)
                || refusal.rank() == RefusalRank::Conflict
        };
        if !self.outcome.reasons.first().is_none_or(|reason| may_pass(&reason.refusal)) {
            return 0;
        }
        let round = self.inputs.round;
        let budget = &self.state.budget;
        // A project that has no version yet is being set up.
        let is_new = round.catalog.newest_versions().next().is_none();
        let awaits_work = |resource: &&Resource| {
            is_counted(resource)
                && budget.has_idle(resource)
                && (is_new || round.catalog.has_version_for(resource, round.classes()))
        };
        budget
            .resources()
            .filter(awaits_work)
            .map(|resource| budget.idle_devices(resource))
            .fold(0, u32::saturating_add)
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
