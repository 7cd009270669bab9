//! Sorts hosts by the kinds of processor that they have, for the counts on the web site.

use muster_protocol::Resource;
use muster_protocol::request::HostProfile;

/// Each device kind's stored key and label. Clients name other coprocessors freely, so those are counted together.
pub const DEVICE_KINDS: [(&str, &str); 6] = [
    ("cpu", "CPU only"),
    ("nvidia", "NVIDIA GPU"),
    ("amd", "AMD GPU"),
    ("intel_gpu", "Intel GPU"),
    ("apple_gpu", "Apple GPU"),
    ("other", "Other coprocessor"),
];

pub fn device_kinds(profile: &HostProfile) -> impl Iterator<Item = &str> {
    let resources = || profile.coprocessors.iter().map(|coprocessor| &coprocessor.resource);
    (resources().filter(|resource| !resource.is_generic()).map(Resource::name))
        .chain(resources().any(Resource::is_generic).then_some("other"))
        .chain(profile.coprocessors.is_empty().then_some("cpu"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_vendor_is_a_kind_that_is_shown() {
        assert!(Resource::VENDORS.iter().all(|vendor| DEVICE_KINDS.iter().any(|&(kind, _)| kind == vendor.name())));
    }
}
