//! Spreads requests over several queues, whose rounds run side by side. While one round waits for the database,
//! another is decided.

use super::{Round, RoundError, Rounds};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// With fewer requests than this in hand, all share one queue. Its rounds then never find each other's jobs locked,
/// which would leave a host without work when a batch is small.
const MIN_REQUESTS_TO_SPREAD: usize = 32;

pub(crate) struct ConcurrentRounds<R: Round> {
    queues: Vec<Rounds<R>>,
    max_waiting: usize,
    hasher: RandomState,
    in_hand: Mutex<RequestsInHand>,
}

/// The requests that are waiting or being served.
#[derive(Default)]
struct RequestsInHand {
    total: usize,
    /// For the hash of each caller, its queue and the number of its requests.
    by_caller: HashMap<u64, (usize, usize)>,
}

impl RequestsInHand {
    /// Returns the queue for a new request.
    fn add(&mut self, caller: u64, queues: usize) -> usize {
        let preferred = if self.total < MIN_REQUESTS_TO_SPREAD { 0 } else { (caller % queues as u64) as usize };
        let (queue, requests) = self.by_caller.entry(caller).or_insert((preferred, 0));
        *requests += 1;
        self.total += 1;
        *queue
    }

    fn remove(&mut self, caller: u64) {
        self.total -= 1;
        if let Some((queue, requests @ 2..)) = self.by_caller.remove(&caller) {
            self.by_caller.insert(caller, (queue, requests - 1));
        }
    }
}

/// Counts a request as in hand until it is dropped.
struct Ticket<'a, R: Round> {
    rounds: &'a ConcurrentRounds<R>,
    caller: u64,
}

impl<R: Round> Drop for Ticket<'_, R> {
    fn drop(&mut self) {
        self.rounds.in_hand().remove(self.caller);
    }
}

impl<R: Round> ConcurrentRounds<R> {
    /// At most `max_waiting` requests wait in all the queues together.
    pub(crate) fn new(queues: Vec<Rounds<R>>, max_waiting: u32) -> ConcurrentRounds<R> {
        let max_waiting = max_waiting as usize;
        ConcurrentRounds { queues, max_waiting, hasher: RandomState::new(), in_hand: Mutex::default() }
    }

    /// The requests that one caller awaits share a queue, so that rounds seldom wait for each other's hosts or count
    /// against the same account's limits. Correctness rests on the database's locks, as it does between servers.
    pub(crate) async fn join(&self, caller: &str, input: R::Input) -> Result<R::Output, RoundError> {
        if self.queues.iter().map(Rounds::waiting).sum::<usize>() >= self.max_waiting {
            return Err(RoundError::Busy);
        }
        let caller = self.hasher.hash_one(caller);
        let queue = self.in_hand().add(caller, self.queues.len());
        let _ticket = Ticket { rounds: self, caller };
        self.queues[queue].join(input).await
    }

    fn in_hand(&self) -> MutexGuard<'_, RequestsInHand> {
        self.in_hand.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_requests_are_spread_and_a_caller_stays_in_one_queue_until_it_is_answered() {
        let mut in_hand = RequestsInHand::default();
        assert!((1..=32).all(|caller| in_hand.add(caller, 3) == 0));
        assert_eq!([100, 101, 102, 1].map(|caller| in_hand.add(caller, 3)), [1, 2, 0, 0]);
        in_hand.remove(1);
        assert_eq!(in_hand.add(1, 3), 0);
        in_hand.remove(1);
        in_hand.remove(1);
        assert_eq!(in_hand.add(1, 3), 1);
        (1..=32).chain(100..=102).for_each(|caller| in_hand.remove(caller));
        assert_eq!((in_hand.total, in_hand.by_caller.len()), (0, 0));
    }
}
