//! Keeps a job of a later stage from running until its parents have their answers.

use crate::Job;
use muster_config::Config;
use muster_protocol::Time;

/// Why an undecided job has no instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// A parent has not finished.
    Waiting,
    /// A parent has failed, was cancelled or is held itself, or its output cannot be passed on.
    Held,
}

impl Wait {
    pub fn name(self) -> &'static str {
        match self {
            Wait::Waiting => "waiting",
            Wait::Held => "held",
        }
    }

    pub fn from_name(name: &str) -> Option<Wait> {
        [Wait::Waiting, Wait::Held].into_iter().find(|wait| wait.name() == name)
    }
}

impl Job {
    /// Makes the job wait or, with `None`, gives it its instances. A job that was released before first drops all that
    /// it has computed, and is left as it is if its inputs are deleted.
    pub fn follow_parents(&mut self, wait: Option<Wait>, config: &Config, now: Time) {
        if self.progress.wait.is_some() || self.reset() {
            self.progress.wait = wait;
            self.transition(config, now);
        }
    }

    /// Makes the job due for the deleter if only a later stage may have kept its outputs.
    pub fn review_files(&mut self, now: Time) {
        let retention = self.retention;
        let may_expire = retention.outputs_released || retention.fetched_at.is_some() || self.progress.failures.any();
        if retention.cleared_at.is_none() && may_expire {
            self.schedule_deletion(now);
        }
    }
}
