//! Tracks how much work a host has asked for and has room for. The amounts fall as instances are chosen.

use crate::EffectiveHost;
use crate::version_match::VersionMatch;
use muster_config::DispatchConfig;
use muster_protocol::Resource;
use muster_protocol::request::{Demand, SchedulerRequest};
use muster_validator::Cost;

/// The client stops asking for work once it has this many runnable instances.
const MAX_INSTANCES_PER_REPLY: u32 = 1000;

pub(crate) struct WorkBudget {
    /// The request for each resource, in the order in which the resources are filled.
    demands: Vec<RemainingDemand>,
    /// The seconds of work that an old client asked for. Work for any resource counts towards them.
    pooled_seconds: f64,
    work_requested: bool,
    instances_left: u32,
    pub(crate) is_closed: bool,
    pub(crate) disk: u64,
}

/// The remaining work request for one of the host's resources.
struct RemainingDemand {
    resource: Resource,
    demand: Demand,
    devices: u32,
    availability: f64,
}

impl WorkBudget {
    pub(crate) fn new(
        request: &SchedulerRequest,
        effective_host: &EffectiveHost<'_>,
        options: &DispatchConfig,
    ) -> WorkBudget {
        let state = &request.host_state;
        let coprocessors = &request.profile.coprocessors;
        let to_demand = |(resource, demand): &(Resource, Demand)| {
            let (devices, availability) =
                match coprocessors.iter().find(|coprocessor| coprocessor.resource == *resource) {
                    Some(coprocessor) => (coprocessor.count, state.coprocessor_availability),
                    None => (effective_host.cores, state.cpu_availability),
                };
            let demand = Demand { idle_devices: demand.idle_devices.min(devices.into()), ..*demand };
            RemainingDemand { resource: resource.clone(), demand, devices, availability }
        };
        let mut demands: Vec<_> = request.demands.by_resource.iter().map(to_demand).collect();
        demands.sort_by_key(|demand| {
            (demand.resource.is_cpu(), Resource::VENDORS.iter().position(|known| *known == demand.resource))
        });
        let multiplier = if options.non_cpu_intensive { 1 } else { options.gpu_multiplier };
        let weight = |sum: u32, coprocessor: &muster_protocol::request::Coprocessor| {
            sum.saturating_add(coprocessor.count * multiplier)
        };
        let max_instances = options
            .max_per_reply_per_core
            .saturating_mul(coprocessors.iter().fold(effective_host.capacity.cores, weight));
        let pool = request.demands.pooled_seconds;
        WorkBudget {
            work_requested: pool > 0.0 || demands.iter().any(|remaining| remaining.demand.wants_work()),
            demands,
            pooled_seconds: pool,
            instances_left: if max_instances == 0 {
                MAX_INSTANCES_PER_REPLY
            } else {
                max_instances.min(MAX_INSTANCES_PER_REPLY)
            },
            is_closed: false,
            disk: effective_host.capacity.disk,
        }
    }

    fn demand_for(&self, resource: &Resource) -> Option<&RemainingDemand> {
        self.demands.iter().find(|remaining| remaining.resource == *resource)
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.demands.iter().map(|remaining| &remaining.resource)
    }

    pub(crate) fn unmet(&self) -> impl Iterator<Item = &Resource> {
        self.demands.iter().filter(|remaining| remaining.demand.wants_work()).map(|remaining| &remaining.resource)
    }

    pub(crate) fn is_work_requested(&self) -> bool {
        self.work_requested
    }

    pub(crate) fn is_pooled(&self) -> bool {
        self.pooled_seconds > 0.0
    }

    /// Stops any more work from being sent, without reporting the reply as full.
    pub(crate) fn close(&mut self) {
        self.instances_left = 0;
        self.is_closed = true;
    }

    pub(crate) fn has_room(&self) -> bool {
        self.instances_left > 0
    }

    /// Whether the host wants more work for `resource`, or for any resource if that is `None`.
    pub(crate) fn wants(&self, resource: Option<&Resource>) -> bool {
        let is_open = |remaining: &RemainingDemand| {
            remaining.demand.wants_work() && resource.is_none_or(|wanted| *wanted == remaining.resource)
        };
        self.has_room() && (self.pooled_seconds > 0.0 || self.demands.iter().any(is_open))
    }

    pub(crate) fn devices(&self, resource: &Resource) -> u32 {
        self.demand_for(resource).map_or(1, |remaining| remaining.devices)
    }

    pub(crate) fn delay(&self, resource: &Resource) -> f64 {
        self.demand_for(resource).map_or(0.0, |remaining| remaining.demand.delay)
    }

    pub(crate) fn availability(&self, resource: &Resource) -> f64 {
        self.demand_for(resource).map_or(1.0, |remaining| remaining.availability.clamp(0.1, 1.0))
    }

    /// Returns the seconds from an instance's start to its end, including the time when the host is not computing.
    pub(crate) fn duration(&self, matched: &VersionMatch, cost: &Cost) -> f64 {
        matched.expected_seconds(cost) / self.availability(&matched.usage.resource)
    }

    /// Estimates how many more instances of this version and cost the host would take.
    pub(crate) fn instances_wanted(&self, matched: &VersionMatch, cost: &Cost) -> usize {
        let demand = self.demand_for(&matched.usage.resource).map(|remaining| remaining.demand);
        let duration = self.duration(matched, cost);
        let devices = demand.map_or(0.0, |demand| (demand.seconds / duration).max(demand.idle_devices));
        (devices / matched.resource_units())
            .max(self.pooled_seconds / duration)
            .ceil()
            .min(self.instances_left.into())
            .max(1.0) as usize
    }

    pub(crate) fn deduct(&mut self, matched: &VersionMatch, cost: &Cost) {
        self.disk = self.disk.saturating_sub(cost.disk);
        self.instances_left = self.instances_left.saturating_sub(1);
        // The client runs a non-CPU-intensive instance alongside its other work, so it meets no request.
        if matched.version.non_cpu_intensive {
            return;
        }
        let duration = self.duration(matched, cost);
        let share = matched.resource_units();
        self.pooled_seconds -= duration;
        if let Some(remaining) = self.demands.iter_mut().find(|remaining| remaining.resource == matched.usage.resource)
        {
            remaining.demand.seconds -= duration * share;
            remaining.demand.idle_devices -= share;
            remaining.demand.delay += duration * share / f64::from(remaining.devices);
        }
    }
}
