//! Remembers which hosts were idle when each batch *opened*, which is when it began to have jobs to send.

use super::{Queue, Queues};
use crate::resources::HELD_URGENCY;
use muster_protocol::{BatchId, HostId, Resource, Time};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

/// A host that its last reply left with idle devices, and asked to call again.
#[derive(Clone, Copy, Debug)]
pub struct IdleHost {
    pub id: HostId,
    pub cores: u32,
    pub coprocessors: u32,
    /// The host is no longer expected after this time.
    pub expected_by: Time,
}

impl IdleHost {
    pub(crate) fn devices(&self, resource: &Resource) -> u32 {
        if resource.is_cpu() { self.cores } else { self.coprocessors }
    }
}

/// The counts of a batch's instances.
#[derive(Clone, Copy, Debug, Default)]
pub struct InstanceCounts {
    pub unsent: u64,
    pub in_progress: u64,
}

/// How things stood when a batch opened.
#[derive(Clone, Debug)]
pub struct Opening {
    pub(crate) at: Time,
    pub(crate) idle_hosts: Arc<[IdleHost]>,
    /// The batch's instances that were in progress already.
    pub(crate) in_progress: u64,
    /// The unsent instances of all the batches that fit the same hosts, including this one.
    pub(crate) similar_unsent: u64,
}

impl Queues {
    /// Returns the untargeted queues, except those that are on hold.
    fn on_offer(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.by_batch.iter().flatten().filter(|queue| self.priority_inputs_of(queue).urgency != HELD_URGENCY)
    }

    pub fn batches_on_offer(&self) -> BTreeSet<BatchId> {
        self.on_offer().map(|queue| queue.batch).collect()
    }

    /// Describes the opening of the batches in `opened`. `counts` must cover all the batches on offer.
    pub fn openings(
        &self,
        opened: &BTreeSet<BatchId>,
        counts: &HashMap<BatchId, InstanceCounts>,
        idle_hosts: &Arc<[IdleHost]>,
        now: Time,
    ) -> HashMap<BatchId, Opening> {
        let counts_of = |batch| counts.get(&batch).copied().unwrap_or_default();
        let kinds: HashSet<_> =
            self.on_offer().filter_map(|queue| Some((*self.kinds.get(&queue.id)?, queue.batch))).collect();
        let mut unsent_by_kind = HashMap::<_, u64>::new();
        for &(kind, batch) in &kinds {
            *unsent_by_kind.entry(kind).or_default() += counts_of(batch).unsent;
        }
        let open = |&batch: &BatchId| {
            let InstanceCounts { unsent, in_progress } = counts_of(batch);
            (batch, Opening { at: now, idle_hosts: idle_hosts.clone(), in_progress, similar_unsent: unsent })
        };
        let mut openings: HashMap<_, _> = opened.iter().map(open).collect();
        for (kind, batch) in &kinds {
            if let Some(opening) = openings.get_mut(batch) {
                opening.similar_unsent = opening.similar_unsent.max(unsent_by_kind[kind]);
            }
        }
        openings
    }
}
