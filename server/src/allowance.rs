//! Bounds the memory that requests' bodies take together. Each has a little that nobody can take from it.

use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) struct Allowance {
    free_for_each: usize,
    shared: Semaphore,
}

/// Gives back what it took when it is dropped.
pub(crate) struct Claim {
    allowance: &'static Allowance,
    taken: Option<SemaphorePermit<'static>>,
}

impl Allowance {
    pub(crate) const fn new(free_for_each: usize, shared: usize) -> Allowance {
        Allowance { free_for_each, shared: Semaphore::const_new(shared) }
    }

    pub(crate) fn claim(&'static self) -> Claim {
        Claim { allowance: self, taken: None }
    }
}

impl Claim {
    /// False if others have left no room for that many bytes in all. It never waits, since they may be slow.
    pub(crate) fn grow_to(&mut self, bytes: usize) -> bool {
        let held = self.allowance.free_for_each + self.taken.as_ref().map_or(0, SemaphorePermit::num_permits);
        if bytes <= held {
            return true;
        }
        let more = u32::try_from(bytes - held).ok().and_then(|more| self.allowance.shared.try_acquire_many(more).ok());
        let Some(mut more) = more else { return false };
        self.taken.take().into_iter().for_each(|earlier| more.merge(earlier));
        self.taken = Some(more);
        true
    }

    pub(crate) fn release(&mut self) {
        self.taken = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_claims_share_the_room_and_cannot_shut_out_a_small_one() {
        static ALLOWANCE: Allowance = Allowance::new(10, 100);
        let [mut first, mut second] = [(); 2].map(|()| ALLOWANCE.claim());
        assert_eq!([60, 110, 111].map(|bytes| first.grow_to(bytes)), [true, true, false]);
        assert_eq!([10, 11].map(|bytes| second.grow_to(bytes)), [true, false]);
        drop(first);
        assert!(second.grow_to(110));
    }
}
