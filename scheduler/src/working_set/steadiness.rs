//! Holds what a round has loaded about the hosts that stay on for long enough to run a queue's jobs.

use crate::InstanceOwner;
use muster_model::HostOrigin;
use muster_protocol::Time;

/// The answer to [`crate::Need::SteadyHosts`].
#[derive(Clone, Debug, Default)]
pub struct SteadyHosts {
    pub hosts: Vec<SteadyHost>,
    /// How many of the batch's instances are unsent.
    pub unsent: u64,
}

/// An active host that can run a queue's jobs, and is unlikely to lose one to a restart.
#[derive(Clone, Copy, Debug)]
pub struct SteadyHost {
    /// The user or host that may have only one instance of each job, if the project has such a rule.
    pub owner: Option<InstanceOwner>,
    pub origin: HostOrigin,
    /// How many of the jobs the host could run at once.
    pub slots: u64,
    pub running: Option<RunningInstances>,
}

/// The instances of one batch that a host has in progress.
#[derive(Clone, Copy, Debug)]
pub struct RunningInstances {
    pub instances: u64,
    pub last_sent: Time,
    /// The longest of their estimated run times.
    pub expected_seconds: f64,
}
