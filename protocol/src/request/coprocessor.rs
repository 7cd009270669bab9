//! A host's GPUs and other coprocessors.

use super::dotted::dotted_version;
use super::opencl::{OpenCl, device_memory};
use super::peak::peak_flops;
use crate::xml::XmlElement;
use crate::{Resource, is_default};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// The most coprocessor types that are read. The stock client reports at most seven.
const MAX_COPROCESSOR_TYPES: usize = 64;
pub(super) const MAX_DEVICES: u32 = 64;
/// What CUDA's 32-bit calls report for any larger amount of memory, allowing for the client's rounding.
const SATURATED_CUDA_BYTES: RangeInclusive<u64> = (4095 << 20)..=(4096 << 20);

/// The devices of one type, described by the best of them. Zero stands for a figure that is not reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coprocessor {
    pub resource: Resource,
    /// The number of devices, from 1 to 64.
    pub count: u32,
    /// The peak speed of one device. An implausible claim is replaced with a default.
    pub peak_flops: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub model: String,
    /// The bytes of memory on one device, as CUDA or CAL reports them.
    #[serde(skip_serializing_if = "is_default")]
    pub memory: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub available_memory: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub opencl: Option<OpenCl>,
    #[serde(skip_serializing_if = "is_default")]
    pub cuda: Cuda,
    #[serde(skip_serializing_if = "is_default")]
    pub cal: Cal,
    /// The newest Metal family that an Apple GPU supports.
    #[serde(skip_serializing_if = "is_default")]
    pub metal: u32,
}

/// What NVIDIA's own driver reports. All fields are zero for a card that was found only through OpenCL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cuda {
    /// The CUDA version: 12.4 is 12040.
    pub version: u32,
    /// The driver version: 550.54 is 55054.
    pub driver: u32,
    /// Compute capability 8.6 is 806.
    pub compute_capability: u32,
}

/// What CAL, AMD's interface before OpenCL, reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cal {
    pub present: bool,
    /// The CAL version: 1.4.1848 is 10041848.
    pub version: u32,
    pub target: u32,
    pub ati_libraries: bool,
    pub amd_libraries: bool,
}

/// The children of `<coprocs>`, which early clients put inside `<host_info>`.
pub(super) fn listed_coprocessors(root: XmlElement<'_>) -> impl Iterator<Item = XmlElement<'_>> {
    let list = root.child("coprocs").or_else(|| root.child("host_info")?.child("coprocs"));
    list.into_iter().flat_map(XmlElement::children)
}

/// The resource that a child of `<coprocs>` describes.
pub(super) fn resource_of(element: XmlElement<'_>) -> Option<Resource> {
    match element.name() {
        "coproc" => Some(Resource::from_wire(&element.label("type"))).filter(Resource::is_generic),
        other => Resource::from_element(other),
    }
}

pub(super) fn read_coprocessors(root: XmlElement<'_>) -> Vec<Coprocessor> {
    let mut found: Vec<Coprocessor> = Vec::new();
    for coprocessor in listed_coprocessors(root).filter_map(Coprocessor::read).take(MAX_COPROCESSOR_TYPES) {
        if found.iter().all(|earlier| earlier.resource != coprocessor.resource) {
            found.push(coprocessor);
        }
    }
    found
}

impl Coprocessor {
    fn read(element: XmlElement<'_>) -> Option<Coprocessor> {
        let resource = resource_of(element)?;
        let count = Some(element.unsigned("count").min(MAX_DEVICES)).filter(|&count| count > 0)?;
        let opencl = element.child("coproc_opencl");
        let mut device = Coprocessor {
            count,
            peak_flops: peak_flops(&resource, element, opencl),
            model: element.label(if resource == Resource::APPLE_GPU { "model" } else { "name" }),
            available_memory: device_memory(element.number("available_ram")),
            opencl: opencl.map(OpenCl::read).or_else(|| element.flag("have_opencl").then(OpenCl::default)),
            resource,
            ..Coprocessor::default()
        };
        if device.resource == Resource::NVIDIA {
            device.memory = device_memory(element.number("totalGlobalMem"));
            device.cuda = Cuda {
                version: element.unsigned("cudaVersion"),
                driver: element.unsigned("drvVersion"),
                compute_capability: compute_capability(element, "major", "minor"),
            };
            device.correct_saturated_memory();
        } else if device.resource == Resource::AMD {
            device.memory = device_memory(element.number("localRAM") * f64::from(1 << 20));
            device.cal = Cal {
                present: element.flag("have_cal"),
                version: dotted_version(&element.label("CALVersion"), &[10_000_000, 10_000, 1]).unwrap_or(0),
                target: element.unsigned("target"),
                ati_libraries: element.flag("atirt_detected"),
                amd_libraries: element.flag("amdrt_detected"),
            };
        } else if device.resource == Resource::APPLE_GPU {
            device.metal = element.unsigned("metal_support");
        }
        if device.available_memory == 0 {
            device.available_memory = if device.memory > 0 { device.memory } else { device.opencl_memory() };
        }
        Some(device)
    }

    /// Corrects sizes that were capped at 4 GiB. Clients before June 2022 query CUDA's total memory with a 32-bit call,
    /// and all clients query the free memory that way.
    fn correct_saturated_memory(&mut self) {
        if SATURATED_CUDA_BYTES.contains(&self.memory) {
            self.memory = self.memory.max(self.opencl_memory());
        }
        if SATURATED_CUDA_BYTES.contains(&self.available_memory) {
            self.available_memory = self.available_memory.max(self.memory);
        }
    }

    /// Returns the bytes of memory on one device, as OpenCL reports them.
    pub fn opencl_memory(&self) -> u64 {
        self.opencl.as_ref().map_or(0, |opencl| opencl.memory)
    }
}

pub(super) fn compute_capability(element: XmlElement<'_>, major: &str, minor: &str) -> u32 {
    100 * element.unsigned(major).min(999) + element.unsigned(minor).min(99)
}
