//! Keeps each batch's counts of jobs and instances up to date.

use super::outcome_counts::{ADD_OUTCOMES, OutcomeCounts, with_outcomes};
use crate::driver::{Row, RowSet};
use crate::{Result, Session};
use muster_protocol::BatchId;
use muster_validator::{Instance, InstanceState, JobProgress, Wait};

/// Counts of a batch's jobs, and of its unsent and in-progress instances, or a change to those counts.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct BatchCounts {
    validated: i64,
    failed: i64,
    cancelled: i64,
    assimilated: i64,
    waiting: i64,
    held: i64,
    unsent: i64,
    in_progress: i64,
    outcomes: OutcomeCounts,
    /// How many numbers of the feed are given out. It never falls.
    pub(super) finished: i64,
    /// The count and the sum of newly measured run times.
    pub(super) timed_tasks: i64,
    pub(super) timed_micros: i64,
}

impl BatchCounts {
    /// Returns what one job adds to its batch's counts.
    pub(super) fn of_job(progress: JobProgress, instances: &[Instance]) -> BatchCounts {
        let count = |state| instances.iter().filter(|instance| instance.state == state).count() as i64;
        BatchCounts {
            validated: progress.canonical.is_some().into(),
            failed: progress.has_failed().into(),
            cancelled: progress.is_cancelled().into(),
            assimilated: progress.assimilated.into(),
            waiting: (progress.wait == Some(Wait::Waiting)).into(),
            held: (progress.wait == Some(Wait::Held)).into(),
            unsent: count(InstanceState::Unsent),
            in_progress: count(InstanceState::InProgress),
            outcomes: OutcomeCounts::of_job(progress, instances),
            ..BatchCounts::default()
        }
    }

    /// Whether this change leaves fewer jobs decided.
    pub(super) fn reopens(&self) -> bool {
        self.validated + self.failed + self.cancelled < 0
    }

    pub(super) fn add_change(&mut self, before: BatchCounts, after: BatchCounts) {
        self.validated += after.validated - before.validated;
        self.failed += after.failed - before.failed;
        self.cancelled += after.cancelled - before.cancelled;
        self.assimilated += after.assimilated - before.assimilated;
        self.waiting += after.waiting - before.waiting;
        self.held += after.held - before.held;
        self.unsent += after.unsent - before.unsent;
        self.in_progress += after.in_progress - before.in_progress;
        self.outcomes.add_change(before.outcomes, after.outcomes);
    }
}

impl Session {
    /// Adds to the batches' counts. Returns the rows that the feed and [`Session::store_observations`] need.
    pub(super) async fn add_to_batch_counts(&self, deltas: Vec<(BatchId, BatchCounts)>) -> Result<Vec<Row>> {
        let or_fail = self.dialect().or_fail();
        let add = format!(
            "UPDATE {or_fail} batches SET validated = validated + more_validated, failed = failed + more_failed,
            cancelled_tasks = cancelled_tasks + more_cancelled, assimilated = assimilated + more_assimilated,
            waiting_tasks = waiting_tasks + more_waiting, held_tasks = held_tasks + more_held,
            unsent = unsent + more_unsent, in_progress = in_progress + more_in_progress,
            last_finished = last_finished + more_finished, {ADD_OUTCOMES},
            timed_tasks = timed_tasks + more_timed_tasks, timed_micros = timed_micros + more_timed_micros
            FROM given WHERE batches.id = given.id
            RETURNING batches.id, validated, trial, last_finished, timed_tasks, timed_micros, task_micros"
        );
        let set = RowSet::of(&deltas)
            .column("id", |(batch, _)| *batch)
            .column("more_validated", |(_, delta)| delta.validated)
            .column("more_failed", |(_, delta)| delta.failed)
            .column("more_cancelled", |(_, delta)| delta.cancelled)
            .column("more_assimilated", |(_, delta)| delta.assimilated)
            .column("more_waiting", |(_, delta)| delta.waiting)
            .column("more_held", |(_, delta)| delta.held)
            .column("more_unsent", |(_, delta)| delta.unsent)
            .column("more_in_progress", |(_, delta)| delta.in_progress)
            .column("more_finished", |(_, delta)| delta.finished)
            .column("more_timed_tasks", |(_, delta)| delta.timed_tasks)
            .column("more_timed_micros", |(_, delta)| delta.timed_micros);
        self.query_set(&add, with_outcomes(set, |(_, delta)| delta.outcomes)).await
    }
}
