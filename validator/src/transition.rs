//! Brings a job up to date after anything has happened to it.

use crate::InstanceState::{Failed, InProgress, NeverChecked, NoReply, NotNeeded, Rejected, Unchecked, Unsent};
use crate::{Failures, Instance, InstanceState, Job};
use muster_protocol::Time;
use muster_protocol::codes::exit_status;

impl Job {
    /// Expires overdue instances, then asks for validation, makes more instances or gives up, as is due.
    pub fn transition(&mut self, now: Time) {
        for instance in &mut self.instances {
            if instance.state == InProgress && instance.assignment.is_some_and(|sent| sent.expires_at < now) {
                instance.state = NoReply;
            }
        }
        let can_validate = !self.progress.failures.any()
            && self.count(|state| state == Unchecked) > 0
            && (self.progress.canonical.is_some() || self.count(InstanceState::awaits_verdict) >= self.limits.quorum);
        self.progress.validate_at = can_validate.then(|| self.progress.validate_at.unwrap_or(now));
        // A quorum that is already in hand is heard before the job is given up for its errors.
        if !self.progress.is_decided() && !can_validate {
            self.replenish();
        }
        if self.progress.is_decided() {
            self.wind_up(now);
        }
    }

    /// A job that already has its answer keeps it.
    pub fn cancel(&mut self, now: Time) {
        if !self.progress.is_decided() {
            self.progress.failures.add(Failures::CANCELLED);
            self.transition(now);
        }
    }

    /// Gives up an instance in progress that its host no longer has.
    pub fn write_off(&mut self, number: u32, state: InstanceState, now: Time) {
        if let Some(instance) = self.instance_mut(number).filter(|instance| instance.state == InProgress) {
            instance.state = state;
            self.transition(now);
        }
    }

    pub fn mark_assimilated(&mut self) {
        (self.progress.assimilated, self.progress.assimilate_at) = (true, None);
    }

    fn replenish(&mut self) {
        let alive = self.count(|state| matches!(state, Unsent | InProgress) || state.awaits_verdict());
        let missing = self.progress.replicas.saturating_sub(alive);
        let room = self.limits.max_instances.saturating_sub(self.instances.len() as u32);
        if self.instances.iter().filter(|instance| counts_as_error(instance)).count() as u32 > self.limits.max_errors {
            self.progress.failures.add(Failures::TOO_MANY_ERRORS);
        }
        if missing > 0 && room == 0 {
            self.progress.failures.add(Failures::TOO_MANY_INSTANCES);
        }
        if !self.progress.failures.any() {
            let next = self.instances.last().map_or(0, |last| last.number + 1);
            self.instances.extend((next..next + missing.min(room)).map(Instance::unsent));
        }
    }

    fn wind_up(&mut self, now: Time) {
        self.restate(|state| state == Unsent, NotNeeded);
        if self.progress.failures.any() {
            self.restate(InstanceState::awaits_verdict, NeverChecked);
        }
        if !self.progress.assimilated {
            self.progress.assimilate_at.get_or_insert(now);
        }
    }
}

/// A volunteer's abort says nothing about the job.
fn counts_as_error(instance: &Instance) -> bool {
    let aborted = instance.returned.is_some_and(|report| report.exit_status == exit_status::ABORTED_BY_VOLUNTEER);
    instance.state == Rejected || (instance.state == Failed && !aborted)
}
