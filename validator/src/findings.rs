//! Collects the checks and comparisons of a job's outputs, and derives a verdict from them.

use crate::{Instance, Job, Likeness};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckResult {
    Good,
    /// The output may be right, but another instance must confirm it.
    Suspicious,
    Bad,
}

/// A check or comparison that the verdict needs. The fields are instance numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValidationStep {
    Check(u32),
    Compare(u32, u32),
}

/// The checks and comparisons made so far. `None` means that the answer cannot be obtained for now.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    checks: BTreeMap<u32, Option<CheckResult>>,
    comparisons: BTreeMap<(u32, u32), Option<Likeness>>,
    has_crashed: bool,
}

impl Findings {
    /// Answers every question at once, for callers that can check and compare without waiting.
    pub fn gather(
        job: &Job,
        app_quorum: u32,
        check: impl Fn(u32) -> Option<CheckResult>,
        compare: impl Fn(u32, u32) -> Option<Likeness>,
    ) -> Findings {
        let mut findings = Findings::default();
        while let Some(step) = findings.next_step(job, app_quorum) {
            match step {
                ValidationStep::Check(number) => findings.record_check(number, check(number)),
                ValidationStep::Compare(one, other) => findings.record_comparison(one, other, compare(one, other)),
            }
        }
        findings
    }

    /// Returns the next check or comparison that the verdict depends on. No question is asked twice.
    pub fn next_step(&self, job: &Job, app_quorum: u32) -> Option<ValidationStep> {
        self.verdict(job, app_quorum).err()
    }

    pub fn record_check(&mut self, number: u32, check: Option<CheckResult>) {
        self.checks.insert(number, check);
    }

    pub fn record_comparison(&mut self, one: u32, other: u32, likeness: Option<Likeness>) {
        self.comparisons.insert((one.min(other), one.max(other)), likeness);
    }

    /// Returns how alike two instances are, if they were compared.
    pub(crate) fn likeness(&self, one: u32, other: u32) -> Option<Likeness> {
        self.compare(one, other).ok()?
    }

    /// Records that the validator crashed, possibly because of an output.
    pub fn record_crash(&mut self) {
        self.has_crashed = true;
    }

    /// Whether a crash calls for an extra instance. It does not if every check failed, since the next would fail too.
    pub(crate) fn needs_extra_instance(&self) -> bool {
        self.has_crashed && self.checks.values().any(Option::is_some)
    }

    /// `Err` is the comparison that must be made first.
    fn compare(&self, one: u32, other: u32) -> Result<Option<Likeness>, ValidationStep> {
        match self.comparisons.get(&(one.min(other), one.max(other))).copied() {
            Some(likeness) => Ok(likeness),
            None if one == other => Ok(Some(Likeness::Same)),
            None => Err(ValidationStep::Compare(one, other)),
        }
    }

    /// Returns the verdict, or as `Err` the next step that it needs.
    pub(crate) fn verdict(&self, job: &Job, app_quorum: u32) -> Result<Verdict, ValidationStep> {
        let mut verdict = Verdict::default();
        let mut candidates = Vec::new();
        let mut quorum = job.progress.quorum;
        for &Instance { number, .. } in job.instances.iter().filter(|instance| instance.state.awaits_verdict()) {
            match *self.checks.get(&number).ok_or(ValidationStep::Check(number))? {
                None => verdict.postponed.push(number),
                Some(CheckResult::Bad) => verdict.rejected.push(number),
                Some(CheckResult::Good) => candidates.push(number),
                Some(CheckResult::Suspicious) => {
                    candidates.push(number);
                    quorum = quorum.max(app_quorum).max(2);
                }
            }
        }
        verdict.canonical = job.progress.canonical;
        if verdict.canonical.is_none() {
            let Some(canonical) = self.find_canonical(&candidates, quorum as usize)? else {
                verdict.postponed.extend(candidates);
                return Ok(verdict);
            };
            verdict.canonical = canonical;
        }
        for number in candidates {
            match verdict.canonical.map(|canonical| self.compare(number, canonical)).transpose()? {
                None => verdict.inconclusive.push(number),
                Some(None) => verdict.postponed.push(number),
                Some(Some(likeness)) if likeness.agrees() => verdict.valid.push(number),
                Some(Some(_)) => verdict.invalid.push(number),
            }
        }
        Ok(verdict)
    }

    /// Finds the first candidate that a majority of the quorum agrees with, or `Some(None)` if there is none. Returns
    /// `None` if a comparison that could not be made might still produce a majority. A candidate whose majority
    /// needs no allowance for rounding is preferred, so that one host cannot choose the last digits of the answer.
    fn find_canonical(&self, candidates: &[u32], quorum: usize) -> Result<Option<Option<u32>>, ValidationStep> {
        if candidates.len() < quorum {
            return Ok(Some(None));
        }
        let mut is_certain = true;
        let mut rounded = None;
        for &one in candidates {
            let answers = candidates.iter().map(|&other| self.compare(one, other)).collect::<Result<Vec<_>, _>>()?;
            let has_majority = |limit| answers.iter().flatten().filter(|&&it| it <= limit).count() > quorum / 2;
            if has_majority(Likeness::Same) {
                return Ok(Some(Some(one)));
            }
            rounded = rounded.or(has_majority(Likeness::Rounded).then_some(one));
            is_certain &= !answers.contains(&None);
        }
        Ok((is_certain || rounded.is_some()).then_some(rounded))
    }
}

/// The instances that awaited a verdict, grouped by outcome.
#[derive(Default)]
pub(crate) struct Verdict {
    pub(crate) canonical: Option<u32>,
    pub(crate) valid: Vec<u32>,
    pub(crate) invalid: Vec<u32>,
    pub(crate) unverified: Vec<u32>,
    pub(crate) rejected: Vec<u32>,
    pub(crate) inconclusive: Vec<u32>,
    pub(crate) postponed: Vec<u32>,
}
