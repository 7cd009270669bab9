//! The built-in plan classes, for a project without a `plan_class_spec.xml`. Each is identified by its name alone.

mod gpu;

use crate::class::{DockerNeeds, VirtualBoxNeeds};
use crate::filters::isolation;
use crate::quantity::Bounds;
use crate::{CandidateHost, HostCapability, HostUsage, Quantity, Unfit};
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
                Unfit::Lacks(HostCapability::IntelCpuOpenCl).unless(vendors.any(|vendor| vendor.contains("intel")))?;
                threaded(host)?
            }
            BuiltinClass::Gpu(class) => class.evaluate(host)?,
            BuiltinClass::NonCpuIntensive => {
                HostUsage { projected_flops: 1.01 * host.cpu_flops, ..HostUsage::on_cpu(host, 0.01, 1.0) }
            }
            BuiltinClass::Sse3 => sse3(host)?,
            BuiltinClass::VirtualBox => virtualbox(name, host)?,
            BuiltinClass::Wsl => isolation::wsl(0.0, host).map(|()| HostUsage::on_cpu(host, 1.0, 1.0))?,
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
    if host.profile.cpu_features.to_ascii_lowercase().contains("pni") || host.profile.cpu_model.contains("pni") {
        return Ok(HostUsage::on_cpu(host, 1.0, 1.1));
    }
    Err(Unfit::LacksCpuFeature("pni".into()))
}

fn virtualbox(name: &str, host: &CandidateHost<'_>) -> Result<HostUsage, Unfit> {
    let is_64_bit = name.contains("64");
    let acceleration = is_64_bit || name.contains("hwaccel");
    let needs = VirtualBoxNeeds { is_64_bit, version: Bounds::at_least(30_200), excluded: Vec::new(), acceleration };
    isolation::virtualbox(&needs, host)?;
    Ok(match (name.contains("mt"), f64::from(host.cores)) {
        (true, cores) if host.has_vm_acceleration() => HostUsage {
            arguments: format!("--nthreads {cores:.6}"),
            ..HostUsage::on_cpu(host, cores, THREADED_SPEED_FACTOR)
        },
        (true, _) => HostUsage::on_cpu(host, 1.0, THREADED_SPEED_FACTOR),
        (false, _) => HostUsage::on_cpu(host, 1.0, 1.0),
    })
}
