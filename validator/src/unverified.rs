//! Sets apart the answers that differ from their job's and yet may be honest, and learns from them.

use crate::InstanceState::{Inconclusive, Valid};
use crate::findings::Verdict;
use crate::{Divergences, Findings, Instance, Job, Likeness, VersionKind, VersionKinds};
use muster_protocol::Time;
use std::collections::{BTreeMap, BTreeSet};

impl Job {
    /// Makes unverified those of the verdict's invalid instances that nothing shows to be wrong.
    pub(crate) fn excuse_unrefuted(&self, verdict: &mut Verdict, findings: &Findings, kinds: &VersionKinds) {
        let Some(canonical) = verdict.canonical.filter(|_| !verdict.invalid.is_empty()) else { return };
        let is_confirmed = |instance: &&Instance| instance.state == Valid || verdict.valid.contains(&instance.number);
        let confirmed = kinds.among(self.current_instances().iter().filter(is_confirmed));
        let is_refuted = |number| {
            let likeness = findings.likeness(number, canonical).unwrap_or(Likeness::Different);
            self.instance(number).is_some_and(|instance| kinds.is_refuted(instance, likeness, &confirmed))
        };
        verdict.unverified = verdict.invalid.extract_if(.., |&mut number| !is_refuted(number)).collect();
    }

    /// Records what a verdict shows about the kinds and accounts of its instances, before they get their new states.
    pub(crate) fn record_divergences(
        &self,
        verdict: &Verdict,
        findings: &Findings,
        kinds: &VersionKinds,
        divergences: &mut Divergences,
        now: Time,
    ) {
        let has_differences = !verdict.unverified.is_empty() || !verdict.inconclusive.is_empty();
        // An answer that no other has confirmed says nothing about those that differ from it.
        if self.progress.quorum > 1 && (has_differences || !divergences.is_empty()) {
            self.record_accounts(verdict, kinds, divergences, now);
            self.record_pairs(verdict, findings, kinds, divergences);
        }
    }

    fn record_accounts(&self, verdict: &Verdict, kinds: &VersionKinds, divergences: &mut Divergences, now: Time) {
        let canonical_kind = verdict.canonical.and_then(|number| kinds.of(self.instance(number)?));
        for &number in verdict.valid.iter().chain(&verdict.unverified) {
            let Some(sent) = self.instance(number).and_then(|instance| instance.assignment.as_ref()) else { continue };
            let kind = kinds.of_version(sent.version);
            if verdict.unverified.contains(&number) {
                let is_explained = kind.zip(canonical_kind).is_some_and(|(it, other)| divergences.diverge(it, other));
                divergences.record_unverified(sent, kind, is_explained, now);
            } else {
                divergences.record_confirmed(sent.user, kind);
            }
        }
    }

    /// Records which kinds agree on this job. A difference counts as soon as it is seen, because a small fleet may
    /// have no further host to settle the job.
    fn record_pairs(
        &self,
        verdict: &Verdict,
        findings: &Findings,
        kinds: &VersionKinds,
        divergences: &mut Divergences,
    ) {
        let kind_of = |number| kinds.of(self.instance(number)?);
        let judged = [&verdict.valid, &verdict.unverified, &verdict.inconclusive];
        let judged: BTreeSet<_> = judged.into_iter().flatten().copied().chain(verdict.canonical).collect();
        let mut agreements = BTreeMap::<(VersionKind, VersionKind), bool>::new();
        for (&one, &other) in judged.iter().flat_map(|one| judged.iter().map(move |other| (one, other))) {
            let pair = kind_of(one).zip(kind_of(other)).filter(|(one, other)| one < other);
            if let Some((pair, likeness)) = pair.zip(findings.likeness(one, other)) {
                *agreements.entry(pair).or_default() |= likeness.agrees();
            }
        }
        // The job's earlier verdicts have counted the differences among these kinds.
        let counted = kinds.among(self.current_instances().iter().filter(|instance| instance.state == Inconclusive));
        for ((one, other), agree) in agreements {
            if agree || !counted.contains(&one) || !counted.contains(&other) {
                divergences.record_pair(one, other, agree);
            }
        }
    }
}
