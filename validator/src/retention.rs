//! Decides when a job's files may be deleted, and when the job may be purged.

use crate::InstanceState::{Disagreed, NeverChecked, NoReply};
use crate::{Instance, InstanceState, Job};
use muster_protocol::Time;
use std::time::Duration;

/// A job with this in its name keeps its inputs and is never purged, as on BOINC.
const NO_DELETE_MARKER: &str = "nodelete";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RetentionState {
    /// When the submitter first fetched the job's outputs.
    pub fetched_at: Option<Time>,
    /// Nobody waits for the outputs: an assimilator has processed them, or the submitter has released them.
    pub outputs_released: bool,
    pub inputs_released: bool,
    /// The time from which none of the job's outputs is needed.
    pub cleared_at: Option<Time>,
    /// When the job is next due for the deleter.
    pub delete_at: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
pub struct RetentionPolicy {
    /// All files stay this long after a job's last report.
    pub after_report: Duration,
    /// How long a job's files stay after it was fetched, failed or was cancelled. With `None` they stay until they are
    /// released.
    pub after_fetch: Option<Duration>,
    pub keep_inputs: bool,
    pub keep_outputs: bool,
    /// A later stage has yet to take the job's answer. It makes the job due again once it has.
    pub keep_answer: bool,
}

impl RetentionState {
    /// The `delete_at` of a job whose files would be deleted if the admin set a retention period. The deleter finds
    /// such jobs by this value.
    pub const AWAITS_RETENTION_PERIOD: Time = Time(Time::NEVER.0 - 2000);
}

impl Job {
    pub fn mark_fetched(&mut self, now: Time) {
        self.retention.fetched_at.get_or_insert(now);
        self.schedule_deletion(now);
    }

    pub fn release_outputs(&mut self, now: Time) {
        self.retention.outputs_released = true;
        self.schedule_deletion(now);
    }

    /// Marks the files that are no longer needed. Returns false if it is too early to delete any of the job's files.
    pub fn release_unneeded_files(&mut self, policy: RetentionPolicy, now: Time) -> bool {
        let last_report = self.instances.iter().filter_map(|instance| Some(instance.returned?.at)).max();
        let earliest = last_report.map_or(now, |last| last + policy.after_report).max(now);
        let due = self.retention.delete_at.map_or(now, |due| due.min(now));
        self.retention.delete_at = self.progress.assimilated.then_some(earliest);
        if self.retention.delete_at != Some(now) {
            return false;
        }
        let is_finished = self.is_finished();
        let needed_until = self.files_needed_until(policy.after_fetch, now).filter(|_| !policy.keep_answer);
        let is_expired = is_finished && needed_until.is_some_and(|until| until <= now);
        if is_expired && !policy.keep_outputs {
            self.retention.cleared_at.get_or_insert(now);
        }
        let is_cleared = self.retention.cleared_at.is_some();
        // An overdue instance may still download its inputs, and a script may need them to validate it.
        let may_be_paid = self.count(|state| state == NoReply) > 0 && self.progress.canonical.is_some() && !is_cleared;
        let may_run_again = self.is_kept_for_submitter() && !is_expired && !is_cleared;
        let can_release_inputs = is_finished && !may_be_paid && !may_run_again && !self.name.contains(NO_DELETE_MARKER);
        self.retention.inputs_released |= can_release_inputs && !policy.keep_inputs;
        let skips_inputs = can_release_inputs && !self.retention.inputs_released && self.has_inputs();
        self.retention.delete_at = if policy.keep_outputs || skips_inputs {
            Some(due)
        } else if is_finished && !is_cleared {
            needed_until
        } else {
            None
        };
        true
    }

    /// Returns the numbers of the instances whose outputs are no longer needed.
    pub fn instances_with_unneeded_outputs(&self) -> impl Iterator<Item = u32> {
        let canonical = self.progress.canonical;
        let is_needed = move |instance: &Instance| {
            // The differing outputs of a job without an answer can be fetched, and validated again.
            let is_candidate = canonical.is_none() && matches!(instance.state, Disagreed | NeverChecked);
            instance.state.is_unsettled() || Some(instance.number) == canonical || is_candidate
        };
        let is_cleared = self.retention.cleared_at.is_some();
        self.instances.iter().filter(move |instance| is_cleared || !is_needed(instance)).map(|instance| instance.number)
    }

    pub fn can_be_purged(&self) -> bool {
        let RetentionState { cleared_at, delete_at, .. } = self.retention;
        cleared_at.is_some() && delete_at.is_none() && self.is_finished() && !self.name.contains(NO_DELETE_MARKER)
    }

    /// Whether the canonical outputs are released for deletion, so that a late success cannot be compared with them.
    pub fn is_too_late_to_compare(&self) -> bool {
        self.has_files() && self.progress.canonical.is_some() && self.retention.cleared_at.is_some()
    }

    /// Makes the job due for the deleter once it is assimilated. A job without files skips the deleter.
    pub(crate) fn schedule_deletion(&mut self, now: Time) {
        if self.has_files() {
            self.retention.delete_at = self.progress.assimilated.then_some(now);
        } else if self.is_finished() && !self.awaits_retirement() {
            self.retention.cleared_at.get_or_insert(now);
        }
    }

    /// Returns until when the job's files are needed, or `None` until the submitter fetches or releases its outputs.
    fn files_needed_until(&self, period: Option<Duration>, now: Time) -> Option<Time> {
        if self.awaits_retirement() {
            return None;
        }
        if !self.is_kept_for_submitter() {
            return Some(now);
        }
        let start = match self.progress.canonical {
            Some(_) => self.retention.fetched_at?,
            None => self.last_report_or_deadline().unwrap_or_default(),
        };
        Some(period.map_or(RetentionState::AWAITS_RETENTION_PERIOD, |period| start + period))
    }

    /// Whether the submitter may still fetch the job's outputs or run it again, which needs its inputs.
    fn is_kept_for_submitter(&self) -> bool {
        !self.retention.outputs_released && (self.has_canonical_outputs() || self.progress.failures.any())
    }

    fn last_report_or_deadline(&self) -> Option<Time> {
        let end = |instance: &Instance| match instance.returned {
            Some(report) => Some(report.at),
            None => Some(instance.assignment.as_ref()?.expires_at),
        };
        self.instances.iter().filter_map(end).max()
    }

    fn awaits_retirement(&self) -> bool {
        self.attributes.kept_until_retired && !self.retention.outputs_released
    }

    fn has_files(&self) -> bool {
        self.has_inputs() || !self.layout.outputs.is_empty()
    }

    fn has_canonical_outputs(&self) -> bool {
        self.progress.canonical.is_some() && !self.layout.outputs.is_empty()
    }

    fn is_finished(&self) -> bool {
        self.progress.assimilated && self.count(InstanceState::is_alive) == 0
    }
}
