//! Checks whether any active host could run a resource request, and finds the nearest miss if none could.

use crate::choice::{Purpose, Question};
use crate::offer::Program;
use crate::{App, Queue, Refusal, Visit};
use muster_protocol::UserId;
use muster_protocol::units::size_text;
use muster_validator::HostClass;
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

#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    pub constraint: Constraint,
    /// The amount asked for, and the best amount on any host that met the earlier constraints.
    pub figures: Option<(u64, u64)>,
    /// Why one such host failed, if there are no figures to show it.
    pub example: Option<String>,
}

/// The cores and GPUs that an instance gets on one host, and those that it is charged for there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fit {
    pub cores: f64,
    pub gpus: f64,
    pub charged_cores: f64,
    pub charged_gpus: f64,
}

/// A summary of how well the active hosts fit one resource request.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub active_hosts: u64,
    pub matching_hosts: u64,
    /// The largest value of each figure among the hosts that fit.
    pub largest: Option<Fit>,
    /// The fewest cores and the fewest GPUs that would be charged on any host that fits.
    pub least_charged: Option<(f64, f64)>,
    hosts_needed: u64,
    users_needed: usize,
    users: HashSet<UserId>,
    nearest: Option<Shortfall>,
}

impl Survey {
    pub fn new(hosts_needed: u64, users_needed: u32) -> Survey {
        Survey { hosts_needed, users_needed: users_needed as usize, ..Survey::default() }
    }

    pub fn count(&mut self, user: UserId, outcome: Result<Fit, Shortfall>) {
        self.active_hosts += 1;
        match outcome {
            Ok(fit) => {
                self.matching_hosts += 1;
                self.users.extend((self.users.len() < self.users_needed).then_some(user));
                let most = self.largest.unwrap_or(fit);
                let least = self.least_charged.unwrap_or((f64::MAX, f64::MAX));
                let cores = most.cores.max(fit.cores);
                let charged_cores = most.charged_cores.max(fit.charged_cores);
                let gpus = most.gpus.max(fit.gpus);
                let charged_gpus = most.charged_gpus.max(fit.charged_gpus);
                self.largest = Some(Fit { cores, gpus, charged_cores, charged_gpus });
                self.least_charged = Some((least.0.min(fit.charged_cores), least.1.min(fit.charged_gpus)));
            }
            Err(shortfall) => {
                self.nearest =
                    self.nearest.take().filter(|it| it.nearness() >= shortfall.nearness()).or(Some(shortfall))
            }
        }
    }

    /// Returns the constraint that makes the request infeasible, or `None` if it is feasible or no host is active.
    pub fn shortfall(&self) -> Option<Shortfall> {
        let too_few = |constraint, needed, has| {
            (has < needed).then_some(Shortfall { constraint, figures: Some((needed, has)), example: None })
        };
        if self.matching_hosts == 0 {
            return self.nearest.clone();
        }
        too_few(Constraint::Hosts, self.hosts_needed, self.matching_hosts).or(too_few(
            Constraint::Users,
            self.users_needed as u64,
            self.users.len() as u64,
        ))
    }
}

impl Shortfall {
    fn nearness(&self) -> (Constraint, Option<u64>, bool) {
        (self.constraint, self.figures.map(|figures| figures.1), self.example.is_some())
    }

    fn of(refusal: Refusal) -> Shortfall {
        let (constraint, figures) = match refusal {
            Refusal::Memory { needed, usable } => (Constraint::Memory, Some((needed, usable))),
            Refusal::TooFewDevices { ref resource, needed, has } => (
                if resource.is_cpu() { Constraint::Cores } else { Constraint::Gpus },
                Some((needed.ceil() as u64, has.into())),
            ),
            Refusal::Retired | Refusal::Pinned { .. } | Refusal::NeedsWrapper | Refusal::Needs64Bits { .. } => {
                (Constraint::Platform, None)
            }
            _ => (Constraint::GpuType, None),
        };
        let is_telling =
            figures.is_none() && !matches!(refusal, Refusal::Retired | Refusal::OtherShape | Refusal::OtherDevice(_));
        Shortfall { constraint, figures, example: is_telling.then(|| refusal.about("the app")) }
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
        let (asked, nearest) = self.figures.unwrap_or_default();
        match self.constraint {
            Constraint::Platform => f.write_str("the app has no version in use for any active host's platform"),
            Constraint::GpuType if self.example.is_some() => {
                f.write_str("no active host can use a version that suits the request")
            }
            Constraint::GpuType => {
                f.write_str("no active host has a device of that kind for which the app has a version")
            }
            Constraint::Gpus | Constraint::Cores => {
                write!(f, "asked {asked}, nearest {nearest} among the hosts that otherwise fit")
            }
            Constraint::Memory => write!(
                f,
                "asked {}, nearest {} among the hosts that otherwise fit",
                size_text(asked),
                size_text(nearest)
            ),
            Constraint::Hosts => write!(
                f,
                "asked {asked}, nearest {nearest}; each node and each replica of a task needs a host of its own, so lower --quorum, or any --nodes"
            ),
            Constraint::Users => write!(
                f,
                "asked {asked}, nearest {nearest}; under <one_result_per_user_per_wu> each replica needs another volunteer, \
                 so use --quorum 1 or turn that off"
            ),
        }?;
        self.example.as_ref().map_or(Ok(()), |example| write!(f, " (on one, {example})"))
    }
}

impl Visit<'_> {
    /// Returns what one of the queue's jobs would get on this host, ignoring the host's current work.
    pub fn appraise(&mut self, app: &App, queue: &Queue) -> Result<Fit, Shortfall> {
        let question = Question { app, queue, jobs: queue.jobs.clone(), purpose: Purpose::Assigned };
        let mut nearest = Shortfall { constraint: Constraint::Platform, figures: None, example: None };
        let mut best: Option<(f64, Fit)> = None;
        for program in self.programs(&question) {
            let is_live = !matches!(program, Program::Ours(version) if !app.is_live(version));
            let fit = self.suitable(&question, program).and_then(|offer| self.check_memory(&offer).map(|()| offer));
            match fit {
                Ok(offer) if best.is_none_or(|it| it.0 < offer.ranking_flops) => {
                    let cores = offer.usage.cores;
                    let gpus = offer.usage.devices;
                    let charged_cores = offer.terms.cores;
                    let charged_gpus = offer.terms.devices;
                    best = Some((offer.ranking_flops, Fit { cores, gpus, charged_cores, charged_gpus }));
                }
                Err(refusal) if is_live => {
                    let refusal = if self.is_for_other_device(program, queue) { Refusal::OtherShape } else { refusal };
                    nearest = std::cmp::max_by_key(nearest, Shortfall::of(refusal), Shortfall::nearness)
                }
                _ => {}
            }
        }
        best.map(|it| it.1).ok_or(nearest)
    }

    /// Whether the version uses a device that the queue's jobs did not ask for. The reason why a host cannot use such a
    /// version says nothing about the request.
    fn is_for_other_device(&self, program: Program<'_>, queue: &Queue) -> bool {
        let (Program::Ours(version), Some(shape)) = (program, &queue.traits.shape) else { return false };
        self.setting.rules.classes.resource(&version.plan_class).is_some_and(|resource| !shape.runs_on(&resource))
    }

    /// Returns the host's class, or `None` if the app has no version for the host's platforms or the host lacks the GPU
    /// that the queue's jobs need.
    pub fn class_for(&mut self, app: &App, queue: &Queue) -> Option<HostClass> {
        let shape = queue.traits.shape.as_ref().filter(|shape| shape.gpu_type.is_some());
        let gpus = match shape {
            Some(shape) => Some(self.main_gpu(app, shape)?),
            None => None,
        };
        let platform = self
            .facts
            .platforms
            .first()
            .filter(|_| app.live_versions().any(|it| self.facts.platforms.contains(&&*it.platform)))?;
        Some(HostClass { platform: platform.to_string(), cores: self.facts.usable_cores, gpus })
    }
}
