//! Checks OpenCL support, on a coprocessor or on the CPU.

use crate::class::OpenClNeeds;
use crate::{Candidate, Facility, Quantity, Unfit};
use muster_protocol::request::{Coprocessor, OpenCl};

pub(super) fn check(needs: &OpenClNeeds, host: &Candidate<'_>, gpu: Option<&Coprocessor>) -> Result<(), Unfit> {
    if let Some(gpu) = gpu {
        return device(needs, gpu.opencl.as_ref().ok_or(Unfit::Lacks(Facility::OpenCl))?);
    }
    let platforms = host.profile.opencl_cpus.iter().map(|platform| device(needs, platform));
    platforms.reduce(Result::or).unwrap_or(Err(Unfit::Lacks(Facility::CpuOpenCl)))
}

fn device(needs: &OpenClNeeds, opencl: &OpenCl) -> Result<(), Unfit> {
    Unfit::Lacks(Facility::DoublePrecision).unless(opencl.double_precision || !needs.double_precision)?;
    if opencl.version > 0 {
        Quantity::OpenCl.within(needs.version, opencl.version)?;
        Quantity::OpenClDriver.within(needs.driver_revision, opencl.driver_revision)?;
    }
    Ok(())
}
