//! What an instance costs its submitter. The charge depends on neither memory nor the host's speed.

use crate::{Instance, InstanceState, Job};
use muster_protocol::Time;

/// The client replaces a shorter time limit with twelve hours.
pub const MIN_TIME_LIMIT_SECONDS: f64 = 121.0;
/// Without this minimum, a submitter who understates the work could take every host until the first reports came.
const MIN_ESTIMATE_SECONDS: f64 = 60.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Charge {
    pub at: Time,
    pub core_hours: f64,
    pub gpu_hours: f64,
    /// The cores and GPUs that the instance holds, while it is in progress.
    pub running: Option<(f64, f64)>,
}

impl Job {
    /// Returns the charge for an instance. A running instance is charged its estimate, so that one submitter cannot
    /// take every host before any report arrives. A reported instance is charged its run time, up to its time limit. An
    /// instance that ends without a report costs nothing. While a group runs, its leader bears the whole charge.
    pub fn charge(&self, instance: &Instance) -> Option<Charge> {
        let assignment = instance.assignment.as_ref()?;
        let is_running = instance.state == InstanceState::InProgress;
        let (at, seconds) = match instance.returned {
            Some(returned) => (returned.at, returned.elapsed_seconds),
            None if is_running && !instance.is_follower() => {
                (assignment.sent_at, assignment.expected_seconds.max(MIN_ESTIMATE_SECONDS))
            }
            None => return None,
        };
        let allowed = match self.attributes.replaced_limits(assignment.sent_at) {
            Some(sent) => sent.time_limit.unwrap_or(sent.deadline_seconds),
            None => self.attributes.time_limit.unwrap_or(self.cost.time_allowed.as_secs()),
        } as f64;
        let hours = seconds.min(allowed.max(MIN_TIME_LIMIT_SECONDS)) / 3600.0;
        let running = is_running.then_some((assignment.cores, assignment.devices));
        Some(Charge { at, core_hours: assignment.cores * hours, gpu_hours: assignment.devices * hours, running })
    }
}
