//! Checks whether any active host could run a resource request, and finds the nearest miss if none could.

use crate::Refusal;
use muster_protocol::UserId;
use muster_protocol::units::size_text;
use std::collections::HashSet;
use std::fmt;

/// The constraints on a request, in the order in which they narrow down the hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Constraint {
    Platform,
    GpuType,
    Gpus,
    Cores,
    Memory,
    Hosts,
    Users,
}

/// The constraint that a host, or all the hosts, failed to meet.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    pub constraint: Constraint,
    /// The amount asked for, and the best amount on any host that met the earlier constraints.
    pub amounts: Option<(u64, u64)>,
    /// Why one such host failed, if there are no figures to show it.
    pub example: Option<String>,
}

/// The cores and GPUs that an instance gets on one host, and those that it is charged for there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostFit {
    pub cores: f64,
    pub gpus: f64,
    pub charged_cores: f64,
    pub charged_gpus: f64,
}

/// A summary of how well the active hosts fit one resource request.
#[derive(Clone, Debug, Default)]
pub struct HostSurvey {
    pub active_hosts: u64,
    pub matching_hosts: u64,
    /// The largest value of each figure among the hosts that fit.
    pub largest: Option<HostFit>,
    /// The fewest cores and the fewest GPUs that would be charged on any host that fits.
    pub min_charged: Option<(f64, f64)>,
    hosts_needed: u64,
    users_needed: usize,
    users: HashSet<UserId>,
    nearest: Option<Shortfall>,
}

impl HostSurvey {
    pub fn new(hosts_needed: u64, users_needed: u32) -> HostSurvey {
        HostSurvey { hosts_needed, users_needed: users_needed as usize, ..HostSurvey::default() }
    }

    pub fn add_host(&mut self, user: UserId, outcome: Result<HostFit, Shortfall>) {
        self.active_hosts += 1;
        match outcome {
            Ok(fit) => {
                self.matching_hosts += 1;
                if self.users.len() < self.users_needed {
                    self.users.insert(user);
                }
                let largest = self.largest.unwrap_or(fit);
                let (min_cores, min_gpus) = self.min_charged.unwrap_or((f64::MAX, f64::MAX));
                let cores = largest.cores.max(fit.cores);
                let charged_cores = largest.charged_cores.max(fit.charged_cores);
                let gpus = largest.gpus.max(fit.gpus);
                let charged_gpus = largest.charged_gpus.max(fit.charged_gpus);
                self.largest = Some(HostFit { cores, gpus, charged_cores, charged_gpus });
                self.min_charged = Some((min_cores.min(fit.charged_cores), min_gpus.min(fit.charged_gpus)));
            }
            Err(shortfall) => {
                self.nearest =
                    self.nearest.take().filter(|earlier| earlier.rank() >= shortfall.rank()).or(Some(shortfall))
            }
        }
    }

    /// Returns the constraint that makes the request infeasible, or `None` if it is feasible or no host is active.
    pub fn shortfall(&self) -> Option<Shortfall> {
        let too_few = |constraint, needed, has| {
            (has < needed).then_some(Shortfall { constraint, amounts: Some((needed, has)), example: None })
        };
        if self.matching_hosts == 0 {
            return self.nearest.clone();
        }
        let too_few_users = too_few(Constraint::Users, self.users_needed as u64, self.users.len() as u64);
        too_few(Constraint::Hosts, self.hosts_needed, self.matching_hosts).or(too_few_users)
    }
}

impl Shortfall {
    pub(crate) fn rank(&self) -> (Constraint, Option<u64>, bool) {
        (self.constraint, self.amounts.map(|(_, available)| available), self.example.is_some())
    }

    pub(crate) fn of(refusal: Refusal) -> Shortfall {
        let (constraint, amounts) = match refusal {
            Refusal::Memory { needed, usable } => (Constraint::Memory, Some((needed, usable))),
            Refusal::TooFewDevices { ref resource, needed, has } => (
                if resource.is_cpu() { Constraint::Cores } else { Constraint::Gpus },
                Some((needed.ceil() as u64, has.into())),
            ),
            Refusal::VersionRetired
            | Refusal::Pinned { .. }
            | Refusal::NeedsWrapper
            | Refusal::NeedsCurrentWrapper
            | Refusal::OldGlibc { .. }
            | Refusal::Needs64Bits { .. } => (Constraint::Platform, None),
            _ => (Constraint::GpuType, None),
        };
        let is_informative = amounts.is_none()
            && !matches!(refusal, Refusal::VersionRetired | Refusal::UnsuitedToShape | Refusal::OtherDevice(_));
        Shortfall { constraint, amounts, example: is_informative.then(|| refusal.describe("the app")) }
    }
}

impl Constraint {
    pub fn name(self) -> &'static str {
        ["platform", "gpu_type", "gpus", "cores", "memory", "hosts", "users"][self as usize]
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.constraint.name())?;
        let (requested, available) = self.amounts.unwrap_or_default();
        match self.constraint {
            Constraint::Platform if self.example.is_some() => {
                f.write_str("the app has no version in use that any active host can run")
            }
            Constraint::Platform => f.write_str("the app has no version in use for any active host's platform"),
            Constraint::GpuType if self.example.is_some() => {
                f.write_str("no active host can use a version that suits the request")
            }
            Constraint::GpuType => {
                f.write_str("no active host has a device of that kind for which the app has a version")
            }
            Constraint::Gpus | Constraint::Cores => {
                write!(f, "{requested} requested, but the hosts that otherwise fit have at most {available}")
            }
            Constraint::Memory => write!(
                f,
                "{} requested, but the hosts that otherwise fit have at most {}",
                size_text(requested),
                size_text(available)
            ),
            Constraint::Hosts => write!(
                f,
                "{requested} needed, but only {available} can run the tasks; each node and each replica of a task needs \
                 its own host, so lower `quorum` or `nodes`"
            ),
            Constraint::Users => write!(
                f,
                "{requested} needed, but only {available} can run the tasks; with <one_result_per_user_per_wu> each \
                 replica needs a different volunteer, so use `quorum` 1 or turn that option off"
            ),
        }?;
        self.example.as_ref().map_or(Ok(()), |example| write!(f, " (on one host, {example})"))
    }
}
