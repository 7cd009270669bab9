//! Holds the placements that last beyond one request: the spread of a submission's jobs over hosts, and the
//! reservations of whole hosts for exclusive jobs.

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

impl SpreadCounts {
    /// Counts a job towards the host's part of the spread. Call this before the instance is marked as sent.
    pub(crate) fn count(&mut self, job: &Job, host: HostId) {
        if let Some(spread) = job.attributes.spread.filter(|_| !job.was_sent()) {
            let had = self.by_host.entry(host).or_default();
            self.with_extra += u64::from(*had == spread.even_share());
            *had += 1;
        }
    }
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

    pub(crate) fn has_expired(self, now: Time) -> bool {
        now.since(self.since) >= Reservation::DURATION
    }

    /// Returns the reservation to seek for a host that has had `earlier`, or `None` while the host must get other work.
    pub(crate) fn next(earlier: Option<Reservation>, submission: SubmissionId, now: Time) -> Option<Reservation> {
        match earlier.filter(|earlier| now.since(earlier.since) < 2 * Reservation::DURATION) {
            Some(earlier) if earlier.has_expired(now) => None,
            Some(earlier) if earlier.submission == submission => Some(earlier),
            _ => Some(Reservation { submission, since: now }),
        }
    }
}

/// What a request does to its host's stored reservation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ReservationChange {
    #[default]
    Keep,
    Set(Reservation),
    End,
}

impl ReservationChange {
    /// Returns the change for a host that is considered for work and is not reserved again. A current reservation ends.
    /// An expired one is kept, which prevents the host from being reserved again at once.
    pub(crate) fn release(earlier: Option<Reservation>, now: Time) -> ReservationChange {
        match earlier {
            Some(earlier) if !earlier.has_expired(now) => ReservationChange::End,
            _ => ReservationChange::Keep,
        }
    }

    pub(crate) fn reserve(earlier: Option<Reservation>, wanted: Reservation) -> ReservationChange {
        if earlier == Some(wanted) { ReservationChange::Keep } else { ReservationChange::Set(wanted) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EARLIER: Reservation = Reservation { submission: SubmissionId(1), since: Time(0) };

    fn hour(hours: u64) -> Time {
        EARLIER.since + Duration::from_secs(hours * 3600)
    }

    #[test]
    fn a_current_reservation_ends_unless_renewed_and_an_expired_one_is_kept() {
        assert_eq!(ReservationChange::release(None, hour(1)), ReservationChange::Keep);
        assert_eq!(ReservationChange::release(Some(EARLIER), hour(23)), ReservationChange::End);
        assert_eq!(ReservationChange::release(Some(EARLIER), hour(24)), ReservationChange::Keep);
    }

    #[test]
    fn a_renewal_does_not_extend_a_reservation() {
        let renewed = Reservation::next(Some(EARLIER), EARLIER.submission, hour(23)).unwrap();
        assert_eq!(ReservationChange::reserve(Some(EARLIER), renewed), ReservationChange::Keep);
        let other = Reservation { submission: SubmissionId(2), since: hour(23) };
        assert_eq!(Reservation::next(Some(EARLIER), other.submission, hour(23)), Some(other));
        assert_eq!(ReservationChange::reserve(Some(EARLIER), other), ReservationChange::Set(other));
    }

    #[test]
    fn a_host_gets_other_work_for_a_day_after_its_reservation_expires() {
        let since = |hours| Reservation::next(Some(EARLIER), EARLIER.submission, hour(hours)).map(|next| next.since);
        assert_eq!([24, 47, 48].map(since), [None, None, Some(hour(48))]);
    }
}
