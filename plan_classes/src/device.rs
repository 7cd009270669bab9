//! Determines which resource a plan class runs on.

use crate::Unfit;
use muster_config::Pattern;
use muster_protocol::Resource;
use muster_protocol::request::{Coprocessor, HostProfile};

#[derive(Clone, Debug)]
pub(crate) enum DeviceSelector {
    Exactly(Resource),
    /// The first coprocessor that a host reports whose type name matches.
    Matching(Pattern),
}

impl DeviceSelector {
    pub(crate) fn new(gpu_type: &str, pattern: Option<Pattern>) -> DeviceSelector {
        let resource = match gpu_type {
            "nvidia" => Resource::NVIDIA,
            "amd" | "ati" => Resource::AMD,
            "apple" => Resource::APPLE_GPU,
            _ if gpu_type.starts_with("intel") => Resource::INTEL_GPU,
            _ => Resource::from_wire(gpu_type),
        };
        match pattern {
            Some(pattern) if !Resource::VENDORS.contains(&resource) => DeviceSelector::Matching(pattern),
            _ => DeviceSelector::Exactly(resource),
        }
    }

    pub(crate) fn matches(&self, resource: &Resource) -> bool {
        match self {
            DeviceSelector::Exactly(exact) => exact == resource,
            DeviceSelector::Matching(pattern) => {
                // The newest and the oldest clients have different names for some resources.
                !resource.is_cpu() && [u32::MAX, 0].iter().any(|&client| pattern.is_match(resource.wire_name(client)))
            }
        }
    }

    /// Returns the only resource that the selector can match, or `None` if its pattern may match several.
    pub(crate) fn sole_resource(&self) -> Option<Resource> {
        let pattern = match self {
            DeviceSelector::Exactly(resource) => return Some(resource.clone()),
            DeviceSelector::Matching(pattern) => pattern.as_str(),
        };
        let word = pattern.trim_start_matches('^').trim_end_matches('$');
        let is_literal = !word.contains(|c| r"\.[](){}*+?|^$".contains(c));
        let is_anchored = pattern.starts_with('^') && pattern.ends_with('$');
        Some(Resource::from_wire(word))
            .filter(|resource| is_literal && !resource.is_cpu() && (is_anchored || !resource.is_generic()))
    }

    /// Returns the host's coprocessor that the class runs on, or `None` for a class that runs on the CPU.
    pub(crate) fn find<'a>(&self, profile: &'a HostProfile) -> Result<Option<&'a Coprocessor>, Unfit> {
        match (profile.coprocessors.iter().find(|coprocessor| self.matches(&coprocessor.resource)), self) {
            (Some(coprocessor), _) => Ok(Some(coprocessor)),
            (None, DeviceSelector::Exactly(resource)) if resource.is_cpu() => Ok(None),
            (None, DeviceSelector::Exactly(resource)) => Err(Unfit::NoDevice(resource.clone())),
            (None, DeviceSelector::Matching(pattern)) => Err(Unfit::NoDeviceMatching(pattern.as_str().into())),
        }
    }
}

/// Guesses the resource from a class's name, for instances whose class is no longer defined.
pub(crate) fn guess_from_name(class: &str) -> Resource {
    let hints = [
        ("cuda", Resource::NVIDIA),
        ("nvidia", Resource::NVIDIA),
        ("ati", Resource::AMD),
        ("amd", Resource::AMD),
        ("intel_gpu", Resource::INTEL_GPU),
        ("apple_gpu", Resource::APPLE_GPU),
    ];
    hints.into_iter().find(|(hint, _)| class.contains(hint)).map_or(Resource::CPU, |(_, resource)| resource)
}
