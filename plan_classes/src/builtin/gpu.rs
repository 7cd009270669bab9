//! The built-in classes for GPUs.

use crate::quantity::Bounds;
use crate::{CandidateHost, HostCapability, HostUsage, MIB, Quantity, Unfit, require};
use muster_protocol::Resource;
use muster_protocol::request::Coprocessor;

const FIRST_MAC_CLIENT_WITH_CUDA: u32 = 61_028;

pub(crate) struct GpuClass {
    pub(super) resource: Resource,
    interface: Interface,
    memory: f64,
    cpu_share: f64,
    /// The fraction of the device's peak speed that a real app reaches.
    efficiency: f64,
}

/// The API that an app uses, with the lowest versions that it accepts, encoded as for [`Quantity`].
enum Interface {
    OpenCl { version: u32 },
    Cal { version: u32, libraries: HostCapability },
    Cuda { capability: Bounds, version: u32, driver: u32 },
}

impl GpuClass {
    pub(super) fn named(name: &str) -> Option<GpuClass> {
        let class = |resource, interface, mib: f64, cpu_share, efficiency| {
            Some(GpuClass { resource, interface, memory: mib * MIB, cpu_share, efficiency })
        };
        let opencl = |resource, cpu_share, efficiency| {
            let digits = &name[name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..];
            class(resource, Interface::OpenCl { version: digits.parse().unwrap_or(0) }, 256.0, cpu_share, efficiency)
        };
        let cal = |version, libraries, efficiency| {
            class(Resource::AMD, Interface::Cal { version, libraries }, 256.0, 0.01, efficiency)
        };
        let cuda = |capability, version, driver, mib, efficiency| {
            class(Resource::NVIDIA, Interface::Cuda { capability, version, driver }, mib, 0.01, efficiency)
        };
        let before_fermi = Bounds { min: 100.0, max: 199.0 };
        match name {
            "ati" => cal(10_000_000, HostCapability::AmdLibraries, 0.20),
            "ati13amd" => cal(10_030_000, HostCapability::AmdLibraries, 0.21),
            "ati13ati" => cal(10_030_186, HostCapability::AtiLibraries, 0.22),
            "ati14" => cal(10_040_000, HostCapability::AtiLibraries, 0.23),
            "cuda" => cuda(before_fermi, 0, 17_700, 256.0, 0.20),
            "cuda23" => cuda(before_fermi, 2030, 19_038, 384.0, 0.21),
            "cuda_fermi" => cuda(Bounds::at_least(200), 3000, 19_500, 384.0, 0.22),
            _ if name.starts_with("opencl_nvidia") => opencl(Resource::NVIDIA, 0.01, 0.14),
            _ if name.starts_with("opencl_ati") || name.starts_with("opencl_amd") => opencl(Resource::AMD, 0.01, 0.14),
            _ if name.starts_with("opencl_intel_gpu") => opencl(Resource::INTEL_GPU, 0.1, 0.2),
            _ if name.starts_with("opencl_apple_gpu") => opencl(Resource::APPLE_GPU, 0.1, 0.2),
            _ => None,
        }
    }

    pub(super) fn evaluate(&self, host: &CandidateHost<'_>) -> Result<HostUsage, Unfit> {
        let gpu = host.profile.coprocessor(&self.resource).ok_or_else(|| Unfit::NoDevice(self.resource.clone()))?;
        self.check(host, gpu)?;
        let usage = HostUsage::on_gpu(host, gpu, self.efficiency * gpu.peak_flops, self.cpu_share);
        Ok(HostUsage { gpu_memory: self.memory, ..usage })
    }

    fn check(&self, host: &CandidateHost<'_>, gpu: &Coprocessor) -> Result<(), Unfit> {
        let check_memory = |bytes: u64| Quantity::GpuMemory.at_least(self.memory, bytes as f64);
        match self.interface {
            Interface::OpenCl { version } => {
                let opencl = gpu.opencl.as_ref().ok_or(Unfit::Lacks(HostCapability::OpenCl))?;
                Quantity::OpenCl.at_least(version, opencl.version)?;
                if opencl.memory == 0 { Ok(()) } else { check_memory(opencl.memory) }
            }
            Interface::Cal { version, libraries } => {
                check_memory(gpu.available_memory)?;
                let cal = gpu.cal;
                let found =
                    if libraries == HostCapability::AtiLibraries { cal.ati_libraries } else { cal.amd_libraries };
                require(found, Unfit::Lacks(libraries))?;
                Quantity::Cal.at_least(version, cal.version)
            }
            Interface::Cuda { capability, version, driver } => {
                Quantity::ComputeCapability.within(capability, gpu.cuda.compute_capability)?;
                check_memory(gpu.available_memory)?;
                require(gpu.cuda.version > 0 || gpu.cuda.driver > 0, Unfit::Lacks(HostCapability::Cuda))?;
                Quantity::NvidiaDriver.within_if_known(Bounds::at_least(driver), gpu.cuda.driver)?;
                Quantity::Cuda.within_if_known(Bounds::at_least(version), gpu.cuda.version)?;
                let client = if host.runs_os("Darwin") { FIRST_MAC_CLIENT_WITH_CUDA } else { 0 };
                Quantity::Client.at_least(client, host.profile.client_version)
            }
        }
    }
}
