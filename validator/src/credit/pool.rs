//! From the claims of a job's valid instances to the one amount that each of them earns.

use super::{Basis, CREDIT_PER_FLOP, Claim, Grant, Policy, Reckoning, Statistics, Terms};
use crate::Job;

impl Job {
    /// The grants for instances that have just been found valid. `earlier` is what the canonical instance earned, if
    /// it was chosen before these came.
    pub(crate) fn reckon(&self, valid: &[u32], earlier: Option<f64>, terms: &Terms, known: &Statistics) -> Vec<Grant> {
        let expected = CREDIT_PER_FLOP * self.cost.fpops_estimate * known.norms.usual_pfc();
        let has_claims = matches!(terms.policy, Policy::New | Policy::RunTime);
        let mut claims: Vec<_> = valid.iter().map(|&it| self.claim(it, terms, known).filter(|_| has_claims)).collect();
        let ceiling = terms.ceiling.unwrap_or(f64::INFINITY);
        let mut usable: Vec<_> = claims.iter_mut().flatten().filter(|claim| claim.credit <= ceiling).collect();
        let (basis, worth) = match (earlier, terms.policy) {
            (_, Policy::None) => (Basis::Unpaid, 0.0),
            (Some(amount), _) => (Basis::Late, amount),
            (None, Policy::Fixed) => {
                (Basis::Fixed, self.cost.credit.unwrap_or(CREDIT_PER_FLOP * self.cost.fpops_estimate))
            }
            (None, Policy::RunTime) => (Basis::RunTimes, favour_the_lower(&mut usable)),
            (None, Policy::New) if usable.is_empty() => (Basis::Expected, expected),
            (None, Policy::New) => (Basis::Claims, favour_the_expected(&mut usable, expected)),
        };
        let before_ceiling = Some(worth).filter(|&worth| worth > ceiling);
        let grant = |(&number, claim)| {
            let grant = self.grant(number, worth.min(ceiling), Reckoning { basis, expected, claim, before_ceiling })?;
            Some(Grant { turnaround: Some(self.instance(number)?.turnaround()?), ..grant })
        };
        valid.iter().zip(claims).filter_map(grant).collect()
    }

    pub(super) fn grant(&self, number: u32, amount: f64, reckoning: Reckoning) -> Option<Grant> {
        let sent = self.instance(number)?.assignment.as_ref()?;
        let (instance, app, version) = (self.key(number), self.app, sent.version);
        Some(Grant { instance, app, version, host: sent.host, user: sent.user, amount, turnaround: None, reckoning })
    }
}

/// Normal claims decide alone if there are two. A lone one counts twice.
fn favour_the_expected(claims: &mut [&mut Claim], expected: f64) -> f64 {
    let normal = claims.iter().filter(|claim| claim.is_normal()).count();
    weighted_mean(claims, |claim| {
        let votes = match (claim.is_normal(), normal) {
            (true, 1) => 2.0,
            (false, 2..) => 0.0,
            _ => 1.0,
        };
        votes / (0.1 * expected + (expected - claim.credit).abs())
    })
}

/// Each weighs as much as all the others claim, so of two claims the result is below twice the lower.
fn favour_the_lower(claims: &mut [&mut Claim]) -> f64 {
    let (sum, is_alone) = (claims.iter().map(|claim| claim.credit).sum::<f64>(), claims.len() == 1);
    weighted_mean(claims, |claim| if is_alone { 1.0 } else { sum - claim.credit })
}

fn weighted_mean(claims: &mut [&mut Claim], weight: impl Fn(&Claim) -> f64) -> f64 {
    let weights: f64 = claims.iter().map(|claim| weight(claim)).sum();
    claims.iter_mut().for_each(|claim| claim.weight = weight(claim) / weights);
    claims.iter().fold(0.0, |mean, claim| mean + claim.weight * claim.credit)
}
