//! Brings a job up to date after anything has happened to it.

use crate::InstanceState::{Failed, InProgress, NoReply, NotNeeded, Rejected, TooLate, Unchecked, Unsent};
use crate::{EventKind, Failures, Instance, InstanceState, Job, Lane};
use muster_config::Config;
use muster_protocol::codes::exit_status;
use muster_protocol::{Time, VersionId};
use std::time::Duration;

impl Job {
    /// Makes the job due for validation, creates more instances or gives up, as its state requires.
    pub fn transition(&mut self, config: &Config, now: Time) {
        if self.is_too_late_to_compare() {
            self.set_state_where(InstanceState::awaits_verdict, TooLate);
        }
        let progress = self.progress;
        let can_validate = !progress.failures.any()
            && self.count(|state| state == Unchecked) > 0
            && (progress.canonical.is_some() || self.count(InstanceState::awaits_verdict) >= progress.quorum);
        self.progress.validate_at = can_validate.then(|| progress.validate_at.unwrap_or(now));
        // A complete quorum is validated before the job is given up for its errors.
        if !self.progress.is_decided() && !can_validate && progress.wait.is_none() {
            self.create_missing_instances(config);
        }
        if self.progress.is_decided() {
            self.finish(now);
        }
    }

    /// The numbers of the instances that are in progress past their deadline.
    pub fn overdue_instances(&self, now: Time) -> Vec<u32> {
        let is_overdue = |instance: &&Instance| {
            instance.state == InProgress
                && instance.assignment.as_ref().is_some_and(|assignment| assignment.expires_at < now)
        };
        self.instances.iter().filter(is_overdue).map(|instance| instance.number).collect()
    }

    pub fn expire(&mut self, config: &Config, now: Time) {
        for number in self.overdue_instances(now) {
            self.give_up_instance(number, NoReply, config, now);
        }
    }

    /// Gives up an instance, if it is in progress.
    pub fn give_up_instance(&mut self, number: u32, state: InstanceState, config: &Config, now: Time) {
        let Some(instance) = self.instance_mut(number).filter(|instance| instance.state == InProgress) else { return };
        instance.state = state;
        // A host is penalised once for a group, and not for dropping an instance of a failed or cancelled job.
        if state == NoReply && !instance.is_follower() && !self.progress.failures.any() {
            self.record_event(number, EventKind::TimedOut { seconds_allowed: self.cost.time_allowed.as_secs_f64() });
        }
        self.transition(config, now);
    }

    /// Cancels the job. A job that already has its answer keeps it.
    pub fn cancel(&mut self, config: &Config, now: Time) {
        if !self.progress.is_decided() {
            self.progress.failures.add(Failures::CANCELLED);
            self.transition(config, now);
        }
    }

    /// Binds the job's other instances to the redundancy class or the version of the instance being sent.
    pub fn commit_to(&mut self, class: Option<u32>, version: Option<VersionId>) {
        let lane = self.progress.lane;
        let class = lane.class.or(class);
        let version = lane.version.or(version);
        if (class, version) != (lane.class, lane.version) {
            self.enter_lane(Lane { class, version, kind: None, ..lane });
        }
    }

    /// Whether the job is to run only once, which requires a trusted host.
    pub fn is_unreplicated(&self) -> bool {
        self.attributes.quorum_if_untrusted.is_some() && self.progress.replicas == 1
    }

    /// Raises the quorum to the one that the job needs on an untrusted host.
    pub fn replicate(&mut self, config: &Config, now: Time) {
        let quorum = self.attributes.quorum_if_untrusted.unwrap_or(self.progress.quorum);
        self.progress.quorum = quorum;
        self.progress.replicas = self.progress.replicas.max(quorum);
        self.transition(config, now);
    }

    pub fn mark_assimilated(&mut self, now: Time) {
        self.progress.assimilated = true;
        self.progress.assimilate_at = None;
        self.schedule_deletion(now);
    }

    /// Gives a running instance an `extension` if its deadline is within `window`. Its client is not told.
    pub fn extend_deadline(&mut self, number: u32, extension: Duration, window: Duration, now: Time) -> bool {
        let Some(Instance { state: InProgress, assignment: Some(assignment), .. }) = self.instance_mut(number) else {
            return false;
        };
        let is_near = (now..=now + window).contains(&assignment.expires_at);
        if is_near {
            assignment.expires_at = assignment.expires_at + extension;
        }
        is_near
    }

    /// Adds one instance beyond the quorum, so that an output that cannot be validated does not block the job.
    pub(crate) fn add_extra_instance(&mut self, config: &Config) {
        let has_room = self.attempts() < self.limits.max_instances;
        if has_room && self.error_count() <= self.limits.max_errors {
            self.progress.replicas = self.progress.replicas.max(self.progress.quorum + 1);
            self.create_missing_instances(config);
        }
    }

    fn error_count(&self) -> u32 {
        self.current_instances().iter().filter(|instance| counts_as_error(instance)).count() as u32
    }

    fn create_missing_instances(&mut self, config: &Config) {
        let alive = self.count(InstanceState::is_alive);
        let missing = self.progress.replicas.saturating_sub(alive);
        let room = self.limits.max_instances.saturating_sub(self.attempts());
        let errors = self.error_count();
        if errors > self.limits.max_errors {
            self.progress.failures.add(Failures::TOO_MANY_ERRORS);
        }
        if missing > 0 && room == 0 {
            self.progress.failures.add(Failures::TOO_MANY_INSTANCES);
        }
        if missing == 0 || self.progress.failures.any() {
            return;
        }
        let mut lane = self.progress.lane;
        if self.count(|state| !matches!(state, Unsent | InProgress)) > 0 {
            let boosts = &config.reliability;
            let faultless = boosts.retry_boost == 0 && errors == 0;
            lane.boost = if faultless { boosts.faultless_retry_boost } else { boosts.retry_boost };
        }
        // With no instance left to compare against, release the class or version that produced only errors.
        let may_yet_answer = self.count(InstanceState::is_unsettled) > 0;
        if errors > 0 && !may_yet_answer && !config.dispatch.keep_commitments {
            lane.class = None;
            lane.version = None;
        }
        let next = self.next_number();
        self.instances.extend((next..next + missing.min(room)).map(Instance::unsent));
        self.enter_lane(lane);
    }

    /// Has the job join its submission's queue for `lane`.
    pub(crate) fn enter_lane(&mut self, lane: Lane) {
        self.progress.lane = Lane { requeued: true, ..lane };
        self.effects.needs_queue_entry = true;
    }

    fn finish(&mut self, now: Time) {
        self.progress.wait = None;
        self.set_state_where(|state| state == Unsent, NotNeeded);
        if self.progress.failures.any() {
            self.finalize_unvalidated();
        }
        if !self.progress.assimilated {
            self.progress.assimilate_at.get_or_insert(now);
        }
        self.schedule_deletion(now);
    }
}

/// A volunteer's abort says nothing about the job.
fn counts_as_error(instance: &Instance) -> bool {
    let aborted = instance.returned.is_some_and(|report| report.exit_status == exit_status::ABORTED_BY_VOLUNTEER);
    instance.state == Rejected || (instance.state == Failed && !aborted)
}
