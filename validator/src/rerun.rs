//! Runs a job again whatever its state, when its answer is lost or cannot be trusted.

use crate::InstanceState::{Abandoned, Disagreed, Inconclusive, Invalid, NeverChecked, NotNeeded, Unsent, Valid};
use crate::{Instance, InstanceState, Job, JobProgress, Lane, RetentionState};
use muster_config::Config;
use muster_protocol::{HostId, Time, UserId, VersionId};
use serde::{Deserialize, Serialize};

/// The source of distrusted instances. It is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InstanceOrigin {
    Host(HostId),
    User(UserId),
    Versions(Vec<VersionId>),
}

impl InstanceOrigin {
    fn ran(&self, instance: &Instance) -> bool {
        instance.assignment.as_ref().is_some_and(|assignment| match self {
            InstanceOrigin::Host(host) => assignment.host == *host,
            InstanceOrigin::User(user) => assignment.user == *user,
            InstanceOrigin::Versions(versions) => assignment.version.is_some_and(|version| versions.contains(&version)),
        })
    }
}

impl Job {
    /// Starts the job afresh, and drops its answer if it has one. Earlier instances no longer count against any limit,
    /// their hosts may have the job again, and those that were paid stay paid. Returns false if its inputs are deleted.
    pub fn restart(&mut self, config: &Config, now: Time) -> bool {
        let is_reset = self.reset();
        if is_reset {
            self.transition(config, now);
        }
        is_reset
    }

    pub fn can_restart(&self) -> bool {
        !self.retention.inputs_released || !self.has_inputs()
    }

    /// Like `restart`, but creates no instances.
    pub(crate) fn reset(&mut self) -> bool {
        if !self.can_restart() {
            return false;
        }
        let JobProgress { quorum, lane, replicas, wait, .. } = self.progress;
        // Each disagreement has raised the number of replicas, even if another validator has since settled it.
        let has_grown = self.count(|state| matches!(state, Inconclusive | Disagreed | Invalid | Valid)) > 0;
        let replicas = if has_grown { quorum } else { replicas };
        self.finalize_unvalidated();
        self.set_state_where(InstanceState::awaits_report, Abandoned);
        self.set_state_where(|state| state == Unsent, NotNeeded);
        let lane = Lane { class: None, version: None, kind: None, ..lane };
        self.progress =
            JobProgress { quorum, replicas, lane, wait, first_instance: self.next_number(), ..JobProgress::default() };
        self.retention = RetentionState::default();
        true
    }

    /// Whether `origin` contributed to the job's answer or failure, or may still do so.
    pub fn depends_on(&self, origin: &InstanceOrigin) -> bool {
        let mut states =
            self.current_instances().iter().filter(|instance| origin.ran(instance)).map(|instance| instance.state);
        if self.progress.canonical.is_some() {
            states.any(|state| state == Valid)
        } else if self.progress.failures.any() {
            self.progress.has_failed() && states.next().is_some()
        } else {
            states.any(InstanceState::is_unsettled)
        }
    }

    /// Gives up the instances that hosts are running with these versions. An undecided job also drops its results of
    /// those versions, and may then be sent with any other.
    pub fn abort_versions(&mut self, versions: &[VersionId], config: &Config, now: Time) {
        let origin = InstanceOrigin::Versions(versions.into());
        if !self.progress.is_decided() && self.attributes.broadcast.is_none() {
            self.rerun_without(&origin, config, now);
        }
        let aborted = self.instances.iter().filter(|instance| origin.ran(instance)).map(|instance| instance.number);
        for number in Vec::from_iter(aborted) {
            self.give_up_instance(number, Abandoned, config, now);
        }
    }

    /// Replaces what `origin` has contributed. An undecided job keeps the work of other hosts. Returns false if the
    /// job's inputs are deleted.
    pub fn rerun_without(&mut self, origin: &InstanceOrigin, config: &Config, now: Time) -> bool {
        let has_other_work =
            self.current_instances().iter().any(|instance| instance.state.is_unsettled() && !origin.ran(instance));
        if self.progress.is_decided() || !has_other_work {
            return self.restart(config, now);
        }
        for instance in self.instances.iter_mut().filter(|each| each.state.is_unsettled() && origin.ran(each)) {
            instance.state = if instance.state.awaits_report() { Abandoned } else { NeverChecked };
        }
        self.transition(config, now);
        // The job may have had no room for a replacement.
        if self.progress.has_failed() { self.restart(config, now) } else { true }
    }
}
