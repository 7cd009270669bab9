//! Rules about where a submission's tasks go that outlast one request: the spread over hosts, and whole hosts.

use crate::offer::Offer;
use crate::refusal::require;
use crate::{Need, Queue, Refusal, Stock, Visit};
use muster_protocol::{HostId, SubmissionId, Time};
use muster_validator::Job;
use std::collections::BTreeMap;
use std::time::Duration;

/// How many of a submission's tasks each host was the first to get.
#[derive(Clone, Debug, Default)]
pub struct SpreadCounts {
    /// At least those of the round's hosts.
    pub by_host: BTreeMap<HostId, u64>,
    /// How many hosts have had more than the even share.
    pub with_extra: u64,
}

/// A busy host is sent nothing, so that it empties and can take an exclusive task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reservation {
    pub submission: SubmissionId,
    pub since: Time,
}

impl Reservation {
    /// After this the host gets other work again, for as long again.
    pub const LASTS: Duration = Duration::from_secs(86_400);

    fn age(self, now: Time) -> Duration {
        now.since(self.since)
    }
}

impl Visit<'_> {
    /// The submission whose tasks alone it may be sent.
    pub(crate) fn reserved_for(&self, stock: &Stock) -> Option<SubmissionId> {
        let reservation = stock.reservations.get(&self.caller.host.id)?;
        (reservation.age(self.setting.now) < Reservation::LASTS).then_some(reservation.submission)
    }

    /// A client asks for each kind of device by itself, and a reservation must outlast a request for another.
    pub(crate) fn asks_past_reservation(&self, stock: &Stock) -> bool {
        let Some(submission) = self.reserved_for(stock) else { return false };
        let queues = self.setting.catalog.queues.all();
        let shape =
            queues.iter().find(|queue| queue.submission == submission).and_then(|queue| queue.traits.shape.as_ref());
        shape.is_some_and(|shape| !self.budget.resources().any(|it| shape.runs_on(it) && self.budget.wants(Some(it))))
    }

    /// Whether this host may have an instance of `job` now, or what must be loaded to tell.
    pub(crate) fn place(
        &mut self,
        queue: &Queue,
        job: &Job,
        offer: &Offer,
        stock: &Stock,
    ) -> Result<Option<Need>, Refusal> {
        if let Some(spread) = queue.traits.spread.filter(|_| !job.was_sent()) {
            let Some(counts) = stock.spreads.get(&queue.submission) else {
                return Ok(Some(Need::Spread(queue.submission)));
            };
            let had = counts.by_host.get(&self.caller.host.id).copied().unwrap_or(0);
            require(spread.has_room(had, counts.with_extra), Refusal::SpreadFull { had })?;
        }
        // A task that the server has given up may still be running there.
        let is_empty = self.in_progress.count(None, None) == 0 && self.request.held.as_ref().is_none_or(Vec::is_empty);
        if !offer.terms.exclusive || is_empty {
            return Ok(None);
        }
        let (now, earlier) = (self.setting.now, stock.reservations.get(&self.caller.host.id));
        let earlier = earlier.filter(|it| it.age(now) < 2 * Reservation::LASTS);
        require(earlier.is_none_or(|it| it.age(now) < Reservation::LASTS), Refusal::NotEmpty)?;
        let wanted = earlier
            .copied()
            .filter(|it| it.submission == queue.submission)
            .unwrap_or(Reservation { submission: queue.submission, since: now });
        match stock.vacancies.get(&(self.caller.host.id, queue.submission)) {
            None => {
                let payer = stock.standing.payer_of(queue);
                let room = payer.and_then(|it| it.room_for(offer.terms.cores, offer.terms.devices));
                Ok(Some(Need::Vacancy(wanted, room.map_or(u64::MAX, |room| room.tasks))))
            }
            Some(false) => Err(Refusal::NotEmpty),
            Some(true) => {
                self.budget.close();
                self.served.reserved = true;
                Err(Refusal::Reserved)
            }
        }
    }

    /// Call it before the instance is marked as sent.
    pub(crate) fn count_in_spread(&self, job: &Job, counts: Option<&mut SpreadCounts>) {
        if let Some((spread, counts)) = job.traits.spread.zip(counts).filter(|_| !job.was_sent()) {
            let had = counts.by_host.entry(self.caller.host.id).or_default();
            counts.with_extra += u64::from(*had == spread.even_share());
            *had += 1;
        }
    }
}
