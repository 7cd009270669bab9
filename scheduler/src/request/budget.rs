//! Tracks how much work a host has asked for and has room for. The amounts fall as instances are chosen.

use crate::EffectiveHost;
use muster_config::DispatchConfig;
use muster_protocol::Resource;
use muster_protocol::request::{Coprocessor, Demand, SchedulerRequest};

/// The client stops asking for work once it has this many runnable instances.
const MAX_INSTANCES_PER_REPLY: u32 = 1000;

#[derive(Clone)]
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
#[derive(Clone)]
struct RemainingDemand {
    resource: Resource,
    demand: Demand,
    devices: u32,
    availability: f64,
}

/// What one instance would take from the host.
#[derive(Clone, Copy)]
pub(crate) struct InstanceLoad<'a> {
    pub(crate) resource: &'a Resource,
    /// The devices of the resource, or the cores of the CPU, that the instance uses.
    pub(crate) units: f64,
    /// The expected run time.
    pub(crate) seconds: f64,
    pub(crate) disk: u64,
    pub(crate) non_cpu_intensive: bool,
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
        let add_devices = |sum: u32, coprocessor: &Coprocessor| sum.saturating_add(coprocessor.count * multiplier);
        let weighted_cores = coprocessors.iter().fold(effective_host.capacity.cores, add_devices);
        let instances_left = match options.max_per_reply_per_core.saturating_mul(weighted_cores) {
            0 => MAX_INSTANCES_PER_REPLY,
            limit => limit.min(MAX_INSTANCES_PER_REPLY),
        };
        let pool = request.demands.pooled_seconds;
        WorkBudget {
            work_requested: pool > 0.0 || demands.iter().any(|remaining| remaining.demand.wants_work()),
            demands,
            pooled_seconds: pool,
            instances_left,
            is_closed: false,
            disk: effective_host.capacity.disk,
        }
    }

    fn demand_for(&self, resource: &Resource) -> Option<&RemainingDemand> {
        self.demands.iter().find(|remaining| remaining.resource == *resource)
    }

    fn demand_for_mut(&mut self, resource: &Resource) -> Option<&mut RemainingDemand> {
        self.demands.iter_mut().find(|remaining| remaining.resource == *resource)
    }

    pub(crate) fn has_idle(&self, resource: &Resource) -> bool {
        self.idle_devices(resource) > 0
    }

    pub(crate) fn idle_devices(&self, resource: &Resource) -> u32 {
        self.demand_for(resource).map_or(0, |remaining| remaining.demand.idle_devices as u32)
    }

    /// Treats the request for a resource as met, so that no other work is sent for it.
    pub(crate) fn satisfy(&mut self, resource: &Resource) {
        self.pooled_seconds = 0.0;
        if let Some(remaining) = self.demand_for_mut(resource) {
            remaining.demand.seconds = 0.0;
            remaining.demand.idle_devices = 0.0;
        }
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.demands.iter().map(|remaining| &remaining.resource)
    }

    pub(crate) fn wanted_resources(&self) -> Vec<Resource> {
        self.resources().filter(|&resource| self.wants(Some(resource))).cloned().collect()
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
    pub(crate) fn duration(&self, load: InstanceLoad<'_>) -> f64 {
        load.seconds / self.availability(load.resource)
    }

    /// Estimates how many more instances with this load the host would take.
    pub(crate) fn instances_wanted(&self, load: InstanceLoad<'_>) -> usize {
        let demand = self.demand_for(load.resource).map(|remaining| remaining.demand);
        let duration = self.duration(load);
        let devices = demand.map_or(0.0, |demand| (demand.seconds / duration).max(demand.idle_devices));
        (devices / load.units).max(self.pooled_seconds / duration).ceil().min(self.instances_left.into()).max(1.0)
            as usize
    }

    pub(crate) fn deduct(&mut self, load: InstanceLoad<'_>) {
        self.instances_left = self.instances_left.saturating_sub(1);
        self.deduct_work(load);
        if let Some(remaining) = self.demand_for_mut(load.resource).filter(|_| !load.non_cpu_intensive) {
            remaining.demand.idle_devices -= load.units;
        }
    }

    /// Deducts time and disk space, but no instance and no idle device.
    pub(crate) fn deduct_work(&mut self, load: InstanceLoad<'_>) {
        self.disk = self.disk.saturating_sub(load.disk);
        // The client runs a non-CPU-intensive instance alongside its other work, so it meets no request.
        if load.non_cpu_intensive {
            return;
        }
        let duration = self.duration(load);
        self.pooled_seconds -= duration;
        if let Some(remaining) = self.demand_for_mut(load.resource) {
            remaining.demand.seconds -= duration * load.units;
            remaining.demand.delay += duration * load.units / f64::from(remaining.devices);
        }
    }
}
