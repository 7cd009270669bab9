//! Sums up what became of a job's instances, so that no reader has to walk a batch to find out.

use crate::driver::RowSet;
use muster_protocol::Time;
use muster_validator::{Instance, InstanceState, JobProgress};

/// The assignments that add the columns of [`with_outcomes`] to a row of `batches`.
pub(super) const ADD_OUTCOMES: &str = "pending_instances = pending_instances + more_pending,
    disagreed_instances = disagreed_instances + more_disagreed, valid_instances = valid_instances + more_valid,
    invalid_instances = invalid_instances + more_invalid, unverified_instances = unverified_instances + more_unverified,
    error_instances = error_instances + more_errors, no_reply_instances = no_reply_instances + more_no_reply,
    canonical_credit = canonical_credit + more_credit, total_cpu_seconds = total_cpu_seconds + more_cpu_seconds,
    last_report_at = CASE WHEN new_report_at > last_report_at THEN new_report_at ELSE last_report_at END";

/// Totals over the instances that have ended, or a change to those totals.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct OutcomeCounts {
    pending: i64,
    disagreed: i64,
    valid: i64,
    invalid: i64,
    unverified: i64,
    errors: i64,
    no_reply: i64,
    canonical_credit: f64,
    cpu_seconds: f64,
    /// The time of the latest report. It never falls.
    last_report: Time,
}

impl OutcomeCounts {
    /// Returns what one job adds to its batch's totals.
    pub(super) fn of_job(progress: JobProgress, instances: &[Instance]) -> OutcomeCounts {
        let mut counts = OutcomeCounts::default();
        for instance in instances {
            match shown_state(progress, instances, instance) {
                InstanceState::Unchecked | InstanceState::Inconclusive => counts.pending += 1,
                InstanceState::Disagreed => counts.disagreed += 1,
                InstanceState::Valid => counts.valid += 1,
                InstanceState::Invalid | InstanceState::Rejected => counts.invalid += 1,
                InstanceState::Unverified => counts.unverified += 1,
                InstanceState::Failed => counts.errors += 1,
                InstanceState::NoReply | InstanceState::Abandoned => counts.no_reply += 1,
                InstanceState::Unsent | InstanceState::InProgress => {}
                InstanceState::NotNeeded | InstanceState::NeverChecked | InstanceState::TooLate => {}
            }
            if progress.canonical == Some(instance.number) {
                counts.canonical_credit = instance.credit;
            }
            if let Some(returned) = instance.returned {
                counts.cpu_seconds += returned.cpu_seconds;
                counts.last_report = counts.last_report.max(returned.at);
            }
        }
        counts
    }

    pub(super) fn add_change(&mut self, before: OutcomeCounts, after: OutcomeCounts) {
        self.pending += after.pending - before.pending;
        self.disagreed += after.disagreed - before.disagreed;
        self.valid += after.valid - before.valid;
        self.invalid += after.invalid - before.invalid;
        self.unverified += after.unverified - before.unverified;
        self.errors += after.errors - before.errors;
        self.no_reply += after.no_reply - before.no_reply;
        self.canonical_credit += after.canonical_credit - before.canonical_credit;
        self.cpu_seconds += after.cpu_seconds - before.cpu_seconds;
        self.last_report = self.last_report.max(after.last_report);
    }
}

/// Adds the columns that [`ADD_OUTCOMES`] reads.
pub(super) fn with_outcomes<'a, T>(set: RowSet<'a, T>, change_of: fn(&T) -> OutcomeCounts) -> RowSet<'a, T> {
    set.column("more_pending", |item| change_of(item).pending)
        .column("more_disagreed", |item| change_of(item).disagreed)
        .column("more_valid", |item| change_of(item).valid)
        .column("more_invalid", |item| change_of(item).invalid)
        .column("more_unverified", |item| change_of(item).unverified)
        .column("more_errors", |item| change_of(item).errors)
        .column("more_no_reply", |item| change_of(item).no_reply)
        .column("more_credit", |item| change_of(item).canonical_credit)
        .column("more_cpu_seconds", |item| change_of(item).cpu_seconds)
        .column("new_report_at", |item| change_of(item).last_report)
}

/// What has gone wrong in the current run of a job without an answer. Each flag is a column with a partial index.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Setbacks {
    pub(super) has_errors: bool,
    pub(super) has_disagreement: bool,
}

impl Setbacks {
    pub(super) fn of_job(progress: JobProgress, instances: &[Instance]) -> Setbacks {
        let mut setbacks = Setbacks::default();
        let counts = |instance: &&Instance| progress.canonical.is_none() && instance.number >= progress.first_instance;
        for instance in instances.iter().filter(counts) {
            let state = shown_state(progress, instances, instance);
            setbacks.has_errors |= matches!(state, InstanceState::Failed | InstanceState::Rejected);
            setbacks.has_disagreement |= state == InstanceState::Disagreed;
        }
        setbacks
    }
}

/// Returns the instance's state, or `Disagreed` if it differs from the job's other results while it waits for a further
/// one. The audit holds this against the same rule in SQL.
fn shown_state(progress: JobProgress, instances: &[Instance], instance: &Instance) -> InstanceState {
    let is_inconclusive = |instance: &&Instance| instance.state == InstanceState::Inconclusive;
    let were_compared = || instances.iter().filter(is_inconclusive).count() >= progress.quorum.max(2) as usize;
    if is_inconclusive(&instance) && were_compared() { InstanceState::Disagreed } else { instance.state }
}
