//! Creates instances beyond a job's own rules: a spare for a slow instance, and a restart after failure.

use crate::InstanceState::InProgress;
use crate::{Assignment, Instance, Job};
use muster_config::Config;
use muster_protocol::Time;

/// Spares must leave room for the retries that errors call for.
const MAX_INSTANCES_BEYOND_REPLICAS: usize = 3;

impl Job {
    /// Adds an instance if all running instances were sent before `overdue_before`. Those may still be reported and
    /// credited. If a spare is slow too, the job may simply be long, so a further spare waits until the instances have
    /// exceeded their time limit or, without one, their estimate.
    pub fn add_spare(&mut self, overdue_before: Time, now: Time) -> bool {
        let has_spare = self.count(|state| state == InProgress) > self.progress.replicas;
        let time_limit = self.attributes.time_limit;
        self.add_spare_if(|assignment| {
            let max_seconds = time_limit.map_or(assignment.expected_seconds, |limit| limit as f64);
            assignment.sent_at < overdue_before
                && (!has_spare || now.since(assignment.sent_at).as_secs_f64() > max_seconds)
        })
    }

    /// Like [`Job::add_spare`], for a job whose hosts all seem stalled. Their estimates follow from the speeds that
    /// they claim, so the estimates do not delay a further spare.
    pub fn add_spare_for_stalled(&mut self, overdue_before: Time) -> bool {
        self.add_spare_if(|assignment| assignment.sent_at < overdue_before)
    }

    fn add_spare_if(&mut self, is_overdue: impl Fn(&Assignment) -> bool) -> bool {
        let running = || self.instances.iter().filter(|instance| instance.state == InProgress);
        let all_overdue = running().filter_map(|instance| instance.assignment.as_ref()).all(is_overdue);
        let is_waiting = !self.progress.is_decided() && self.progress.validate_at.is_none() && !self.has_unsent();
        let max_instances = (self.progress.replicas as usize + MAX_INSTANCES_BEYOND_REPLICAS)
            .min(self.limits.max_instances as usize - 1);
        let has_room = (self.attempts() as usize) < max_instances && self.attributes.target.is_none();
        let is_added = is_waiting && running().count() > 0 && all_overdue && has_room;
        if is_added {
            self.instances.push(Instance::unsent(self.next_number()));
            self.enter_lane(self.progress.lane);
        }
        is_added
    }

    /// Lets hosts that have only failed an unfinished job receive it again, since a small project may have no others. A
    /// host that holds or has answered the job still gets no other instance. Returns false if nothing was forgotten.
    pub fn forget_errors(&mut self) -> bool {
        let is_active = |instance: &&Instance| instance.state.is_alive() || instance.state.awaits_report();
        let current = self.current_instances();
        let Some(&Instance { number: first, .. }) = current.iter().find(is_active) else { return false };
        let has_errors = current.iter().any(|instance| instance.number < first);
        let is_forgotten = has_errors && self.has_unsent() && !self.progress.is_decided();
        if is_forgotten {
            self.progress.first_instance = first;
            self.enter_lane(self.progress.lane);
        }
        is_forgotten
    }

    /// Restarts a failed job with `replicas` instances. Its earlier instances no longer count against any limit, and
    /// their hosts may receive it again. The error says why the job cannot be restarted.
    pub fn restart_failed(&mut self, config: &Config, now: Time) -> Result<(), &'static str> {
        if !self.progress.assimilated {
            return Err("it is not assimilated yet");
        }
        if self.restart(config, now) { Ok(()) } else { Err("its inputs are deleted") }
    }
}
