//! Judges a job's successes against each other.

use crate::InstanceState::{Inconclusive, Invalid, Rejected, Valid};
use crate::credit::{self, Grant};
use crate::{EventKind, Failures, InstanceState, Job};
use muster_config::Config;
use muster_protocol::Time;
use std::fmt;
use std::str::FromStr;

/// How an app's outputs are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Validator {
    /// Every output must be the same, byte for byte.
    #[default]
    Bitwise,
    /// Every success is right.
    Trivial,
}

impl FromStr for Validator {
    type Err = String;

    fn from_str(name: &str) -> Result<Validator, String> {
        match name {
            "bitwise" => Ok(Validator::Bitwise),
            "trivial" => Ok(Validator::Trivial),
            _ => Err(format!("there is no validator {name:?}; choose bitwise or trivial")),
        }
    }
}

impl fmt::Display for Validator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Validator::Bitwise => "bitwise",
            Validator::Trivial => "trivial",
        })
    }
}

/// What is known of the outputs of a job's instances, by number.
pub trait Evidence {
    fn is_sound(&self, instance: u32) -> bool;
    fn agree(&self, one: u32, other: u32) -> bool;
}

impl Job {
    /// Gives a verdict on every success that can have one, and returns the credit that this earns.
    pub fn validate(&mut self, evidence: &impl Evidence, config: &Config, now: Time) -> Vec<Grant> {
        if self.progress.validate_at.take().is_none() {
            return Vec::new();
        }
        let waiting = self.instances.iter().filter(|instance| instance.state.awaits_verdict());
        let (candidates, unsound): (Vec<_>, Vec<_>) =
            waiting.map(|it| it.number).partition(|&it| evidence.is_sound(it));
        self.restate(InstanceState::awaits_verdict, Inconclusive);
        unsound.into_iter().for_each(|number| self.condemn(number, Rejected));
        let grants = match self.progress.canonical.or_else(|| self.elect(&candidates, evidence)) {
            Some(canonical) => self.judge(canonical, &candidates, evidence),
            None => {
                self.seek_another_opinion(candidates.len() as u32);
                Vec::new()
            }
        };
        self.transition(config, now);
        grants
    }

    /// The first candidate that a majority of the quorum agrees with.
    fn elect(&self, candidates: &[u32], evidence: &impl Evidence) -> Option<u32> {
        let quorum = self.progress.quorum as usize;
        let support = |one| candidates.iter().filter(|&&other| one == other || evidence.agree(one, other)).count();
        candidates.iter().copied().find(|&one| candidates.len() >= quorum && support(one) > quorum / 2)
    }

    fn judge(&mut self, canonical: u32, candidates: &[u32], evidence: &impl Evidence) -> Vec<Grant> {
        let agrees = |&number: &u32| number == canonical || evidence.agree(number, canonical);
        let valid: Vec<u32> = candidates.iter().copied().filter(agrees).collect();
        // A latecomer earns what the first quorum earned.
        let amount = match self.progress.canonical.replace(canonical) {
            Some(_) => self.instance(canonical).map_or(0.0, |instance| instance.credit),
            None => credit::for_quorum(&self.cost, valid.iter().filter_map(|&number| self.instance(number))),
        };
        candidates.iter().filter(|number| !valid.contains(number)).for_each(|&number| self.condemn(number, Invalid));
        valid.into_iter().filter_map(|number| self.approve(number, amount)).collect()
    }

    fn approve(&mut self, number: u32, amount: f64) -> Option<Grant> {
        let (key, cost, compared) = (self.key(number), self.cost, !self.is_unreplicated());
        let instance = self.instance_mut(number)?;
        (instance.state, instance.credit) = (Valid, amount);
        let (sent, sample) = (instance.assignment.as_ref()?, credit::sample(&cost, instance));
        let grant = Grant { instance: key, host: sent.host, user: sent.user, amount };
        self.record(number, EventKind::Valid { sample, compared });
        Some(grant)
    }

    fn condemn(&mut self, number: u32, state: InstanceState) {
        if let Some(instance) = self.instance_mut(number) {
            instance.state = state;
        }
        self.record(number, EventKind::Invalid);
    }

    fn seek_another_opinion(&mut self, opinions: u32) {
        if opinions > self.limits.max_successes {
            self.progress.failures.add(Failures::NO_AGREEMENT);
        } else if opinions >= self.progress.replicas {
            self.progress.replicas = opinions + 1;
        }
    }
}
