//! Holds what stays the same while a request is served, and answers the questions that depend on nothing else.

use super::{EffectiveHost, SchedulerCaller, redundancy};
use crate::shares::staggered_day;
use crate::{InstanceOwner, Queue, Refusal, RoundContext};
use muster_config::{Config, RedundancyLevel};
use muster_model::App;
use muster_protocol::request::SchedulerRequest;
use muster_validator::JobTarget;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use std::sync::OnceLock;

/// The read-only inputs of one request.
pub(crate) struct RequestInputs<'a> {
    pub(crate) round: RoundContext<'a>,
    pub(crate) request: &'a SchedulerRequest,
    pub(crate) caller: &'a SchedulerCaller,
    pub(crate) effective_host: EffectiveHost<'a>,
    pub(crate) seed: u64,
    /// The host's redundancy class at each level, worked out when it is first needed.
    fine_class: OnceLock<Option<u32>>,
    coarse_class: OnceLock<Option<u32>>,
}

impl<'a> RequestInputs<'a> {
    pub(crate) fn new(
        round: RoundContext<'a>,
        request: &'a SchedulerRequest,
        caller: &'a SchedulerCaller,
        seed: u64,
    ) -> RequestInputs<'a> {
        let effective_host = round.effective_host(request, caller);
        RequestInputs {
            round,
            request,
            caller,
            effective_host,
            seed,
            fine_class: OnceLock::new(),
            coarse_class: OnceLock::new(),
        }
    }

    /// Returns the number of the host's current day.
    pub(crate) fn today(&self) -> i64 {
        staggered_day(self.caller.host.id.0, self.round.now)
    }

    pub(crate) fn config(&self) -> &'a Config {
        &self.round.project_config.config
    }

    /// Returns a random generator for one subject. Every call for that subject within a request gives the same numbers,
    /// so that inspecting a decision does not change it.
    pub(crate) fn rng_for(&self, subject: i64) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.seed ^ subject.cast_unsigned())
    }

    /// Returns the targets that include this host, in the order in which their jobs are sent.
    pub(crate) fn targets(&self) -> impl Iterator<Item = JobTarget> + use<> {
        let user = &self.caller.user;
        let host = &self.caller.host;
        let team = user.team.as_ref().map(|team| JobTarget::Team(team.id));
        let everyone = (!user.settings.own_jobs_only).then_some(JobTarget::Everyone);
        [JobTarget::User(user.id), JobTarget::Host(host.id)].into_iter().chain(team).chain(everyone)
    }

    /// Returns the host's homogeneous redundancy class for the app, or `None` if the app's instances may run anywhere.
    pub(crate) fn redundancy_class(&self, app: &App) -> Result<Option<u32>, Refusal> {
        let level = match app.settings.homogeneous_redundancy {
            0 => self.config().dispatch.redundancy,
            1 => RedundancyLevel::Fine,
            _ => RedundancyLevel::Coarse,
        };
        let class = match level {
            RedundancyLevel::Any => return Ok(None),
            RedundancyLevel::Fine => &self.fine_class,
            RedundancyLevel::Coarse => &self.coarse_class,
        };
        let class = class.get_or_init(|| redundancy::class_of(&self.request.profile, level));
        class.map(Some).ok_or(Refusal::NoRedundancyClass)
    }

    pub(crate) fn needs_reliable(&self, app: &App, queue: &Queue) -> bool {
        !app.settings.beta && self.config().reliability.from_priority.is_some_and(|from| queue.priority() >= from)
    }

    /// Whether the app is non-CPU-intensive. A host runs one instance of such an app alongside its other work.
    pub(crate) fn is_non_cpu_intensive(&self, app: &App) -> bool {
        app.settings.non_cpu_intensive || self.config().dispatch.non_cpu_intensive
    }

    pub(crate) fn has_non_cpu_intensive_apps(&self) -> bool {
        self.round.catalog.apps.values().any(|app| self.is_non_cpu_intensive(app))
    }

    pub(crate) fn is_accelerated(&self, app: &App, queue: &Queue) -> bool {
        self.config().dispatch.accelerate_batches && app.settings.size_classes > 0 && queue.priority() > 0
    }

    /// Whether the separation rules apply to the queue. Targeted jobs are exempt, since their submitter chose the
    /// hosts.
    pub(crate) fn separates(&self, queue: &Queue) -> bool {
        self.round.separates_replicas() && queue.attributes.target.is_none()
    }

    /// Returns the user or host that may have only one instance of each of the queue's jobs. For targeted jobs it is
    /// the host, because a job meant for one user could never reach a quorum with one instance per user.
    pub(crate) fn owner_in(&self, queue: &Queue) -> Option<InstanceOwner> {
        let host = InstanceOwner::Host(self.caller.host.id);
        match queue.attributes.target {
            Some(_) => Some(host),
            None => self.round.owner(self.caller).or(queue.attributes.shape.is_some().then_some(host)),
        }
    }
}

impl RoundContext<'_> {
    /// Returns the user or host that may have only one instance of each ordinary job, if the project has such a rule.
    fn owner(&self, caller: &SchedulerCaller) -> Option<InstanceOwner> {
        let options = &self.project_config.config.dispatch;
        let by_user = options.one_per_user.then_some(InstanceOwner::User(caller.user.id));
        by_user.or(options.one_per_host.then_some(InstanceOwner::Host(caller.host.id)))
    }

    /// Returns the user and host whose cursors a request may read.
    pub fn owners(&self, caller: &SchedulerCaller) -> impl Iterator<Item = InstanceOwner> + use<> {
        let queues = &self.catalog.queues;
        let owner = self.owner(caller);
        let by_host =
            self.separates_replicas() || !queues.by_target.is_empty() || (owner.is_none() && queues.has_shaped);
        owner.into_iter().chain(by_host.then_some(InstanceOwner::Host(caller.host.id)))
    }

    pub fn effective_host<'r>(&self, request: &'r SchedulerRequest, caller: &SchedulerCaller) -> EffectiveHost<'r> {
        let options = &self.project_config.config.dispatch;
        let catalog = self.catalog;
        EffectiveHost::new(request, &caller.user.settings, caller.venue(), options, &catalog.speeds, |platform| {
            catalog.platforms.contains(platform)
        })
    }
}
