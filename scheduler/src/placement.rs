//! Applies the placement rules that last beyond one request: spreading a submission's jobs over hosts, and reserving
//! whole hosts for exclusive jobs.

use crate::refusal::require;
use crate::version_match::VersionMatch;
use crate::{Need, Queue, Refusal, RequestContext, WorkingSet};
use muster_protocol::{HostId, SubmissionId, Time};
use muster_validator::Job;
use std::collections::BTreeMap;
use std::time::Duration;

/// How many of a submission's jobs each host was the first to get.
#[derive(Clone, Debug, Default)]
pub struct SpreadCounts {
    /// The count for each host. At least the hosts of the current round are included.
    pub by_host: BTreeMap<HostId, u64>,
    /// How many hosts have had more than the even share.
    pub with_extra: u64,
}

/// Reserves a busy host for a submission. The host is sent nothing else, so that it empties and can take an exclusive
/// job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reservation {
    pub submission: SubmissionId,
    pub since: Time,
}

impl Reservation {
    /// How long a reservation lasts. The host then gets other work for the same time before it can be reserved again.
    pub const DURATION: Duration = Duration::from_secs(86_400);

    fn age(self, now: Time) -> Duration {
        now.since(self.since)
    }
}

impl RequestContext<'_> {
    /// Returns the submission that the host is reserved for. The host may be sent only that submission's jobs.
    pub(crate) fn reserved_for(&self, working_set: &WorkingSet) -> Option<SubmissionId> {
        let reservation = working_set.reservations.get(&self.caller.host.id)?;
        (reservation.age(self.round.now) < Reservation::DURATION).then_some(reservation.submission)
    }

    /// Whether a reserved host asks only for resources that the reserved jobs cannot use. A client asks for each
    /// resource separately, and a reservation must survive a request for a different one.
    pub(crate) fn asks_only_for_unreserved(&self, working_set: &WorkingSet) -> bool {
        let Some(submission) = self.reserved_for(working_set) else { return false };
        let queues = self.round.catalog.queues.all();
        let shape = queues
            .iter()
            .find(|queue| queue.submission == submission)
            .and_then(|queue| queue.attributes.shape.as_ref());
        shape.is_some_and(|shape| {
            !self.budget.resources().any(|resource| shape.runs_on(resource) && self.budget.wants(Some(resource)))
        })
    }

    /// Checks the spread and exclusivity rules for `job`. Returns `Ok(None)` if the host may have an instance now, and
    /// a [`Need`] if something must be loaded to decide.
    pub(crate) fn check_placement(
        &mut self,
        queue: &Queue,
        job: &Job,
        matched: &VersionMatch,
        working_set: &WorkingSet,
    ) -> Result<Option<Need>, Refusal> {
        if let Some(spread) = queue.attributes.spread.filter(|_| !job.was_sent()) {
            let Some(counts) = working_set.spreads.get(&queue.submission) else {
                return Ok(Some(Need::Spread(queue.submission)));
            };
            let had = counts.by_host.get(&self.caller.host.id).copied().unwrap_or(0);
            require(spread.has_room(had, counts.with_extra), Refusal::SpreadFull { had })?;
        }
        // An instance that the server has given up on may still be running on the host, so its own list counts too.
        let is_empty = self.in_progress.count(None, None) == 0 && self.request.held.as_ref().is_none_or(Vec::is_empty);
        if !matched.grant.exclusive || is_empty {
            return Ok(None);
        }
        let now = self.round.now;
        let earlier = working_set.reservations.get(&self.caller.host.id);
        let earlier = earlier.filter(|reservation| reservation.age(now) < 2 * Reservation::DURATION);
        require(earlier.is_none_or(|reservation| reservation.age(now) < Reservation::DURATION), Refusal::NotEmpty)?;
        let wanted = earlier
            .copied()
            .filter(|reservation| reservation.submission == queue.submission)
            .unwrap_or(Reservation { submission: queue.submission, since: now });
        match working_set.reservation_slots.get(&(self.caller.host.id, queue.submission)) {
            None => {
                let association = working_set.priority.association_of(queue);
                let room = association
                    .and_then(|association| association.headroom_for(matched.grant.cores, matched.grant.devices));
                Ok(Some(Need::ReservationSlot(wanted, room.map_or(u64::MAX, |room| room.instances))))
            }
            Some(false) => Err(Refusal::NotEmpty),
            Some(true) => {
                self.budget.close();
                self.outcome.reserved = true;
                Err(Refusal::Reserved)
            }
        }
    }

    /// Counts a job towards this host's part of the spread. Call this before the instance is marked as sent.
    pub(crate) fn count_in_spread(&self, job: &Job, counts: Option<&mut SpreadCounts>) {
        if let Some((spread, counts)) = job.attributes.spread.zip(counts).filter(|_| !job.was_sent()) {
            let had = counts.by_host.entry(self.caller.host.id).or_default();
            counts.with_extra += u64::from(*had == spread.even_share());
            *had += 1;
        }
    }
}
