//! What an instance computes on: the CPU, one vendor's GPUs, or any other type of coprocessor.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::sync::Arc;

/// A type of processor. The set of types is open, and keyed by name.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource(Kind);

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    #[default]
    Cpu,
    Nvidia,
    Amd,
    IntelGpu,
    AppleGpu,
    Generic(Arc<str>),
}

/// The prefix for a generic coprocessor whose own name clashes with one of muster's, such as `nvidia` or `cpu`.
const GENERIC_PREFIX: &str = "generic:";
/// What clients before 7.0.0 call an NVIDIA GPU.
const OLD_NVIDIA_NAME: &str = "CUDA";
const MIN_CLIENT_FOR_NVIDIA_NAME: u32 = 70_000;
pub(crate) const NEWEST_CLIENT: u32 = u32::MAX;

struct ResourceNames {
    kind: Kind,
    name: &'static str,
    wire: &'static str,
    /// The child of `<coprocs>` that describes the resource.
    element: Option<&'static str>,
    preference: &'static str,
    no_apps: Option<&'static str>,
    display: &'static str,
}

static NAMES: [ResourceNames; 5] = [
    ResourceNames {
        kind: Kind::Cpu,
        name: "cpu",
        wire: "CPU",
        element: None,
        preference: "no_cpu",
        no_apps: Some("no_cpu_apps"),
        display: "CPU",
    },
    ResourceNames {
        kind: Kind::Nvidia,
        name: "nvidia",
        wire: "NVIDIA",
        element: Some("coproc_cuda"),
        preference: "no_cuda",
        no_apps: Some("no_cuda_apps"),
        display: "NVIDIA GPU",
    },
    ResourceNames {
        kind: Kind::Amd,
        name: "amd",
        wire: "ATI",
        element: Some("coproc_ati"),
        preference: "no_ati",
        no_apps: Some("no_ati_apps"),
        display: "AMD GPU",
    },
    ResourceNames {
        kind: Kind::IntelGpu,
        name: "intel_gpu",
        wire: "intel_gpu",
        element: Some("coproc_intel_gpu"),
        preference: "no_intel_gpu",
        no_apps: None,
        display: "Intel GPU",
    },
    ResourceNames {
        kind: Kind::AppleGpu,
        name: "apple_gpu",
        wire: "apple_gpu",
        element: Some("coproc_apple_gpu"),
        preference: "no_apple_gpu",
        no_apps: None,
        display: "Apple GPU",
    },
];

impl Resource {
    pub const CPU: Resource = Resource(Kind::Cpu);
    pub const NVIDIA: Resource = Resource(Kind::Nvidia);
    pub const AMD: Resource = Resource(Kind::Amd);
    pub const INTEL_GPU: Resource = Resource(Kind::IntelGpu);
    pub const APPLE_GPU: Resource = Resource(Kind::AppleGpu);
    /// The GPU vendors, in the order in which their work requests are filled.
    pub const VENDORS: [Resource; 4] = [Resource::APPLE_GPU, Resource::INTEL_GPU, Resource::AMD, Resource::NVIDIA];

    /// The inverse of [`Resource::name`].
    pub fn named(name: &str) -> Resource {
        Resource::find(|names| names.name == name)
            .unwrap_or_else(|| Resource::from_wire(name.strip_prefix(GENERIC_PREFIX).unwrap_or(name)))
    }

    /// The resource that a client means by a type name. No name at all means the CPU.
    pub fn from_wire(wire: &str) -> Resource {
        match Resource::find(|names| names.wire == wire) {
            Some(known) => known,
            None if wire == OLD_NVIDIA_NAME => Resource::NVIDIA,
            None if wire.is_empty() => Resource::CPU,
            None if wire.starts_with(GENERIC_PREFIX) || NAMES.iter().any(|names| names.name == wire) => {
                Resource(Kind::Generic(format!("{GENERIC_PREFIX}{wire}").into()))
            }
            None => Resource(Kind::Generic(wire.into())),
        }
    }

    pub(crate) fn from_element(element: &str) -> Option<Resource> {
        Resource::find(|names| names.element == Some(element))
    }

    pub fn is_cpu(&self) -> bool {
        matches!(self.0, Kind::Cpu)
    }

    /// Whether the resource is neither the CPU nor one of [`Resource::VENDORS`].
    pub fn is_generic(&self) -> bool {
        matches!(self.0, Kind::Generic(_))
    }

    /// Returns the resource's key in the database, in JSON and on the command line.
    pub fn name(&self) -> &str {
        self.names().map_or(self.generic_name(), |names| names.name)
    }

    /// Returns the resource's type name in a reply to a client of this version.
    pub fn wire_name(&self, client_version: u32) -> &str {
        match self.names() {
            Some(_) if self.0 == Kind::Nvidia && client_version < MIN_CLIENT_FOR_NVIDIA_NAME => OLD_NVIDIA_NAME,
            Some(names) => names.wire,
            None => self.generic_name().strip_prefix(GENERIC_PREFIX).unwrap_or(self.generic_name()),
        }
    }

    /// Returns the project preference by which a volunteer declines the resource.
    pub fn preference_flag(&self) -> Option<&'static str> {
        Some(self.names()?.preference)
    }

    /// Returns the flag that tells clients older than `<no_rsc_apps>` that the project has no app for the resource.
    pub(crate) fn legacy_no_apps_flag(&self) -> Option<&'static str> {
        self.names()?.no_apps
    }

    fn find(test: impl Fn(&ResourceNames) -> bool) -> Option<Resource> {
        NAMES.iter().find(|names| test(names)).map(|names| Resource(names.kind.clone()))
    }

    fn names(&self) -> Option<&'static ResourceNames> {
        NAMES.iter().find(|names| names.kind == self.0)
    }

    fn generic_name(&self) -> &str {
        if let Kind::Generic(name) = &self.0 { name } else { "" }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.names().map_or(self.wire_name(NEWEST_CLIENT), |names| names.display))
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Resource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Resource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Resource, D::Error> {
        Ok(Resource::named(&String::deserialize(deserializer)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvidia_is_cuda_to_clients_before_version_seven() {
        assert_eq!((Resource::NVIDIA.wire_name(61_058), Resource::NVIDIA.wire_name(70_000)), ("CUDA", "NVIDIA"));
        assert_eq!(["CUDA", "NVIDIA"].map(Resource::from_wire), [Resource::NVIDIA, Resource::NVIDIA]);
    }

    #[test]
    fn every_resource_reads_back_from_both_of_its_names() {
        for wire in ["CPU", "NVIDIA", "ATI", "intel_gpu", "apple_gpu", "miner_asic", "cpu", "amd", "generic:amd"] {
            let resource = Resource::from_wire(wire);
            assert_eq!(resource.wire_name(80_002), wire);
            assert_eq!(Resource::named(resource.name()), resource);
        }
    }

    #[test]
    fn a_generic_coprocessor_called_nvidia_is_not_an_nvidia_gpu() {
        let namesake = Resource::from_wire("nvidia");
        assert!(namesake.is_generic());
        assert_ne!(namesake.name(), Resource::NVIDIA.name());
        assert_eq!(namesake.preference_flag(), None);
    }
}
