//! Arranges the open queues by batch and by target.

use super::{Pauses, Queue, QueueKey, QueueRef};
use crate::resources::{DEFAULT_URGENCY, HELD_URGENCY};
use muster_protocol::{AssociationId, BatchId, Time};
use muster_validator::{JobTarget, SHORT_TASK_SECONDS};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// The properties of a batch that decide its priority.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchPriorityInputs {
    pub association: AssociationId,
    pub urgency: u8,
    pub submitted_at: Time,
}

/// The open queues, arranged so that a request looks only at the queues that are meant for its host.
#[derive(Debug, Default)]
pub struct Queues {
    /// The untargeted queues, grouped by batch, oldest batch first.
    pub(crate) by_batch: Vec<Vec<Arc<Queue>>>,
    pub(crate) by_target: HashMap<JobTarget, Vec<Arc<Queue>>>,
    priority_inputs: HashMap<BatchId, BatchPriorityInputs>,
    /// The kind of each queue. Queues of one kind fit the same versions on the same hosts, whatever their batch.
    pub(crate) kinds: HashMap<QueueRef, usize>,
    /// Whether the batches differ in association or urgency, so that the oldest is not necessarily served first.
    pub(crate) has_competing_batches: bool,
    pub has_exclusive: bool,
    pub(crate) has_shaped: bool,
    pauses: Pauses,
    /// The mean run time that the wrapper has measured for the jobs of each batch that may be grouped.
    pub(crate) task_seconds: HashMap<BatchId, f64>,
}

impl Queues {
    /// Arranges the open queues. The queues of one batch must be adjacent in `queues`.
    pub fn new(queues: Vec<Queue>, priority_inputs: HashMap<BatchId, BatchPriorityInputs>) -> Queues {
        let competitors: HashSet<_> =
            priority_inputs.values().map(|inputs| (inputs.association, inputs.urgency)).collect();
        let has_exclusive = queues.iter().any(|queue| queue.attributes.is_exclusive());
        let has_shaped = queues.iter().any(|queue| queue.attributes.shape.is_some());
        let mut arranged = Queues {
            priority_inputs,
            has_competing_batches: competitors.len() > 1,
            has_exclusive,
            has_shaped,
            ..Queues::default()
        };
        let mut kinds = HashMap::new();
        for queue in queues.into_iter().map(Arc::new) {
            let next = kinds.len();
            arranged.kinds.insert(queue.id, *kinds.entry(QueueKey::of(&queue)).or_insert(next));
            match (queue.attributes.target, arranged.by_batch.last_mut()) {
                (Some(target), _) => arranged.by_target.entry(target).or_default().push(queue),
                (None, Some(last)) if last[0].batch == queue.batch => last.push(queue),
                (None, _) => arranged.by_batch.push(vec![queue]),
            }
        }
        arranged
    }

    /// Adds the paused versions. The queues of a batch with a pause lose their kind, since a version that is withheld
    /// from them may still suit similar queues of other batches.
    pub fn with_pauses(mut self, pauses: Pauses) -> Queues {
        for queue in self.by_batch.iter().chain(self.by_target.values()).flatten() {
            if pauses.in_batches.contains_key(&queue.batch) {
                self.kinds.remove(&queue.id);
            }
        }
        Queues { pauses, ..self }
    }

    /// Adds the measured run times. The queues of a batch of short jobs lose their kind, since their estimate is their own.
    pub fn with_task_seconds(mut self, task_seconds: HashMap<BatchId, f64>) -> Queues {
        for queue in self.by_batch.iter().chain(self.by_target.values()).flatten() {
            if task_seconds.get(&queue.batch).is_some_and(|&seconds| seconds <= SHORT_TASK_SECONDS) {
                self.kinds.remove(&queue.id);
            }
        }
        Queues { task_seconds, ..self }
    }

    pub fn pauses(&self) -> &Pauses {
        &self.pauses
    }

    /// A batch that its submitter has paused counts as on hold, whatever its urgency.
    pub fn priority_inputs_of(&self, queue: &Queue) -> BatchPriorityInputs {
        let default = || BatchPriorityInputs {
            association: queue.attributes.association(),
            urgency: DEFAULT_URGENCY,
            submitted_at: Time(0),
        };
        let inputs = self.priority_inputs.get(&queue.batch).copied().unwrap_or_else(default);
        let urgency = if self.pauses.suspended.contains(&queue.batch) { HELD_URGENCY } else { inputs.urgency };
        BatchPriorityInputs { urgency, ..inputs }
    }

    /// Returns all the queues, sorted by batch.
    pub fn all(&self) -> Vec<&Arc<Queue>> {
        let mut all: Vec<_> = self.by_batch.iter().chain(self.by_target.values()).flatten().collect();
        all.sort_by_key(|queue| (queue.batch, queue.id));
        all
    }
}
