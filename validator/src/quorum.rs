//! Applies the verdict to a job's successful instances.

use crate::InstanceState::{Inconclusive, Invalid, Rejected, Unchecked, Valid};
use crate::credit::{Grant, Statistics, Terms};
use crate::{EventKind, Failures, Findings, InstanceState, Job};
use muster_config::Config;
use muster_protocol::Time;

/// The context that a verdict needs, apart from the job and its outputs.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub config: &'a Config,
    pub app_quorum: u32,
    pub terms: &'a Terms,
    pub now: Time,
}

impl Job {
    /// Gives a verdict to every successful instance that can have one, records it in `statistics`, and returns the
    /// grants. The job stays due if a verdict was postponed, or an instance was reported after the findings were made.
    pub fn validate(&mut self, findings: &Findings, context: Bench<'_>, statistics: &mut Statistics) -> Vec<Grant> {
        let (Some(_), Ok(verdict)) = (self.progress.validate_at, findings.weigh(self, context.app_quorum)) else {
            self.progress.validate_at = self.progress.validate_at.and(Some(context.now));
            return Vec::new();
        };
        let canonical_credit =
            self.progress.canonical.and_then(|number| self.instance(number)).map(|instance| instance.credit);
        let grants = self.reckon(&verdict.valid, canonical_credit, context.terms, statistics);
        self.progress.canonical = verdict.canonical;
        self.progress.validate_at = None;
        for (numbers, state) in [(&verdict.rejected, Rejected), (&verdict.invalid, Invalid)] {
            self.judge(numbers, state);
            numbers.iter().for_each(|&number| self.record(number, EventKind::Invalid));
        }
        self.judge(&verdict.inconclusive, Inconclusive);
        // Postponed instances become unchecked, because only an unchecked instance makes its job due again.
        self.judge(&verdict.postponed, Unchecked);
        grants.iter().for_each(|grant| self.approve(grant.instance.number, grant.amount));
        if verdict.canonical.is_none() && verdict.postponed.is_empty() {
            self.seek_another_opinion(verdict.inconclusive.len() as u32);
        } else if verdict.canonical.is_none() && findings.calls_for_stand_in() {
            self.add_stand_in(context.config);
        }
        self.transition(context.config, context.now);
        self.effects.events.drain(..).for_each(|event| statistics.note(&event, context.config.dispatch.daily_quota));
        grants
    }

    fn judge(&mut self, numbers: &[u32], state: InstanceState) {
        self.instances
            .iter_mut()
            .filter(|instance| numbers.contains(&instance.number))
            .for_each(|instance| instance.state = state);
    }

    fn approve(&mut self, number: u32, amount: f64) {
        if let Some(instance) = self.instance_mut(number) {
            instance.state = Valid;
            instance.credit = amount;
        }
        let sample = self.sample(number);
        let outlying_pfc = self.outlying_pfc(number);
        self.record(number, EventKind::Valid { sample, outlying_pfc, compared: !self.is_unreplicated() });
    }

    fn seek_another_opinion(&mut self, inconclusive: u32) {
        if inconclusive > self.limits.max_successes {
            self.progress.failures.add(Failures::NO_AGREEMENT);
        } else if inconclusive >= self.progress.replicas {
            self.progress.replicas = inconclusive + 1;
        }
    }
}
