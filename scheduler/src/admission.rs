//! Decides whether a host may have a queue's jobs at all, whatever the app version.

use crate::refusal::require;
use crate::resources::HELD_URGENCY;
use crate::{Queue, Refusal, RequestContext, redundancy};
use muster_config::RedundancyLevel;
use muster_model::App;
use muster_validator::JobTarget;

impl RequestContext<'_> {
    pub(crate) fn admit(&mut self, app: &App, queue: &Queue) -> Result<(), Refusal> {
        if let Some(class) = &queue.attributes.host_class {
            require(self.class_for(app, queue).as_ref() == Some(class), Refusal::OtherHostClass)?;
        }
        let options = &self.config().dispatch;
        let preferences = &self.effective_host.preferences;
        let attributes = &queue.attributes;
        require(!app.settings.deprecated, Refusal::Deprecated)?;
        require(app.processing.held.is_none(), Refusal::AppHeld)?;
        require(self.round.catalog.queues.priority_inputs_of(queue).urgency != HELD_URGENCY, Refusal::BatchHeld)?;
        self.round.catalog.check_files(&queue.layout.inputs)?;
        match attributes.target {
            Some(target) => {
                require(self.targets().contains(&target), Refusal::OthersJobs)?;
                match attributes.broadcast {
                    Some(_) => {
                        require(options.broadcast, Refusal::AssignmentOff { option: "enable_assignment_multi" })?
                    }
                    None => require(options.targeted, Refusal::AssignmentOff { option: "enable_assignment" })?,
                }
            }
            None => {
                require(!self.caller.user.settings.own_jobs_only, Refusal::OwnJobsOnly)?;
                require(!options.batch_is_user || queue.batch.0 == self.caller.user.id.0, Refusal::OthersJobs)?;
                require(!app.settings.beta || preferences.beta, Refusal::Beta)?;
                let refused = attributes
                    .keywords
                    .iter()
                    .find(|id| options.keywords && self.effective_host.keywords.no.contains(id));
                refused.map_or(Ok(()), |&id| Err(Refusal::Keyword { id }))?;
                require(
                    !self.is_accelerated(app, queue) || self.caller.host.settings.low_turnaround,
                    Refusal::SlowTurnaround,
                )?;
            }
        }
        require(preferences.prefers(app.id) || preferences.allow_other_apps, Refusal::NotSelected)?;
        let binds_version = app.settings.homogeneous_app_version || queue.lane.version.is_some();
        require(!(binds_version && self.effective_host.anonymous), Refusal::AnonymousPlatformNotAllowed)?;
        let class = self.redundancy_class(app)?;
        require(
            class.zip(queue.lane.class).is_none_or(|(host_class, job_class)| host_class == job_class),
            Refusal::OtherRedundancyClass,
        )
    }

    /// Returns the targets that include this host, in the order in which their jobs are sent.
    pub(crate) fn targets(&self) -> Vec<JobTarget> {
        let user = &self.caller.user;
        let host = &self.caller.host;
        let team = user.team.as_ref().map(|team| JobTarget::Team(team.id));
        let everyone = (!user.settings.own_jobs_only).then_some(JobTarget::Everyone);
        [JobTarget::User(user.id), JobTarget::Host(host.id)].into_iter().chain(team).chain(everyone).collect()
    }

    /// Returns the host's homogeneous redundancy class for the app, or `None` if the app's instances may run anywhere.
    pub(crate) fn redundancy_class(&self, app: &App) -> Result<Option<u32>, Refusal> {
        let kind = match app.settings.homogeneous_redundancy {
            0 => self.config().dispatch.redundancy,
            1 => RedundancyLevel::Fine,
            _ => RedundancyLevel::Coarse,
        };
        if kind == RedundancyLevel::Any {
            return Ok(None);
        }
        redundancy::class_of(&self.request.profile, kind).map(Some).ok_or(Refusal::NoRedundancyClass)
    }

    pub(crate) fn needs_reliable(&self, app: &App, queue: &Queue) -> bool {
        !app.settings.beta && self.config().reliability.from_priority.is_some_and(|from| queue.priority() >= from)
    }

    /// Whether the app is non-CPU-intensive. A host runs one instance of such an app alongside its other work.
    pub(crate) fn is_non_cpu_intensive(&self, app: &App) -> bool {
        app.settings.non_cpu_intensive || self.config().dispatch.non_cpu_intensive
    }

    pub(crate) fn is_accelerated(&self, app: &App, queue: &Queue) -> bool {
        self.config().dispatch.accelerate_batches && app.settings.size_classes > 0 && queue.priority() > 0
    }
}
