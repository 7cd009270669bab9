//! When a job's files may go, and then the job itself.

use crate::InstanceState::NoReply;
use crate::{Instance, InstanceState, Job};
use muster_protocol::Time;
use std::time::Duration;

/// A job with this in its name keeps its inputs and is never purged, as on BOINC.
const KEPT_FOR_EVER: &str = "nodelete";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Keeping {
    /// When `batch fetch` first collected its outputs.
    pub fetched_at: Option<Time>,
    /// Nobody waits for its outputs: a script has had them, or its batch was retired.
    pub outputs_released: bool,
    pub inputs_released: bool,
    /// From then on none of its outputs is needed.
    pub cleared_at: Option<Time>,
    /// When the deleter is to look at it next.
    pub delete_at: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// All files stay this long after a job's last report.
    pub after_report: Duration,
    /// Fetched outputs stay this long, so that they can be fetched again, and so do a failed job's inputs.
    pub after_fetch: Duration,
    pub keep_inputs: bool,
    pub keep_outputs: bool,
}

impl Job {
    pub fn mark_fetched(&mut self, now: Time) {
        self.keeping.fetched_at.get_or_insert(now);
        self.review_files(now);
    }

    pub fn release_outputs(&mut self, now: Time) {
        self.keeping.outputs_released = true;
        self.review_files(now);
    }

    /// Lets go of what is no longer needed. False if it is too early for any of its files to go.
    pub fn let_go(&mut self, retention: Retention, now: Time) -> bool {
        let last_report = self.instances.iter().filter_map(|instance| Some(instance.returned?.at)).max();
        let earliest = last_report.map_or(now, |last| last + retention.after_report).max(now);
        let due = self.keeping.delete_at.map_or(now, |due| due.min(now));
        self.keeping.delete_at = Some(earliest).filter(|_| self.progress.assimilated);
        if self.keeping.delete_at != Some(now) {
            return false;
        }
        let is_settled = self.is_settled();
        let is_wanted = self.has_answer_in_files() && !self.keeping.outputs_released;
        let may_run_again = self.may_run_again();
        let unwanted_from = match (is_wanted, may_run_again) {
            _ if self.awaits_retirement() => None,
            (true, _) => self.keeping.fetched_at.map(|at| at + retention.after_fetch),
            (_, true) => Some(last_report.map_or(now, |last| last + retention.after_fetch)),
            _ => Some(now),
        };
        if is_settled && !retention.keep_outputs && unwanted_from.is_some_and(|from| from <= now) {
            self.keeping.cleared_at.get_or_insert(now);
        }
        let is_cleared = self.keeping.cleared_at.is_some();
        // An overdue instance may still download its inputs, and a script may need them to judge it.
        let may_be_paid = self.count(|state| state == NoReply) > 0 && self.progress.canonical.is_some() && !is_cleared;
        self.keeping.inputs_released |= is_settled
            && !may_be_paid
            && (is_cleared || !may_run_again)
            && !retention.keep_inputs
            && !self.name.contains(KEPT_FOR_EVER);
        let holds_inputs = !self.keeping.inputs_released && self.has_inputs();
        self.keeping.delete_at = match retention.keep_outputs || (retention.keep_inputs && holds_inputs) {
            true => Some(due),
            false => unwanted_from.filter(|_| is_settled && !is_cleared),
        };
        true
    }

    /// The numbers of those whose outputs nothing needs.
    pub fn spare_instances(&self) -> impl Iterator<Item = u32> {
        let is_needed = |it: &Instance| {
            it.state.awaits_report() || it.state.awaits_verdict() || Some(it.number) == self.progress.canonical
        };
        self.instances.iter().filter(move |it| self.keeping.cleared_at.is_some() || !is_needed(it)).map(|it| it.number)
    }

    pub fn can_be_purged(&self) -> bool {
        let Keeping { cleared_at, delete_at, .. } = self.keeping;
        cleared_at.is_some() && delete_at.is_none() && self.is_settled() && !self.name.contains(KEPT_FOR_EVER)
    }

    /// Whether a success that comes now has nothing left to be judged by.
    pub fn is_past_comparing(&self) -> bool {
        self.has_files() && self.progress.canonical.is_some() && self.keeping.cleared_at.is_some()
    }

    /// Brings it before the deleter, once it is assimilated. One that has no files is spared that.
    pub(crate) fn review_files(&mut self, now: Time) {
        if self.has_files() {
            self.keeping.delete_at = self.progress.assimilated.then_some(now);
        } else if self.is_settled() && !self.awaits_retirement() {
            self.keeping.cleared_at.get_or_insert(now);
        }
    }

    /// Its submitter may yet ask for that, and it would need its inputs.
    fn may_run_again(&self) -> bool {
        self.progress.has_failed() && !self.keeping.outputs_released && self.has_inputs()
    }

    fn awaits_retirement(&self) -> bool {
        self.traits.kept_until_retired && !self.keeping.outputs_released
    }

    fn has_files(&self) -> bool {
        self.has_inputs() || !self.layout.outputs.is_empty()
    }

    fn has_answer_in_files(&self) -> bool {
        self.progress.canonical.is_some() && !self.layout.outputs.is_empty()
    }

    fn is_settled(&self) -> bool {
        self.progress.assimilated && self.count(InstanceState::is_alive) == 0
    }
}
