//! Applies the checks of a plan class to a host, in order.

pub(crate) mod gpu;
mod host;
pub(crate) mod isolation;
mod opencl;

use crate::class::PlanClass;
use crate::{CandidateHost, HostUsage, Quantity, Unfit, require, usage};
use rand::{Rng, RngExt};

/// Returns the host's usage under the class, or the first failed check. What cannot change is checked before what a
/// volunteer could install, so nobody is told to update a driver for a class that their computer would still not fit.
pub(crate) fn evaluate(class: &PlanClass, host: &CandidateHost<'_>, rng: &mut impl Rng) -> Result<HostUsage, Unfit> {
    let gpu = class.device.find(host.profile)?;
    host::owner(&class.owner, host)?;
    host::cpu(&class.cpu, host)?;
    host::system(class, host)?;
    gpu.map_or(Ok(()), |gpu| gpu::hardware(class, gpu))?;
    class.opencl.as_ref().map_or(Ok(()), |needs| opencl::check(needs, host, gpu))?;
    gpu.map_or(Ok(()), |gpu| gpu::driver(&class.gpu, gpu))?;
    isolation::check(class, host, gpu)?;
    let usage = match gpu {
        Some(gpu) => usage::of_gpu_class(class, host, gpu),
        None => usage::of_cpu_class(class, host)?,
    };
    Quantity::Client.within(class.client, host.profile.client_version)?;
    let chance = class.refusal_chance;
    require(chance == 0.0 || !rng.random_bool(chance), Unfit::Chance(chance))?;
    Ok(usage)
}
