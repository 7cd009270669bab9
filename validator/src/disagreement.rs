//! Handles jobs whose outputs were compared and found to differ.

use crate::InstanceState::{Disagreed, Inconclusive, NeverChecked, Unchecked};
use crate::{Instance, InstanceState, Job, JobProgress, RetentionState};
use muster_config::Config;
use muster_protocol::Time;

impl Job {
    /// Returns the current run's instances among which no majority was found. There are none once the job is validated.
    pub fn differing_instances(&self) -> Vec<&Instance> {
        let is_differing = |instance: &&Instance| matches!(instance.state, Inconclusive | Disagreed);
        let found: Vec<_> = self.current_instances().iter().filter(is_differing).collect();
        // An instance is also inconclusive if the others were rejected and too few are left to compare.
        let were_compared = found.len() >= self.progress.quorum.max(2) as usize;
        if were_compared && self.progress.canonical.is_none() { found } else { Vec::new() }
    }

    pub fn has_disagreement(&self) -> bool {
        !self.differing_instances().is_empty()
    }

    /// Gives a final state to every successful instance that still awaits a verdict.
    pub(crate) fn finalize_unvalidated(&mut self) {
        if self.has_disagreement() {
            self.set_state_where(|state| state == Inconclusive, Disagreed);
        }
        self.set_state_where(InstanceState::awaits_verdict, NeverChecked);
    }

    /// Makes differing instances due for validation again, even if the job has failed. `has_outputs` says whether an
    /// instance's outputs are still stored. Returns false if nothing can be validated again.
    pub fn revalidate(&mut self, has_outputs: impl Fn(u32) -> bool, config: &Config, now: Time) -> bool {
        let differing = self.differing_instances();
        let has_lost_files = (self.retention.inputs_released && self.has_inputs())
            || (self.retention.cleared_at.is_some() && !self.layout.outputs.is_empty())
            || !differing.iter().all(|instance| has_outputs(instance.number));
        if differing.is_empty() || has_lost_files || self.progress.is_cancelled() {
            return false;
        }
        let JobProgress { quorum, replicas, lane, first_instance, .. } = self.progress;
        for instance in self.instances.iter_mut().filter(|instance| instance.number >= first_instance) {
            if matches!(instance.state, Inconclusive | Disagreed | NeverChecked) && has_outputs(instance.number) {
                instance.state = Unchecked;
            }
        }
        self.progress = JobProgress { quorum, replicas, lane, first_instance, ..JobProgress::default() };
        self.retention = RetentionState::default();
        self.transition(config, now);
        true
    }
}
