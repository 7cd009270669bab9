//! The built-in plan classes, for a project without a `plan_class_spec.xml`. Each is identified by its name alone.

mod gpu;

use crate::class::{DockerNeeds, VirtualBoxNeeds};
use crate::filters::isolation;
use crate::quantity::Bounds;
use crate::{Candidate, Facility, Quantity, Unfit, Usage};
use gpu::GpuClass;
use muster_protocol::Resource;

/// Class names to suggest in error messages. Most stand for a family of names, such as `opencl_nvidia_102`.
pub(crate) const EXAMPLES: [&str; 20] = [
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
const MOST_THREADS: u32 = 64;
/// A multithreaded app is assumed to be slightly slower than the same number of single-threaded instances.
const THREADED_SPEED: f64 = 0.99;

pub(crate) enum Builtin {
    Threaded,
    IntelOpenClCpu,
    Gpu(GpuClass),
    NonCpuIntensive,
    Sse3,
    VirtualBox,
    Wsl,
}

impl Builtin {
    pub(crate) fn named(name: &str) -> Option<Builtin> {
        Some(match name {
            "mt" => Builtin::Threaded,
            "nci" => Builtin::NonCpuIntensive,
            "sse3" => Builtin::Sse3,
            _ if name.contains("opencl_cpu_intel") => Builtin::IntelOpenClCpu,
            _ if ["opencl", "ati", "cuda"].iter().any(|family| name.starts_with(family)) => {
                Builtin::Gpu(GpuClass::named(name)?)
            }
            _ if name.contains("vbox") => Builtin::VirtualBox,
            _ if name.contains("wsl") => Builtin::Wsl,
            _ => return None,
        })
    }

    pub(crate) fn resource(&self) -> Resource {
        if let Builtin::Gpu(class) = self { class.resource.clone() } else { Resource::CPU }
    }

    pub(crate) fn evaluate(&self, name: &str, host: &Candidate<'_>) -> Result<Usage, Unfit> {
        let usage = match self {
            Builtin::Threaded => threaded(host)?,
            Builtin::IntelOpenClCpu => {
                let mut vendors = host.profile.opencl_cpus.iter().map(|cpu| cpu.platform_vendor.to_lowercase());
                Unfit::Lacks(Facility::IntelCpuOpenCl).unless(vendors.any(|vendor| vendor.contains("intel")))?;
                threaded(host)?
            }
            Builtin::Gpu(class) => class.evaluate(host)?,
            Builtin::NonCpuIntensive => {
                Usage { projected_flops: 1.01 * host.cpu_flops, ..Usage::on_cpu(host, 0.01, 1.0) }
            }
            Builtin::Sse3 => sse3(host)?,
            Builtin::VirtualBox => virtualbox(name, host)?,
            Builtin::Wsl => isolation::wsl(0.0, host).map(|()| Usage::on_cpu(host, 1.0, 1.0))?,
        };
        // The client runs any class whose name contains "docker" in a container.
        if name.contains("docker") {
            isolation::docker(&DockerNeeds::default(), host)?;
        }
        Ok(usage)
    }
}

fn threaded(host: &Candidate<'_>) -> Result<Usage, Unfit> {
    Quantity::Cores.at_least(2, host.cores)?;
    let threads = host.cores.min(MOST_THREADS);
    Ok(Usage { arguments: format!("--nthreads {threads}"), ..Usage::on_cpu(host, threads.into(), THREADED_SPEED) })
}

fn sse3(host: &Candidate<'_>) -> Result<Usage, Unfit> {
    if host.profile.cpu_features.to_ascii_lowercase().contains("pni") || host.profile.cpu_model.contains("pni") {
        return Ok(Usage::on_cpu(host, 1.0, 1.1));
    }
    Err(Unfit::LacksCpuFeature("pni".into()))
}

fn virtualbox(name: &str, host: &Candidate<'_>) -> Result<Usage, Unfit> {
    let is_64_bit = name.contains("64");
    let acceleration = is_64_bit || name.contains("hwaccel");
    let needs = VirtualBoxNeeds { is_64_bit, version: Bounds::at_least(30_200), excluded: Vec::new(), acceleration };
    isolation::virtualbox(&needs, host)?;
    Ok(match (name.contains("mt"), f64::from(host.cores)) {
        (true, cores) if host.has_vm_acceleration() => {
            Usage { arguments: format!("--nthreads {cores:.6}"), ..Usage::on_cpu(host, cores, THREADED_SPEED) }
        }
        (true, _) => Usage::on_cpu(host, 1.0, THREADED_SPEED),
        (false, _) => Usage::on_cpu(host, 1.0, 1.0),
    })
}
