//! A coprocessor's peak speed: what it claims, or else what its hardware figures imply.

use super::coprocessor::compute_capability;
use super::opencl::nvidia_capability;
use crate::Resource;
use crate::xml::XmlElement;
use std::ops::RangeInclusive;

const PLAUSIBLE_PEAK_FLOPS: RangeInclusive<f64> = 1e3..=1e15;
const DEFAULT_PEAK_FLOPS: f64 = 1e11;
/// The operations that one compute unit is assumed to perform in a cycle, if the device reports too little to tell.
const NVIDIA_UNIT_OPERATIONS: f64 = 96.0;
const AMD_UNIT_OPERATIONS: f64 = 80.0;
const OTHER_UNIT_OPERATIONS: f64 = 8.0;

pub(super) fn peak_flops(resource: &Resource, device: XmlElement<'_>, opencl: Option<XmlElement<'_>>) -> f64 {
    let claimed = Some(device.number("peak_flops")).filter(|&flops| flops != 0.0);
    claimed
        .or_else(|| implied_flops(resource, device, opencl))
        .filter(|flops| PLAUSIBLE_PEAK_FLOPS.contains(flops))
        .unwrap_or(DEFAULT_PEAK_FLOPS)
}

fn implied_flops(resource: &Resource, device: XmlElement<'_>, opencl: Option<XmlElement<'_>>) -> Option<f64> {
    let from_opencl = |names: &[&str]| product(opencl?, names);
    let unit_cycles = from_opencl(&["max_compute_units", "max_clock_frequency"]).map(|megahertz| 1e6 * megahertz);
    if *resource == Resource::NVIDIA {
        let by_opencl = opencl.map(nvidia_capability).filter(|&capability| capability > 0);
        match product(device, &["clockRate", "multiProcessorCount"]) {
            Some(kilohertz) => {
                let capability = by_opencl.unwrap_or_else(|| compute_capability(device, "major", "minor"));
                Some(1e3 * kilohertz * nvidia_operations_per_cycle(capability))
            }
            None => Some(unit_cycles? * by_opencl.map_or(NVIDIA_UNIT_OPERATIONS, nvidia_operations_per_cycle)),
        }
    } else if *resource == Resource::AMD {
        let lanes = from_opencl(&["amd_simd_per_compute_unit", "amd_simd_width", "amd_simd_instruction_width"]);
        let by_cal = product(device, &["numberOfSIMD", "wavefrontSize", "engineClock"]).map(|figure| 5e6 * figure);
        by_cal.or_else(|| Some(unit_cycles? * lanes.map_or(AMD_UNIT_OPERATIONS, |lanes| 2.0 * lanes)))
    } else if resource.is_generic() {
        None
    } else {
        Some(OTHER_UNIT_OPERATIONS * unit_cycles?)
    }
}

/// Multiplies the named children, or returns `None` unless every factor is reported.
fn product(element: XmlElement<'_>, factors: &[&str]) -> Option<f64> {
    factors.iter().map(|name| Some(element.number(name)).filter(|&factor| factor > 0.0)).product()
}

/// Returns the operations that one multiprocessor performs in a cycle.
fn nvidia_operations_per_cycle(compute_capability: u32) -> f64 {
    let (cores, operations) = match compute_capability {
        100..200 => (8, 3),
        200 => (32, 2),
        201..300 => (48, 2),
        300..400 => (192, 2),
        600 | 700..=800 => (64, 2),
        _ => (128, 2),
    };
    f64::from(cores * operations)
}
