//! Grants credit to a running instance for the time that its trickle messages report.

use super::claim::MOST_TIMES_USUAL;
use super::{Basis, CREDIT_PER_FLOP, Claim, Grant, Limit, Reckoning, Terms};
use crate::{Instance, InstanceState, Job};
use muster_protocol::Time;

impl Job {
    /// Returns the grant for a trickle message. However often a host asks, an instance is paid for no more time than
    /// has passed since it was sent, and in total no more than it could claim when it ends. `last` is the claim of the
    /// instance's last paid trickle.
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
        let expected = CREDIT_PER_FLOP * self.cost.fpops_estimate;
        let before_ceiling = Some(claim.credit).filter(|&credit| credit > room);
        let reckoning = Reckoning { basis: Basis::Trickle, expected, claim: Some(claim), before_ceiling };
        self.grant(number, claim.credit.min(room), reckoning).filter(|grant| grant.amount > 0.0)
    }
}
