//! Reads what OpenCL reports about a GPU or the CPU.

use super::coprocessor::compute_capability;
use super::dotted::dotted_version;
use crate::is_default;
use crate::xml::XmlElement;
use serde::{Deserialize, Serialize};

const MAX_DEVICE_MEMORY_BYTES: f64 = (1u64 << 40) as f64;

/// The properties of an OpenCL device. Zero stands for a figure that is not reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenCl {
    /// The OpenCL version: 1.2 is 102.
    pub version: u32,
    /// `(1800.11)` at the end of the device's version is 180011.
    #[serde(skip_serializing_if = "is_default")]
    pub driver_revision: u32,
    pub memory: u64,
    pub double_precision: bool,
    /// Set for an NVIDIA GPU: 8.6 is 806.
    #[serde(skip_serializing_if = "is_default")]
    pub compute_capability: u32,
    /// The platform's vendor. Only CPU platforms report it.
    #[serde(skip_serializing_if = "is_default")]
    pub platform_vendor: String,
}

impl OpenCl {
    pub(super) fn read(device: XmlElement<'_>) -> OpenCl {
        let version = device.child("opencl_device_version").map(XmlElement::text).unwrap_or_default();
        OpenCl {
            version: version.strip_prefix("OpenCL").and_then(|rest| dotted_version(rest, &[100, 1])).unwrap_or(0),
            driver_revision: driver_revision(&version).unwrap_or(0),
            memory: device_memory(device.number("global_mem_size")),
            double_precision: device.integer("double_fp_config") != 0,
            compute_capability: nvidia_capability(device),
            platform_vendor: String::new(),
        }
    }

    pub(super) fn read_cpu_platform(platform: XmlElement<'_>) -> OpenCl {
        let device = platform.child("opencl_cpu_info").map(OpenCl::read).unwrap_or_default();
        OpenCl { platform_vendor: platform.label("platform_vendor"), ..device }
    }
}

pub(super) fn nvidia_capability(device: XmlElement<'_>) -> u32 {
    compute_capability(device, "nv_compute_capability_major", "nv_compute_capability_minor")
}

fn driver_revision(version: &str) -> Option<u32> {
    let (_, rest) = version.rsplit_once('(')?;
    let leading_digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let mut end = leading_digits(rest);
    if let Some(fraction) = rest[end..].strip_prefix('.') {
        end += 1 + leading_digits(fraction);
    }
    let number: f64 = rest[..end].parse().ok()?;
    Some((100.0 * number).round() as u32)
}

pub(super) fn device_memory(bytes: f64) -> u64 {
    bytes.min(MAX_DEVICE_MEMORY_BYTES) as u64
}
