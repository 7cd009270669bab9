//! The built-in plan classes, for a project without a `plan_class_spec.xml`. Each is identified by its name alone.

mod gpu;

use crate::class::{DockerNeeds, VirtualBoxNeeds};
use crate::filters::isolation;
use crate::quantity::Bounds;
use crate::{CandidateHost, HostCapability, HostUsage, Quantity, Unfit, require};
use gpu::GpuClass;
use muster_protocol::Resource;

/// Class names to suggest in error messages. Most stand for a family of names, such as `opencl_nvidia_102`.
pub(crate) const EXAMPLE_NAMES: [&str; 20] = [
    "mt",
    "nci",
    "sse3",
    "opencl_cpu_intel",
    "opencl_nvidia",
    "opencl_amd",
    "opencl_ati",
    "opencl_intel_gpu",
    "opencl_apple_gpu",
    "cuda",
    "cuda23",
    "cuda_fermi",
    "ati",
    "ati13amd",
    "ati13ati",
    "ati14",
    "vbox32",
    "vbox64",
    "vbox64_mt",
    "wsl",
];
const MAX_THREADS: u32 = 64;
/// A multithreaded app is assumed to be slightly slower than the same number of single-threaded instances.
const THREADED_SPEED_FACTOR: f64 = 0.99;
const SSE3_SPEED_FACTOR: f64 = 1.1;
/// Hosts report SSE3 under its code name, Prescott New Instructions.
const SSE3_FEATURE: &str = "pni";
const NON_CPU_INTENSIVE_CORES: f64 = 0.01;
const VIRTUALBOX_3_2: u32 = 30_200;
const ANY_LIBC: f64 = 0.0;

pub(crate) enum BuiltinClass {
    Threaded,
    IntelOpenClCpu,
    Gpu(GpuClass),
    NonCpuIntensive,
    Sse3,
    VirtualBox,
    Wsl,
}

impl BuiltinClass {
    pub(crate) fn named(name: &str) -> Option<BuiltinClass> {
        Some(match name {
            "mt" => BuiltinClass::Threaded,
            "nci" => BuiltinClass::NonCpuIntensive,
            "sse3" => BuiltinClass::Sse3,
            _ if name.contains("opencl_cpu_intel") => BuiltinClass::IntelOpenClCpu,
            _ if ["opencl", "ati", "cuda"].iter().any(|family| name.starts_with(family)) => {
                BuiltinClass::Gpu(GpuClass::named(name)?)
            }
            _ if name.contains("vbox") => BuiltinClass::VirtualBox,
            _ if name.contains("wsl") => BuiltinClass::Wsl,
            _ => return None,
        })
    }

    pub(crate) fn resource(&self) -> Resource {
        if let BuiltinClass::Gpu(class) = self { class.resource.clone() } else { Resource::CPU }
    }

    pub(crate) fn evaluate(&self, name: &str, host: &CandidateHost<'_>) -> Result<HostUsage, Unfit> {
        let usage = match self {
            BuiltinClass::Threaded => threaded(host)?,
            BuiltinClass::IntelOpenClCpu => {
                let mut vendors = host.profile.opencl_cpus.iter().map(|cpu| cpu.platform_vendor.to_lowercase());
                require(vendors.any(|vendor| vendor.contains("intel")), Unfit::Lacks(HostCapability::IntelCpuOpenCl))?;
                threaded(host)?
            }
            BuiltinClass::Gpu(class) => class.evaluate(host)?,
            BuiltinClass::NonCpuIntensive => {
                let usage = HostUsage::on_cpu(host, NON_CPU_INTENSIVE_CORES, 1.0);
                HostUsage { projected_flops: 1.01 * host.cpu_flops, ..usage }
            }
            BuiltinClass::Sse3 => sse3(host)?,
            BuiltinClass::VirtualBox => virtualbox(name, host)?,
            BuiltinClass::Wsl => isolation::wsl(ANY_LIBC, host).map(|()| HostUsage::on_one_core(host))?,
        };
        // The client runs any class whose name contains "docker" in a container.
        if name.contains("docker") {
            isolation::docker(&DockerNeeds::default(), host)?;
        }
        Ok(usage)
    }
}

fn threaded(host: &CandidateHost<'_>) -> Result<HostUsage, Unfit> {
    Quantity::Cores.at_least(2, host.cores)?;
    let threads = host.cores.min(MAX_THREADS);
    Ok(HostUsage {
        arguments: format!("--nthreads {threads}"),
        ..HostUsage::on_cpu(host, threads.into(), THREADED_SPEED_FACTOR)
    })
}

fn sse3(host: &CandidateHost<'_>) -> Result<HostUsage, Unfit> {
    let features = host.profile.cpu_features.to_ascii_lowercase();
    if features.contains(SSE3_FEATURE) || host.profile.cpu_model.contains(SSE3_FEATURE) {
        return Ok(HostUsage::on_cpu(host, 1.0, SSE3_SPEED_FACTOR));
    }
    Err(Unfit::LacksCpuFeature(SSE3_FEATURE.into()))
}

fn virtualbox(name: &str, host: &CandidateHost<'_>) -> Result<HostUsage, Unfit> {
    let is_64_bit = name.contains("64");
    let acceleration = is_64_bit || name.contains("hwaccel");
    let version = Bounds::at_least(VIRTUALBOX_3_2);
    isolation::virtualbox(&VirtualBoxNeeds { is_64_bit, version, excluded: Vec::new(), acceleration }, host)?;
    Ok(match (name.contains("mt"), f64::from(host.cores)) {
        (true, cores) if host.has_vm_acceleration() => HostUsage {
            arguments: format!("--nthreads {cores:.6}"),
            ..HostUsage::on_cpu(host, cores, THREADED_SPEED_FACTOR)
        },
        (true, _) => HostUsage::on_cpu(host, 1.0, THREADED_SPEED_FACTOR),
        (false, _) => HostUsage::on_one_core(host),
    })
}
