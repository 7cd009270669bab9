//! Computes the order in which batches are served. Priority belongs to the batch and is not stored, so a change of
//! shares, usage or urgency rewrites no job.

use crate::resources::{DEFAULT_URGENCY, MAX_URGENCY};
use crate::{BatchPriorityInputs, Queue, Queues, RoundContext, ShareTree};
use muster_config::FairShareConfig;
use muster_model::Association;
use muster_protocol::{AssociationId, BatchId, JobId, Time};
use muster_validator::{Charge, Job};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

const FULL_AGE_SECONDS: f64 = 7.0 * 86_400.0;
/// With more associations than this, batches are ranked once for each round instead of after every charge.
const MAX_ASSOCIATIONS_TO_RERANK: usize = 1000;

/// One term of the sum that is a batch's priority.
pub struct WeightedFactor {
    pub name: &'static str,
    pub value: f64,
    pub weight: f64,
}

impl BatchPriorityInputs {
    pub fn factors(
        &self,
        tree: &ShareTree,
        fair_shares: &BTreeMap<AssociationId, f64>,
        sharing: &FairShareConfig,
        now: Time,
    ) -> [WeightedFactor; 4] {
        let weights = sharing.weights;
        // By default, age is worth at most half a fair-share rank, so that waiting never overturns fair share.
        let age_weight = weights.age.unwrap_or((50_000.0 / tree.associations.len().max(1) as f64).min(1000.0));
        let bank = tree.associations.get(&self.association).and_then(|association| tree.banks.get(&association.bank));
        [
            ("fair_share", fair_shares.get(&self.association).copied().unwrap_or(1.0), weights.fair_share),
            ("urgency", f64::from(self.urgency) - f64::from(DEFAULT_URGENCY), weights.urgency),
            ("age", (now.since(self.submitted_at).as_secs_f64() / FULL_AGE_SECONDS).min(1.0), age_weight),
            ("bank", bank.map_or(0.0, |bank| bank.priority), weights.bank),
        ]
        .map(|(name, value, weight)| WeightedFactor { name, value, weight })
    }
}

pub fn priority(factors: &[WeightedFactor]) -> i64 {
    factors.iter().map(|factor| factor.value * factor.weight).sum::<f64>().round() as i64
}

struct RankedBatch {
    /// The batch's index among the open batches.
    index: usize,
    association: AssociationId,
    /// Whether the batch goes before all others, whatever its priority.
    is_urgent: bool,
    /// The sum of the factors other than fair share, which do not change during a round.
    fixed_part: f64,
    priority: i64,
}

/// A round's priority state: the fair-share tree, including the round's own charges, and the resulting batch order.
#[derive(Default)]
pub struct PriorityState {
    pub(crate) tree: ShareTree,
    fair_shares: BTreeMap<AssociationId, f64>,
    /// The open batches in the order of service. Empty if the batches are served oldest first.
    order: Vec<RankedBatch>,
    /// A counter that increases whenever the order changes.
    pub(crate) revision: u64,
    /// The last known charge for each instance of each job.
    charged: HashMap<JobId, Vec<Option<Charge>>>,
}

impl PriorityState {
    pub fn new(tree: ShareTree, round: RoundContext<'_>) -> PriorityState {
        let mut state = PriorityState { tree, ..PriorityState::default() };
        state.rank(round);
        state
    }

    /// How many open batches are served before this one.
    pub fn ahead_of(&self, batch: BatchId, queues: &Queues) -> usize {
        (0..queues.by_batch.len())
            .position(|index| queues.by_batch[self.batch_at(index)][0].batch == batch)
            .unwrap_or(0)
    }

    /// Returns the association that is charged for the queue's jobs, or `None` if the round did not load the tree.
    pub(crate) fn association_of(&self, queue: &Queue) -> Option<&Association> {
        self.tree.associations.get(&queue.attributes.association())
    }

    pub(crate) fn batch_at(&self, index: usize) -> usize {
        self.order.get(index).map_or(index, |batch| batch.index)
    }

    pub(crate) fn record_charges(&mut self, job: &Job) {
        if !self.tree.associations.is_empty() {
            self.charged
                .entry(job.id)
                .or_insert_with(|| job.instances.iter().map(|instance| job.charge(instance)).collect());
        }
    }

    /// Charges the job's association for changes to the job's instances since their charges were last recorded.
    pub(crate) fn update_charges(&mut self, job: &Job, round: RoundContext<'_>) {
        let association = self.tree.associations.get_mut(&job.attributes.association());
        let Some((association, before)) = association.zip(self.charged.get_mut(&job.id)) else { return };
        before.resize(job.instances.len(), None);
        for (instance, before) in job.instances.iter().zip(before) {
            let after = job.charge(instance);
            if after != *before {
                association.used.replace(*before, after, &round.project_config.config.sharing);
                *before = after;
            }
        }
        if self.tree.associations.len() <= MAX_ASSOCIATIONS_TO_RERANK {
            self.rank(round);
        }
    }

    fn rank(&mut self, round: RoundContext<'_>) {
        let sharing = &round.project_config.config.sharing;
        let queues = &round.catalog.queues;
        let fair_shares = self.tree.factors(round.now, sharing);
        if fair_shares == self.fair_shares {
            return;
        }
        if self.order.is_empty() {
            let rank = |(index, of_batch): (usize, &Vec<Arc<Queue>>)| {
                let inputs = queues.priority_inputs_of(&of_batch[0]);
                let [_, others @ ..] = inputs.factors(&self.tree, &fair_shares, sharing, round.now);
                let fixed_part = others.iter().map(|factor| factor.value * factor.weight).sum();
                let is_urgent = inputs.urgency == MAX_URGENCY;
                RankedBatch { index, association: inputs.association, is_urgent, fixed_part, priority: 0 }
            };
            self.order = queues.by_batch.iter().enumerate().map(rank).collect();
        }
        for batch in &mut self.order {
            let fair_share = fair_shares.get(&batch.association).copied().unwrap_or(1.0);
            batch.priority = (fair_share * sharing.weights.fair_share + batch.fixed_part).round() as i64;
        }
        let place = |batch: &RankedBatch| (Reverse((batch.is_urgent, batch.priority)), batch.index);
        if !self.order.is_sorted_by_key(place) {
            // Each association's batches stay in order, and a stable sort is quick on such runs.
            self.order.sort_by_key(place);
            self.revision += 1;
        }
        self.fair_shares = fair_shares;
    }
}
