//! Watches the first instances of a batch and of a new version, and pauses either if all of them are bad.
//!
//! A *trial* is the record of those instances. Trials are stored as JSON, so their keys are part of the stored format.

use crate::InstanceState::{Failed, InProgress, Inconclusive, Invalid, NoReply, Rejected, Unchecked, Valid};
use crate::{Instance, Job};
use muster_protocol::codes::exit_status;
use muster_protocol::{BatchId, HostId, JobId, UserId, VersionId, VersionNumber};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// How many bad instances cause a pause. Half of them must be independent of any one account or computer.
const BAD_INSTANCES_TO_PAUSE: u32 = 36;
/// A version that fails in this many batches is paused in all. With fewer, the batches' arguments may be at fault.
const BATCHES_TO_PAUSE_VERSION: usize = 3;
/// Bounds the stored evidence when one computer keeps making new accounts.
const MAX_SUSPECT_HOSTS: usize = 1024;
const MAX_THRESHOLD_DOUBLINGS: u32 = 20;
/// These exit statuses say nothing about the program.
const IGNORED_EXIT_STATUSES: [i32; 3] =
    [exit_status::ABORTED_BY_VOLUNTEER, exit_status::ABORTED_BY_PROJECT, exit_status::NOT_STARTED_IN_TIME];

/// The way in which an instance is bad.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Symptom {
    Failed,
    Rejected,
    Disagreed,
}

/// What one change of an instance says about the version that ran it.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub version: VersionId,
    pub(crate) outcome: ObservedOutcome,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ObservedOutcome {
    /// The instance has not been checked yet, so its success rests only on this account's report.
    Succeeded(UserId),
    Valid,
    Bad(BadInstance),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BadInstance {
    pub(crate) symptom: Symptom,
    pub(crate) instance: (JobId, u32),
    /// Any one of these users and hosts could have caused the bad outcome alone.
    pub(crate) suspects: Vec<(UserId, HostId)>,
}

/// Stops instances from being sent with a version, in one batch or in all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub symptom: Symptom,
    /// How many bad instances were counted.
    pub results: u32,
    /// If this is not empty, the pause holds only for these hosts.
    pub hosts: Vec<HostId>,
    /// The job and the number of one of the bad instances.
    pub example: (JobId, u32),
}

impl Pause {
    pub fn applies_to(&self, host: HostId) -> bool {
        self.hosts.is_empty() || self.hosts.contains(&host)
    }
}

/// The facts that show which instances are independent of each other.
#[derive(Default)]
pub struct TrialContext {
    /// All computers belong to the project, and may share one account.
    pub is_trusted: bool,
    /// A digest of the computer that each host runs on, where that is known.
    pub computers: HashMap<HostId, i64>,
    /// Versions with the same number are one program, built for several platforms or devices.
    pub version_numbers: HashMap<VersionId, VersionNumber>,
}

impl Job {
    /// Returns what the change from `before` to `after` says about the instance's version, if anything.
    pub fn observe(&self, before: &Instance, after: &Instance) -> Option<Observation> {
        let assignment = after.assignment.as_ref()?;
        let version = assignment.version?;
        let bad = |symptom, suspects| {
            // A broadcast gives each host only one job, and cannot be retried.
            let counts = self.attributes.broadcast.is_none() && !self.progress.is_cancelled();
            counts.then_some(ObservedOutcome::Bad(BadInstance { symptom, instance: (self.id, after.number), suspects }))
        };
        let this_host = || vec![(assignment.user, assignment.host)];
        let outcome = match (before.state, after.state) {
            (InProgress | NoReply, Unchecked) => ObservedOutcome::Succeeded(assignment.user),
            (Unchecked | Inconclusive, Valid) => ObservedOutcome::Valid,
            (InProgress | NoReply, Failed) if !IGNORED_EXIT_STATUSES.contains(&after.returned?.exit_status) => {
                bad(Symptom::Failed, this_host())?
            }
            (Unchecked | Inconclusive, Rejected) => bad(Symptom::Rejected, this_host())?,
            (Unchecked, Invalid) => bad(Symptom::Disagreed, this_host())?,
            (Unchecked, Inconclusive) if self.effects.unpaired.contains(&after.number) => return None,
            (Unchecked, Inconclusive) => match self.paired_differing_instances().as_slice() {
                [] => return None,
                // Either of two answers may be the wrong one. Among three, two differ whoever is left out.
                pair @ [_, _] => {
                    let both = pair.iter().filter_map(|instance| instance.assignment.as_ref());
                    bad(Symptom::Disagreed, both.map(|assignment| (assignment.user, assignment.host)).collect())?
                }
                _ => bad(Symptom::Disagreed, this_host())?,
            },
            _ => return None,
        };
        Some(Observation { version, outcome })
    }

    fn paired_differing_instances(&self) -> Vec<&Instance> {
        let mut differing = self.differing_instances();
        differing.retain(|instance| !self.effects.unpaired.contains(&instance.number));
        differing
    }
}

/// Counts the bad instances with one symptom, and how many of them each account and host could have caused.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Evidence {
    results: u32,
    accounts: BTreeMap<UserId, u32>,
    hosts: BTreeMap<HostId, u32>,
    example: Option<(JobId, u32)>,
}

impl Evidence {
    /// Counts a bad instance, unless one of its suspects has reached the threshold alone. That prevents endless writes.
    fn add(&mut self, bad: &BadInstance, threshold: u32, is_trusted: bool) {
        let is_exhausted = |(user, host): &(UserId, HostId)| {
            self.hosts.get(host).is_some_and(|&count| count >= threshold)
                || (!is_trusted && self.accounts.get(user).is_some_and(|&count| count >= threshold))
        };
        if self.hosts.len() >= MAX_SUSPECT_HOSTS || bad.suspects.iter().any(is_exhausted) {
            return;
        }
        self.results += 1;
        self.example = Some(bad.instance);
        for &(user, host) in &bad.suspects {
            *self.accounts.entry(user).or_default() += 1;
            *self.hosts.entry(host).or_default() += 1;
        }
    }

    fn merge(&mut self, other: &Evidence) {
        self.results += other.results;
        self.example = self.example.or(other.example);
        for (&user, count) in &other.accounts {
            *self.accounts.entry(user).or_default() += count;
        }
        for (&host, count) in &other.hosts {
            *self.hosts.entry(host).or_default() += count;
        }
    }

    /// Returns the pause that the evidence justifies. In a trusted project, evidence from a single computer pauses only
    /// that computer, so that others can still try.
    fn pause(&self, symptom: Symptom, threshold: u32, context: &TrialContext) -> Option<Pause> {
        if self.results < threshold {
            return None;
        }
        // A host whose computer is unknown counts as a computer of its own.
        let computer = |host: HostId| context.computers.get(&host).ok_or(host);
        let mut by_computer = HashMap::<_, u32>::new();
        for (&host, count) in &self.hosts {
            *by_computer.entry(computer(host)).or_default() += count;
        }
        let explains_too_much = |count: u32| self.results.saturating_sub(count) < threshold / 2;
        let hosts: Vec<_> =
            self.hosts.keys().copied().filter(|&host| explains_too_much(by_computer[&computer(host)])).collect();
        let rests_on_one = !hosts.is_empty() || self.accounts.values().copied().any(explains_too_much);
        if rests_on_one && !context.is_trusted {
            return None;
        }
        Some(Pause { symptom, results: self.results, hosts, example: self.example? })
    }
}

/// Each resumption doubles the threshold, so that a batch whose first jobs rightly fail gets past them.
fn threshold(resumptions: u32) -> u32 {
    BAD_INSTANCES_TO_PAUSE << resumptions.min(MAX_THRESHOLD_DOUBLINGS)
}

/// Whether a success from `user` shows that a version can succeed. In a public project that takes two accounts, so
/// that one host which returns junk cannot prevent a pause. `first` keeps the first account.
fn confirms_success(first: &mut Option<UserId>, user: UserId, is_trusted: bool) -> bool {
    is_trusted || *first.get_or_insert(user) != user
}

/// How one version has done in one batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Trial {
    succeeded: bool,
    validated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_success: Option<UserId>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    evidence: BTreeMap<Symptom, Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause: Option<Pause>,
}

impl Trial {
    fn rules_out(&self, symptom: Symptom) -> bool {
        self.validated || (self.succeeded && symptom == Symptom::Failed)
    }
}

/// How each version has done in one batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BatchTrial {
    versions: BTreeMap<VersionId, Trial>,
    resumptions: u32,
}

impl BatchTrial {
    pub fn has_succeeded(&self, version: VersionId) -> bool {
        self.versions.get(&version).is_some_and(|trial| trial.succeeded)
    }

    /// Records one observation. [`BatchTrial::update_pauses`] then updates the pauses.
    pub fn record(&mut self, observation: &Observation, is_trusted: bool) {
        let trial = self.versions.entry(observation.version).or_default();
        match &observation.outcome {
            ObservedOutcome::Succeeded(user) => {
                if !trial.succeeded && confirms_success(&mut trial.first_success, *user, is_trusted) {
                    trial.succeeded = true;
                    trial.evidence.remove(&Symptom::Failed);
                }
            }
            ObservedOutcome::Valid => *trial = Trial { succeeded: true, validated: true, ..Trial::default() },
            ObservedOutcome::Bad(bad) if trial.rules_out(bad.symptom) => {}
            ObservedOutcome::Bad(bad) => {
                trial.evidence.entry(bad.symptom).or_default().add(bad, threshold(self.resumptions), is_trusted);
            }
        }
    }

    pub fn versions(&self) -> Vec<VersionId> {
        self.versions.keys().copied().collect()
    }

    pub fn suspect_hosts(&self) -> BTreeSet<HostId> {
        let evidence = self.versions.values().flat_map(|trial| trial.evidence.values());
        evidence.flat_map(|evidence| evidence.hosts.keys().copied()).collect()
    }

    /// Sets and lifts pauses. Versions with one number count together while none of them works.
    pub fn update_pauses(&mut self, context: &TrialContext) {
        let threshold = threshold(self.resumptions);
        let mut pooled = BTreeMap::<_, Evidence>::new();
        let number = |version: &VersionId| context.version_numbers.get(version).copied();
        for (version, trial) in &self.versions {
            for (&symptom, evidence) in &trial.evidence {
                pooled.entry((number(version), symptom)).or_default().merge(evidence);
            }
        }
        pooled.retain(|&(pooled_number, symptom), _| {
            !self.versions.iter().any(|(version, trial)| number(version) == pooled_number && trial.rules_out(symptom))
        });
        for (version, trial) in &mut self.versions {
            let pauses = trial.evidence.iter().filter_map(|(&symptom, evidence)| {
                pooled.get(&(number(version), symptom)).unwrap_or(evidence).pause(symptom, threshold, context)
            });
            // A pause for all hosts is preferred to one for some.
            trial.pause = pauses.min_by_key(|pause| !pause.hosts.is_empty());
        }
    }

    pub fn pauses(&self) -> BTreeMap<VersionId, Pause> {
        self.versions.iter().filter_map(|(&version, trial)| Some((version, trial.pause.clone()?))).collect()
    }

    /// Lifts the pauses although nothing is known to have changed.
    pub fn resume(&mut self) {
        let resumptions = self.resumptions + u32::from(!self.pauses().is_empty());
        self.reset();
        self.resumptions = resumptions;
    }

    /// Lifts the pauses because the program or the validator has changed.
    pub fn reset(&mut self) {
        self.resumptions = 0;
        for trial in self.versions.values_mut() {
            trial.evidence.clear();
            trial.pause = None;
        }
    }
}

/// How a version has done in all batches together, until its first success.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VersionTrial {
    succeeded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_success: Option<UserId>,
    failures: Evidence,
    /// The first few batches in which the version has failed.
    batches: BTreeSet<BatchId>,
    /// The version has failed in a batch that another version can run.
    is_implicated: bool,
    resumptions: u32,
    pub pause: Option<Pause>,
}

impl VersionTrial {
    /// Records one observation. [`VersionTrial::update_pause`] then updates the pause.
    pub fn record(&mut self, observation: &Observation, batch: BatchId, batch_has_answers: bool, is_trusted: bool) {
        match &observation.outcome {
            ObservedOutcome::Bad(bad) if bad.symptom == Symptom::Failed && !self.succeeded => {
                self.failures.add(bad, threshold(self.resumptions), is_trusted);
                self.is_implicated |= batch_has_answers;
                if self.batches.len() < BATCHES_TO_PAUSE_VERSION {
                    self.batches.insert(batch);
                }
            }
            ObservedOutcome::Bad(_) => {}
            ObservedOutcome::Succeeded(user) => {
                if self.succeeded || confirms_success(&mut self.first_success, *user, is_trusted) {
                    *self = VersionTrial { succeeded: true, ..VersionTrial::default() };
                }
            }
            ObservedOutcome::Valid => *self = VersionTrial { succeeded: true, ..VersionTrial::default() },
        }
    }

    pub fn suspect_hosts(&self) -> BTreeSet<HostId> {
        self.failures.hosts.keys().copied().collect()
    }

    pub fn update_pause(&mut self, context: &TrialContext) {
        let is_at_fault = self.is_implicated || self.batches.len() >= BATCHES_TO_PAUSE_VERSION;
        let threshold = threshold(self.resumptions);
        self.pause = if is_at_fault { self.failures.pause(Symptom::Failed, threshold, context) } else { None };
    }

    pub fn resume(&mut self) {
        if self.pause.is_some() {
            *self = VersionTrial { resumptions: self.resumptions + 1, ..VersionTrial::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records `count` bad instances of a version. Each suspect is a user and a host.
    fn note_bad(trial: &mut BatchTrial, context: &TrialContext, version: i64, count: u32, result: &BadInstance) {
        for _ in 0..count {
            let observation =
                Observation { version: VersionId(version), outcome: ObservedOutcome::Bad(result.clone()) };
            trial.record(&observation, context.is_trusted);
        }
        trial.update_pauses(context);
    }

    fn note_good(trial: &mut BatchTrial, version: i64, outcome: ObservedOutcome) {
        trial.record(&Observation { version: VersionId(version), outcome }, false);
        trial.update_pauses(&TrialContext::default());
    }

    fn bad(symptom: Symptom, suspects: &[(i64, i64)]) -> BadInstance {
        let suspects = suspects.iter().map(|&(user, host)| (UserId(user), HostId(host))).collect();
        BadInstance { symptom, instance: (JobId(1), 0), suspects }
    }

    fn failure(user: i64, host: i64) -> BadInstance {
        bad(Symptom::Failed, &[(user, host)])
    }

    fn paused(trial: &BatchTrial) -> Vec<(i64, Vec<i64>)> {
        let hosts = |pause: Pause| pause.hosts.iter().map(|host| host.0).collect();
        trial.pauses().into_iter().map(|(version, pause)| (version.0, hosts(pause))).collect()
    }

    #[test]
    fn one_account_cannot_cause_a_pause_with_any_number_of_hosts() {
        let context = TrialContext::default();
        let mut trial = BatchTrial::default();
        for host in 0..500 {
            note_bad(&mut trial, &context, 1, 2, &failure(1, host));
        }
        note_bad(&mut trial, &context, 1, 17, &failure(2, 1000));
        assert_eq!(paused(&trial), []);
        note_bad(&mut trial, &context, 1, 1, &failure(3, 1001));
        assert_eq!(paused(&trial), [(1, vec![])]);
    }

    #[test]
    fn one_computer_cannot_cause_a_pause_with_several_accounts() {
        let computers = (0..10).map(|host| (HostId(host), 7)).collect();
        let context = TrialContext { computers, ..TrialContext::default() };
        let mut trial = BatchTrial::default();
        for id in 0..10 {
            note_bad(&mut trial, &context, 1, 20, &failure(id, id));
        }
        assert_eq!(paused(&trial), []);
    }

    #[test]
    fn one_liar_cannot_cause_a_pause_by_disagreeing_with_everybody() {
        let context = TrialContext::default();
        let mut trial = BatchTrial::default();
        for honest in 2..100 {
            note_bad(&mut trial, &context, 1, 2, &bad(Symptom::Disagreed, &[(1, 1), (honest, honest)]));
        }
        assert_eq!(paused(&trial), []);
        note_bad(&mut trial, &context, 1, 18, &bad(Symptom::Disagreed, &[(200, 200), (201, 201)]));
        assert_eq!(paused(&trial), [(1, vec![])]);
    }

    #[test]
    fn in_a_trusted_project_one_computer_pauses_only_itself() {
        let context = TrialContext { is_trusted: true, ..TrialContext::default() };
        let mut trial = BatchTrial::default();
        note_bad(&mut trial, &context, 1, 36, &failure(1, 1));
        assert_eq!(paused(&trial), [(1, vec![1])]);
        note_bad(&mut trial, &context, 1, 18, &failure(1, 2));
        assert_eq!(paused(&trial), [(1, vec![])]);
    }

    #[test]
    fn versions_count_together_until_one_of_them_works() {
        let context = TrialContext::default();
        let mut trial = BatchTrial::default();
        note_bad(&mut trial, &context, 1, 18, &failure(1, 1));
        note_bad(&mut trial, &context, 2, 18, &failure(2, 2));
        assert_eq!(paused(&trial), [(1, vec![]), (2, vec![])]);
        note_good(&mut trial, 2, ObservedOutcome::Succeeded(UserId(8)));
        note_good(&mut trial, 2, ObservedOutcome::Succeeded(UserId(8)));
        assert_eq!(paused(&trial).len(), 2);
        note_good(&mut trial, 2, ObservedOutcome::Succeeded(UserId(9)));
        assert_eq!(paused(&trial), []);
        note_bad(&mut trial, &context, 1, 18, &failure(3, 3));
        note_bad(&mut trial, &context, 2, 50, &failure(3, 3));
        assert_eq!(paused(&trial), [(1, vec![])]);
    }

    #[test]
    fn the_failures_of_an_earlier_version_do_not_count_against_a_new_one() {
        let numbers = [(VersionId(1), VersionNumber(100)), (VersionId(2), VersionNumber(101))].into();
        let context = TrialContext { version_numbers: numbers, ..TrialContext::default() };
        let mut trial = BatchTrial::default();
        note_bad(&mut trial, &context, 1, 24, &failure(1, 1));
        note_bad(&mut trial, &context, 1, 24, &failure(2, 2));
        note_bad(&mut trial, &context, 2, 1, &failure(3, 3));
        assert_eq!(paused(&trial), [(1, vec![])]);
    }

    #[test]
    fn each_resumption_doubles_the_threshold() {
        let context = TrialContext::default();
        let mut trial = BatchTrial::default();
        for each in [18, 36, 72] {
            note_bad(&mut trial, &context, 1, each, &failure(1, 1));
            note_bad(&mut trial, &context, 1, each - 1, &failure(2, 2));
            assert_eq!(paused(&trial), []);
            note_bad(&mut trial, &context, 1, 1, &failure(2, 2));
            assert_eq!(paused(&trial), [(1, vec![])]);
            trial.resume();
        }
    }

    #[test]
    fn a_version_is_paused_everywhere_only_if_one_batch_cannot_be_at_fault() {
        let is_paused = |batches: i64, batch_has_answers| {
            let mut trial = VersionTrial::default();
            for id in 0..36 {
                let observation = Observation { version: VersionId(1), outcome: ObservedOutcome::Bad(failure(id, id)) };
                trial.record(&observation, BatchId(id % batches), batch_has_answers, false);
            }
            trial.update_pause(&TrialContext::default());
            trial.pause.is_some()
        };
        assert_eq!([is_paused(2, false), is_paused(3, false), is_paused(1, true)], [false, true, true]);
    }
}
