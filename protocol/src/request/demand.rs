//! How much work a request asks for, and what the client already has queued.

use super::HostProfile;
use super::coprocessor::{listed_coprocessors, resource_of};
use crate::xml::XmlElement;
use crate::{Resource, Time};

const MAX_BUFFER_SECONDS: f64 = 28.0 * 86_400.0;
const MAX_SECONDS: f64 = 1e9;
const MAX_QUEUED_INSTANCES: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demands {
    /// The CPU first, then each of the host's coprocessors.
    pub by_resource: Vec<(Resource, Demand)>,
    /// The seconds of work that an old client asks for, to be run on any resource.
    pub pooled_seconds: f64,
    /// The host's owner has chosen "no new tasks".
    pub refuses_work: bool,
}

/// How much work is wanted for one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    /// Seconds of work, summed over the resource's devices.
    pub seconds: f64,
    pub idle_devices: f64,
    /// Seconds until one of the resource's devices is free.
    pub delay: f64,
}

impl Demand {
    pub fn wants_work(&self) -> bool {
        // Subtracting fractions of a device, such as three thirds, may leave a rounding error.
        self.seconds > 0.0 || self.idle_devices > 1e-9
    }
}

impl Demands {
    pub(super) fn read(root: XmlElement<'_>, profile: &HostProfile) -> Demands {
        let refuses_work = root.flag("dont_send_work");
        let requested =
            |element: XmlElement<'_>, name, max| if refuses_work { 0.0 } else { element.number(name).clamp(0.0, max) };
        let delay = |element: XmlElement<'_>| match element.child("estimated_delay") {
            Some(_) => element.number("estimated_delay"),
            None => root.number("estimated_delay"),
        };
        let demand = |element: XmlElement<'_>, [seconds, idle]: [&'static str; 2], devices: u32| Demand {
            seconds: requested(element, seconds, MAX_BUFFER_SECONDS),
            idle_devices: requested(element, idle, devices.into()),
            delay: delay(element).clamp(0.0, MAX_SECONDS),
        };
        let mut by_resource = vec![(Resource::CPU, demand(root, ["cpu_req_secs", "cpu_req_instances"], profile.cores))];
        for element in listed_coprocessors(root) {
            let resource = resource_of(element).filter(|found| by_resource.iter().all(|(known, _)| known != found));
            if let Some(device) = resource.and_then(|resource| profile.coprocessor(&resource)) {
                let demand = demand(element, ["req_secs", "req_instances"], device.count);
                by_resource.push((device.resource.clone(), demand));
            }
        }
        let is_old_client = !by_resource.iter().any(|(_, demand)| demand.wants_work());
        let pooled_seconds = if is_old_client { requested(root, "work_req_seconds", MAX_BUFFER_SECONDS) } else { 0.0 };
        Demands { by_resource, pooled_seconds, refuses_work }
    }
}

/// An instance of any project that the client has yet to finish.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueuedInstance {
    pub deadline: Time,
    pub seconds_left: f64,
}

pub(super) fn read_workload(list: XmlElement<'_>) -> Vec<QueuedInstance> {
    let queued = |result: XmlElement<'_>| QueuedInstance {
        deadline: Time::from_unix_seconds(result.integer("report_deadline")),
        // Clients send the first name, and BOINC's server documents the second.
        seconds_left: result.number("time_remaining").max(result.number("cpu_time_remaining")).clamp(0.0, MAX_SECONDS),
    };
    list.all("ip_result").take(MAX_QUEUED_INSTANCES).map(queued).collect()
}
