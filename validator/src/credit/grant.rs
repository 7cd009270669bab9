//! Turns the claims of a job's valid instances into the credit that each instance earns.

use super::{
    CREDIT_PER_FLOP, CreditBasis, CreditBreakdown, CreditClaim, CreditGrant, CreditSettings, CreditStatistics, Policy,
};
use crate::{Assignment, Job};

/// Up to this many times what the canonical instance earned, a late claim is an ordinary difference between hosts.
const MAX_LATE_CLAIM_RATIO: f64 = 2.0;

impl Job {
    /// Returns the grants for instances that have just been found valid. `canonical_credit` is the credit of the
    /// canonical instance, if that was chosen in an earlier validation.
    pub(crate) fn compute_grants(
        &self,
        valid: &[u32],
        canonical_credit: Option<f64>,
        settings: &CreditSettings,
        statistics: &CreditStatistics,
    ) -> Vec<CreditGrant> {
        let pfc_stats = &statistics.pfc_stats;
        let expected = CREDIT_PER_FLOP * self.cost.fpops_estimate * pfc_stats.typical_pfc();
        let has_claims = matches!(settings.policy, Policy::New | Policy::RunTime);
        let claim_of = |&number: &u32| if has_claims { self.claim(number, settings, statistics) } else { None };
        let mut claims: Vec<_> = valid.iter().map(claim_of).collect();
        let ceiling = settings.ceiling.unwrap_or(f64::INFINITY);
        let mut usable: Vec<_> = claims.iter_mut().flatten().filter(|claim| claim.credit <= ceiling).collect();
        let common_credit = match (canonical_credit, settings.policy) {
            (_, Policy::None) => Some((CreditBasis::Unpaid, 0.0)),
            (_, Policy::RunTime) => None,
            (Some(amount), _) => Some((CreditBasis::Late, amount)),
            (None, Policy::Fixed) => {
                Some((CreditBasis::Fixed, self.cost.credit.unwrap_or(CREDIT_PER_FLOP * self.cost.fpops_estimate)))
            }
            (None, Policy::New) if usable.is_empty() => Some((CreditBasis::Expected, expected)),
            (None, Policy::New) => Some((CreditBasis::Claims, mean_near_expected(&mut usable, expected))),
        };
        // If the expected credit were only the submitter's estimate, a late host that overstates could be believed too.
        let is_measured = pfc_stats.pfcs.keys().any(|&version| pfc_stats.measured_pfc(version).is_some());
        let grant = |(&number, claim): (&u32, Option<CreditClaim>)| {
            let (basis, uncapped) = match (common_credit, claim) {
                (None, _) => self.run_time_credit(number, valid, settings, statistics)?,
                (Some((CreditBasis::Late, amount)), Some(claim))
                    if is_measured && is_understated(amount, claim.credit, expected) =>
                {
                    (CreditBasis::OwnClaim, claim.credit)
                }
                (Some(common), _) => common,
            };
            let before_ceiling = (uncapped > ceiling).then_some(uncapped);
            let breakdown = CreditBreakdown { basis, expected, claim, before_ceiling };
            let grant = self.grant(number, uncapped.min(ceiling), breakdown)?;
            Some(CreditGrant { turnaround: Some(self.instance(number)?.turnaround()?), ..grant })
        };
        valid.iter().zip(claims).filter_map(grant).collect()
    }

    pub(super) fn grant(&self, number: u32, amount: f64, breakdown: CreditBreakdown) -> Option<CreditGrant> {
        let &Assignment { version, host, user, .. } = self.instance(number)?.assignment.as_ref()?;
        let instance = self.key(number);
        Some(CreditGrant { instance, app: self.app, version, host, user, amount, turnaround: None, breakdown })
    }
}

/// Returns the factor by which `amount` differs from `expected`, in either direction.
pub(super) fn deviation(amount: f64, expected: f64) -> f64 {
    (amount / expected).max(expected / amount)
}

/// Whether the canonical instance's credit is far below a late claim, and also further from the expected credit.
fn is_understated(earned: f64, late_claim: f64, expected: f64) -> bool {
    late_claim > MAX_LATE_CLAIM_RATIO * earned && deviation(late_claim, expected) < deviation(earned, expected)
}

/// Returns a weighted mean of the claims, and sets each claim's weight. A claim is normal if it has both scales.
/// If two or more are normal, only those count. A single normal claim counts twice. Claims below the one nearest to
/// `expected` do not count, so that a host that understates its time does not lower the others' credit.
fn mean_near_expected(claims: &mut [&mut CreditClaim], expected: f64) -> f64 {
    let normal = claims.iter().filter(|claim| claim.is_normal()).count();
    let votes = |claim: &CreditClaim| match (claim.is_normal(), normal) {
        (true, 1) => 2.0,
        (false, 2..) => 0.0,
        _ => 1.0,
    };
    let voting = claims.iter().filter(|claim| votes(claim) > 0.0).map(|claim| claim.credit);
    let nearest = voting.min_by(|a, b| deviation(*a, expected).total_cmp(&deviation(*b, expected))).unwrap_or(0.0);
    let weight = |claim: &CreditClaim| {
        if claim.credit < nearest { 0.0 } else { votes(claim) / (0.1 * expected + (expected - claim.credit).abs()) }
    };
    let weights: f64 = claims.iter().map(|claim| weight(claim)).sum();
    for claim in claims.iter_mut() {
        claim.weight = weight(claim) / weights;
    }
    claims.iter().fold(0.0, |mean, claim| mean + claim.weight * claim.credit)
}
