//! Applies the verdict to a job's successful instances.

use crate::InstanceState::{Inconclusive, Invalid, Rejected, Unchecked, Unverified, Valid};
use crate::credit::{CreditGrant, CreditSettings, CreditStatistics};
use crate::{EventKind, Failures, Findings, InstanceState, Job, VersionKinds};
use muster_config::Config;
use muster_protocol::Time;

/// The context that a verdict needs, apart from the job and its outputs.
#[derive(Clone, Copy)]
pub struct VerdictContext<'a> {
    pub config: &'a Config,
    pub app_quorum: u32,
    /// `None` if the admin has chosen how the app's answers are compared.
    pub kinds: Option<&'a VersionKinds>,
    pub credit_settings: &'a CreditSettings,
    pub now: Time,
}

impl Job {
    /// Gives a verdict to every successful instance that can have one, records it in `statistics`, and returns the
    /// grants. The job stays due if a verdict was postponed, or an instance was reported after the findings were made.
    pub fn validate(
        &mut self,
        findings: &Findings,
        context: VerdictContext<'_>,
        statistics: &mut CreditStatistics,
    ) -> Vec<CreditGrant> {
        let (Some(_), Ok(mut verdict)) = (self.progress.validate_at, findings.verdict(self, context.app_quorum)) else {
            if let Some(due) = &mut self.progress.validate_at {
                *due = context.now;
            }
            return Vec::new();
        };
        let kinds = context.kinds.filter(|kinds| kinds.allow_differences(self));
        if let Some(kinds) = kinds {
            self.excuse_unrefuted(&mut verdict, findings, kinds);
            self.record_divergences(&verdict, findings, kinds, &mut statistics.divergences, context.now);
        }
        let canonical_credit =
            self.progress.canonical.and_then(|number| self.instance(number)).map(|instance| instance.credit);
        let grants = self.compute_grants(&verdict.valid, canonical_credit, context.credit_settings, statistics);
        self.progress.canonical = verdict.canonical;
        self.progress.validate_at = None;
        for (numbers, state, event) in [
            (&verdict.rejected, Rejected, EventKind::Invalid),
            (&verdict.invalid, Invalid, EventKind::Invalid),
            (&verdict.unverified, Unverified, EventKind::Unverified),
        ] {
            self.set_states(numbers, state);
            for &number in numbers {
                self.record_event(number, event);
            }
        }
        self.set_states(&verdict.inconclusive, Inconclusive);
        // Postponed instances become unchecked, because only an unchecked instance makes its job due again.
        self.set_states(&verdict.postponed, Unchecked);
        for grant in &grants {
            self.mark_valid(grant.instance.number, grant.amount);
        }
        self.effects.unpaired = kinds.map_or_else(Vec::new, |kinds| kinds.unpaired_in(self));
        if verdict.canonical.is_none() && verdict.postponed.is_empty() {
            self.handle_no_majority(verdict.inconclusive.len() as u32);
        } else if verdict.canonical.is_none() && findings.needs_extra_instance() {
            self.add_extra_instance(context.config);
        }
        self.transition(context.config, context.now);
        for event in self.effects.events.drain(..) {
            statistics.apply(&event, context.config.dispatch.daily_quota);
        }
        grants
    }

    fn set_states(&mut self, numbers: &[u32], state: InstanceState) {
        for instance in self.instances.iter_mut().filter(|instance| numbers.contains(&instance.number)) {
            instance.state = state;
        }
    }

    fn mark_valid(&mut self, number: u32, amount: f64) {
        if let Some(instance) = self.instance_mut(number) {
            instance.state = Valid;
            instance.credit = amount;
        }
        let sample = self.sample(number);
        let outlying_pfc = self.outlying_pfc(number);
        self.record_event(number, EventKind::Valid { sample, outlying_pfc, compared: !self.is_unreplicated() });
    }

    fn handle_no_majority(&mut self, inconclusive: u32) {
        if inconclusive > self.limits.max_successes {
            self.progress.failures.add(Failures::NO_AGREEMENT);
        } else if inconclusive >= self.progress.replicas {
            self.progress.replicas = inconclusive + 1;
        }
    }
}
