//! A memory budget shared by request bodies. Each request also has a small amount that is always available to it.

use tokio::sync::{Semaphore, SemaphorePermit};

/// A memory budget: `free_bytes_per_request` bytes for every request, and a shared pool for anything beyond that.
pub(crate) struct BodyBudget {
    free_bytes_per_request: usize,
    shared: Semaphore,
}

/// One request's share of the budget. Dropping it returns the bytes.
pub(crate) struct BudgetClaim {
    budget: &'static BodyBudget,
    permit: Option<SemaphorePermit<'static>>,
}

impl BodyBudget {
    pub(crate) const fn new(free_bytes_per_request: usize, shared: usize) -> BodyBudget {
        BodyBudget { free_bytes_per_request, shared: Semaphore::const_new(shared) }
    }

    pub(crate) fn claim(&'static self) -> BudgetClaim {
        BudgetClaim { budget: self, permit: None }
    }
}

impl BudgetClaim {
    /// Grows the claim to `bytes` in total, or returns false if the budget has no room. It never waits, because the
    /// requests that hold the budget may be slow.
    pub(crate) fn grow_to(&mut self, bytes: usize) -> bool {
        let held = self.budget.free_bytes_per_request + self.permit.as_ref().map_or(0, SemaphorePermit::num_permits);
        if bytes <= held {
            return true;
        }
        let more = u32::try_from(bytes - held).ok().and_then(|more| self.budget.shared.try_acquire_many(more).ok());
        let Some(mut more) = more else { return false };
        if let Some(earlier) = self.permit.take() {
            more.merge(earlier);
        }
        self.permit = Some(more);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_claims_share_the_room_and_cannot_shut_out_a_small_one() {
        static BUDGET: BodyBudget = BodyBudget::new(10, 100);
        let mut first = BUDGET.claim();
        let mut second = BUDGET.claim();
        assert_eq!([60, 110, 111].map(|bytes| first.grow_to(bytes)), [true, true, false]);
        assert_eq!([10, 11].map(|bytes| second.grow_to(bytes)), [true, false]);
        drop(first);
        assert!(second.grow_to(110));
    }
}
