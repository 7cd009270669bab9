//! Limits how many instances a host may hold. Instances are counted from the server's records, so a host that loses
//! replies cannot exceed a limit.

use crate::version_match::VersionMatch;
use crate::{Queue, Refusal, RequestContext, WorkingSet};
use muster_config::{InProgressLimit, InProgressLimits};
use muster_model::App;
use muster_protocol::{AppId, Resource};
use std::collections::BTreeMap;

/// The resources that one instance uses on its host.
#[derive(Clone, Debug)]
pub struct ResourceUse {
    pub app: AppId,
    pub resource: Resource,
    /// The bytes of memory reserved for the instance.
    pub memory: u64,
    pub exclusive: bool,
}

#[derive(Default)]
pub(crate) struct InProgress {
    counts: BTreeMap<(AppId, Resource), u32>,
    memory: u64,
    exclusive: u32,
}

impl InProgress {
    pub(crate) fn add(&mut self, usage: &ResourceUse) {
        *self.counts.entry((usage.app, usage.resource.clone())).or_default() += 1;
        self.memory = self.memory.saturating_add(usage.memory);
        self.exclusive += u32::from(usage.exclusive);
    }

    pub(crate) fn remove(&mut self, usage: &ResourceUse) {
        self.counts.entry((usage.app, usage.resource.clone())).and_modify(|count| *count = count.saturating_sub(1));
        self.memory = self.memory.saturating_sub(usage.memory);
        self.exclusive = self.exclusive.saturating_sub(usage.exclusive.into());
    }

    pub(crate) fn memory(&self) -> u64 {
        self.memory
    }

    pub(crate) fn has_exclusive(&self) -> bool {
        self.exclusive > 0
    }

    pub(crate) fn count(&self, app: Option<AppId>, resource: Option<&Resource>) -> u32 {
        let counts = |(key_app, key_resource): &(AppId, Resource)| {
            app.is_none_or(|app| app == *key_app) && resource.is_none_or(|resource| resource == key_resource)
        };
        self.counts.iter().filter(|(key, _)| counts(key)).map(|(_, count)| count).sum()
    }
}

impl RequestContext<'_> {
    /// Checks the limits on how much work the queue's submitter may have in progress.
    pub(crate) fn check_share_limits(
        &self,
        queue: &Queue,
        matched: &VersionMatch,
        working_set: &WorkingSet,
    ) -> Result<(), Refusal> {
        match working_set
            .priority
            .association_of(queue)
            .and_then(|association| association.limit_reached(matched.grant.cores, matched.grant.devices))
        {
            Some((name, allowed)) => Err(Refusal::ShareLimit { name, allowed }),
            None => Ok(()),
        }
    }

    /// Checks the project's, the app's and the volunteer's limits on instances in progress. An instance that is not
    /// `new` only moves to this resource, so the limits on totals are not checked for it.
    pub(crate) fn check_limits(&self, app: &App, resource: &Resource, is_new: bool) -> Result<(), Refusal> {
        let options = &self.config().dispatch;
        let limits = &self.round.project_config.limits;
        let per_device = |tasks| Some(InProgressLimit { instances: tasks, per_device: true });
        let of_project = InProgressLimits {
            total: limits.project.total,
            cpu: limits.project.cpu.or(per_device(options.max_in_progress_per_core)),
            coprocessor: limits.project.coprocessor.or(per_device(options.max_in_progress_per_device)),
        };
        let devices =
            if resource.is_cpu() { self.effective_host.capacity.cores } else { self.budget.devices(resource) };
        let check = |allowed, app: Option<AppId>, resource: Option<&Resource>, by_owner| {
            let reached =
                allowed > 0 && (is_new || resource.is_some()) && self.in_progress.count(app, resource) >= allowed;
            if reached { Err(Refusal::Limit { allowed, of_app: app.is_some(), by_owner }) } else { Ok(()) }
        };
        check(self.effective_host.preferences.max_instances, None, None, true)?;
        for (scope, limits) in [(None, Some(&of_project)), (Some(app.id), limits.apps.get(&app.name))] {
            let Some(limits) = limits else { continue };
            let of_resource = if resource.is_cpu() { limits.cpu } else { limits.coprocessor };
            let of_resource = of_resource
                .map_or(0, |limit| limit.instances.saturating_mul(if limit.per_device { devices } else { 1 }));
            check(limits.total.map_or(0, |limit| limit.instances), scope, None, false)?;
            check(of_resource, scope, Some(resource), false)?;
        }
        Ok(())
    }
}
