//! Checks a coprocessor and its driver against a plan class.

use crate::class::{GpuNeeds, PlanClass};
use crate::{HostCapability, Quantity, Unfit, require};
use muster_protocol::Resource;
use muster_protocol::request::Coprocessor;

pub(super) fn hardware(class: &PlanClass, gpu: &Coprocessor) -> Result<(), Unfit> {
    let needs = &class.gpu;
    if gpu.resource == Resource::NVIDIA {
        Quantity::ComputeCapability.within(needs.compute_capability, compute_capability(class, gpu))?;
    } else if gpu.resource == Resource::AMD {
        Quantity::CalTarget.within(needs.cal_target, gpu.cal.target)?;
        require(!needs.without_opencl || gpu.opencl.is_none(), Unfit::HasOpenCl)?;
    } else if gpu.resource == Resource::APPLE_GPU {
        Quantity::Metal.at_least(needs.metal, gpu.metal)?;
    }
    Quantity::GpuMemory.at_least(needs.memory, total_memory(class, gpu))?;
    Quantity::GpuSpeed.within(needs.peak_flops, gpu.peak_flops)
}

/// Returns an NVIDIA card's compute capability. A card that was detected only through OpenCL has one for OpenCL apps,
/// and none for CUDA apps.
fn compute_capability(class: &PlanClass, gpu: &Coprocessor) -> u32 {
    match &gpu.opencl {
        Some(opencl) if gpu.cuda.compute_capability == 0 && class.opencl.is_some() => opencl.compute_capability,
        _ => gpu.cuda.compute_capability,
    }
}

/// Returns the GPU's memory in bytes, as reported by the API that the app uses, or else by any API that reports it.
pub(crate) fn total_memory(class: &PlanClass, gpu: &Coprocessor) -> f64 {
    let by_cuda = if gpu.resource == Resource::NVIDIA && class.opencl.is_none() { gpu.memory } else { 0 };
    let reported = [by_cuda, gpu.opencl_memory(), gpu.memory, gpu.available_memory];
    reported.into_iter().find(|&bytes| bytes > 0).unwrap_or(0) as f64
}

pub(super) fn driver(needs: &GpuNeeds, gpu: &Coprocessor) -> Result<(), Unfit> {
    if gpu.resource == Resource::NVIDIA {
        Quantity::NvidiaDriver.within_if_known(needs.driver, gpu.cuda.driver)?;
        Quantity::Cuda.within(needs.cuda.unwrap_or_default(), gpu.cuda.version)?;
    } else if gpu.resource == Resource::AMD {
        if needs.ati_libraries {
            require(gpu.cal.ati_libraries, Unfit::Lacks(HostCapability::AtiLibraries))?;
        } else if needs.amd_libraries {
            require(gpu.cal.amd_libraries, Unfit::Lacks(HostCapability::AmdLibraries))?;
        }
        if gpu.cal.present {
            require(gpu.cal.version > 0, Unfit::Lacks(HostCapability::Cal))?;
            Quantity::Cal.within(needs.driver, gpu.cal.version)?;
        }
    }
    Ok(())
}
