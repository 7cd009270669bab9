//! Grants credit to a running instance for the time that its trickle messages report.

use super::claim::MAX_CLAIM_RATIO;
use super::{CREDIT_PER_FLOP, ClaimLimit, CreditBasis, CreditBreakdown, CreditClaim, CreditGrant, CreditSettings};
use crate::InstanceState::Valid;
use crate::{Instance, Job};
use muster_protocol::Time;

impl Job {
    /// Returns the grant for a trickle message. However often a host asks, an instance is paid for no more time than
    /// has passed since it was sent, and in total no more than it could claim when it ends. `last` is the claim of the
    /// instance's last paid trickle.
    pub fn pay_trickle(
        &self,
        number: u32,
        requested: CreditClaim,
        last: Option<CreditClaim>,
        settings: &CreditSettings,
        at: Time,
    ) -> Option<CreditGrant> {
        let may_be_valid = |instance: &&Instance| instance.state.is_unsettled() || instance.state == Valid;
        let instance = self.instance(number).filter(may_be_valid)?;
        // Each member of a group could otherwise claim all the time since the group was sent.
        let assignment = instance.assignment.as_ref().filter(|assignment| assignment.group.is_none())?;
        let until = instance.returned.map_or(at, |returned| returned.at).min(at).min(assignment.expires_at);
        let earlier = last.map(|last| {
            let (seconds, credit) = last.paid_by_trickles.unwrap_or_default();
            (seconds + last.seconds, credit + last.credit)
        });
        let (paid_seconds, paid_credit) = earlier.unwrap_or_default();
        let unpaid_seconds = until.since(assignment.sent_at).as_secs_f64() - paid_seconds;
        let mut claim = CreditClaim {
            seconds: requested.seconds.min(unpaid_seconds.max(0.0)),
            weight: 1.0,
            paid_by_trickles: earlier,
            ..requested
        };
        claim.credit = claim.raw();
        claim.limit = (claim.seconds < requested.seconds).then_some(ClaimLimit::TimeSinceSent);

        let (max_flop, limit) = match self.cost.fpops_bound {
            Some(bound) => (bound, ClaimLimit::Bound),
            None => (MAX_CLAIM_RATIO * self.cost.fpops_estimate, ClaimLimit::Unproven),
        };
        claim.cap((max_flop - paid_credit / CREDIT_PER_FLOP).max(0.0), limit);
        let room = settings.ceiling.map_or(f64::INFINITY, |ceiling| (ceiling - paid_credit).max(0.0));
        let expected = CREDIT_PER_FLOP * self.cost.fpops_estimate;
        let before_ceiling = (claim.credit > room).then_some(claim.credit);
        let breakdown = CreditBreakdown { basis: CreditBasis::Trickle, expected, claim: Some(claim), before_ceiling };
        self.grant(number, claim.credit.min(room), breakdown).filter(|grant| grant.amount > 0.0)
    }
}
