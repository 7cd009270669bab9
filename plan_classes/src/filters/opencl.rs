//! Checks OpenCL support, on a coprocessor or on the CPU.

use crate::class::OpenClNeeds;
use crate::{CandidateHost, HostCapability, Quantity, Unfit, require};
use muster_protocol::request::{Coprocessor, OpenCl};

pub(super) fn check(needs: &OpenClNeeds, host: &CandidateHost<'_>, gpu: Option<&Coprocessor>) -> Result<(), Unfit> {
    if let Some(gpu) = gpu {
        return device(needs, gpu.opencl.as_ref().ok_or(Unfit::Lacks(HostCapability::OpenCl))?);
    }
    let platforms = host.profile.opencl_cpus.iter().map(|platform| device(needs, platform));
    platforms.reduce(Result::or).unwrap_or(Err(Unfit::Lacks(HostCapability::CpuOpenCl)))
}

fn device(needs: &OpenClNeeds, opencl: &OpenCl) -> Result<(), Unfit> {
    require(opencl.double_precision || !needs.double_precision, Unfit::Lacks(HostCapability::DoublePrecision))?;
    if opencl.version > 0 {
        Quantity::OpenCl.within(needs.version, opencl.version)?;
        Quantity::OpenClDriver.within(needs.driver_revision, opencl.driver_revision)?;
    }
    Ok(())
}
