//! Pays a long task as it runs, for the time that its messages report.

use super::claim::MOST_TIMES_USUAL;
use super::{Basis, CREDIT_PER_FLOP, Claim, Grant, Limit, Reckoning, Terms};
use crate::{Instance, InstanceState, Job};
use muster_protocol::Time;

impl Job {
    /// However often a host asks, an instance is paid for no more time than it has been away, and in all no more than
    /// it could claim at its end. `last` is the claim of the last trickle that it was paid for.
    pub fn pay_trickle(
        &self,
        number: u32,
        asked: Claim,
        last: Option<Claim>,
        terms: &Terms,
        at: Time,
    ) -> Option<Grant> {
        let may_be_right =
            |it: &&Instance| it.state.awaits_report() || it.state.awaits_verdict() || it.state == InstanceState::Valid;
        let instance = self.instance(number).filter(may_be_right)?;
        let sent = instance.assignment.as_ref()?;
        let until = instance.returned.map_or(at, |returned| returned.at).min(at).min(sent.expires_at);
        let earlier = last.map(|last| {
            let (seconds, credit) = last.earlier.unwrap_or_default();
            (seconds + last.seconds, credit + last.credit)
        });
        let (paid_seconds, paid) = earlier.unwrap_or_default();
        let unpaid = until.since(sent.sent_at).as_secs_f64() - paid_seconds;
        let mut claim = Claim { seconds: asked.seconds.min(unpaid.max(0.0)), weight: 1.0, earlier, ..asked };
        (claim.credit, claim.limit) = (claim.raw(), (claim.seconds < asked.seconds).then_some(Limit::TimeAway));

        let (most, limit) = match self.cost.fpops_bound {
            Some(bound) => (bound, Limit::Bound),
            None => (MOST_TIMES_USUAL * self.cost.fpops_estimate, Limit::Unproven),
        };
        claim.cut((most - paid / CREDIT_PER_FLOP).max(0.0), limit);
        let room = terms.ceiling.map_or(f64::INFINITY, |ceiling| (ceiling - paid).max(0.0));
        let (expected, before_ceiling) =
            (CREDIT_PER_FLOP * self.cost.fpops_estimate, Some(claim.credit).filter(|&credit| credit > room));
        let reckoning = Reckoning { basis: Basis::Trickle, expected, claim: Some(claim), before_ceiling };
        self.grant(number, claim.credit.min(room), reckoning).filter(|grant| grant.amount > 0.0)
    }
}
