//! Decides whether a host may have a queue's jobs at all, whatever the app version.

use crate::refusal::require;
use crate::resources::HELD;
use crate::{Queue, Refusal, Visit, redundancy};
use muster_config::Redundancy;
use muster_model::App;
use muster_validator::Target;

impl Visit<'_> {
    pub(crate) fn admit(&mut self, app: &App, queue: &Queue) -> Result<(), Refusal> {
        if let Some(class) = &queue.traits.host_class {
            require(self.class_for(app, queue).as_ref() == Some(class), Refusal::OtherHostClass)?;
        }
        let options = &self.config().dispatch;
        let preferences = &self.facts.preferences;
        let attributes = &queue.traits;
        require(!app.settings.deprecated, Refusal::Deprecated)?;
        require(app.handling.held.is_none(), Refusal::AppHeld)?;
        require(self.setting.catalog.queues.terms_of(queue).urgency != HELD, Refusal::BatchHeld)?;
        self.setting.catalog.check_files(&queue.layout.inputs)?;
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
                let refused =
                    attributes.keywords.iter().find(|id| options.keywords && self.facts.keywords.no.contains(id));
                refused.map_or(Ok(()), |&id| Err(Refusal::Keyword { id }))?;
                require(
                    !self.is_accelerated(app, queue) || self.caller.host.settings.low_turnaround,
                    Refusal::SlowTurnaround,
                )?;
            }
        }
        require(preferences.prefers(app.id) || preferences.other_apps_too, Refusal::NotSelected)?;
        let binds_version = app.settings.homogeneous_app_version || queue.lane.version.is_some();
        require(!(binds_version && self.facts.anonymous), Refusal::NoOwnProgramsAllowed)?;
        let class = self.redundancy_class(app)?;
        require(
            class.zip(queue.lane.class).is_none_or(|(host_class, job_class)| host_class == job_class),
            Refusal::OtherRedundancyClass,
        )
    }

    /// Returns the targets that include this host, in the order in which their jobs are sent.
    pub(crate) fn targets(&self) -> Vec<Target> {
        let user = &self.caller.user;
        let host = &self.caller.host;
        let team = user.team.as_ref().map(|team| Target::Team(team.id));
        let everyone = (!user.settings.own_jobs_only).then_some(Target::Everyone);
        [Target::User(user.id), Target::Host(host.id)].into_iter().chain(team).chain(everyone).collect()
    }

    /// Returns the host's homogeneous redundancy class for the app, or `None` if the app's instances may run anywhere.
    pub(crate) fn redundancy_class(&self, app: &App) -> Result<Option<u32>, Refusal> {
        let kind = match app.settings.homogeneous_redundancy {
            0 => self.config().dispatch.redundancy,
            1 => Redundancy::Fine,
            _ => Redundancy::Coarse,
        };
        if kind == Redundancy::Any {
            return Ok(None);
        }
        redundancy::class_of(&self.request.profile, kind).map(Some).ok_or(Refusal::NoRedundancyClass)
    }

    pub(crate) fn needs_reliable(&self, app: &App, queue: &Queue) -> bool {
        !app.settings.beta && self.config().reliability.from_priority.is_some_and(|from| queue.priority() >= from)
    }

    /// Whether the app is non-CPU-intensive. A host runs one instance of such an app alongside its other work.
    pub(crate) fn is_light(&self, app: &App) -> bool {
        app.settings.non_cpu_intensive || self.config().dispatch.non_cpu_intensive
    }

    pub(crate) fn is_accelerated(&self, app: &App, queue: &Queue) -> bool {
        self.config().dispatch.accelerate_batches && app.settings.size_classes > 0 && queue.priority() > 0
    }
}
