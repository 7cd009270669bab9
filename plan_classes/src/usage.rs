//! Computes what one instance uses on a host that fits its plan class, and how fast it should run there.

use crate::class::PlanClass;
use crate::{CandidateHost, MIB, Quantity, Unfit, filters};
use muster_protocol::Resource;
use muster_protocol::request::Coprocessor;
use std::fmt::Write;

/// The smallest share of a device. The GPU's memory or the owner's preference can scale an instance's share, and
/// neither may reduce it to nothing.
const MIN_DEVICES: f64 = 0.01;
const MAX_DEVICES: f64 = 64.0;

#[derive(Clone, Debug, PartialEq)]
pub struct HostUsage {
    pub resource: Resource,
    /// The cores used, which is `avg_ncpus` on the wire.
    pub cores: f64,
    /// The number of coprocessor devices used, or zero on the CPU.
    pub devices: f64,
    /// The GPU memory used, in bytes.
    pub gpu_memory: f64,
    /// The RAM used, in bytes, or zero if the job's own memory bound applies.
    pub memory: f64,
    /// Arguments that are added to the instance's command line.
    pub arguments: String,
    /// The speed expected before anything is measured.
    pub projected_flops: f64,
    pub peak_flops: f64,
}

impl HostUsage {
    pub(crate) fn on_one_core(host: &CandidateHost<'_>) -> HostUsage {
        HostUsage::on_cpu(host, 1.0, 1.0)
    }

    pub(crate) fn on_cpu(host: &CandidateHost<'_>, cores: f64, speed_scale: f64) -> HostUsage {
        let peak_flops = cores * host.cpu_flops;
        HostUsage {
            resource: Resource::CPU,
            cores,
            devices: 0.0,
            gpu_memory: 0.0,
            memory: 0.0,
            arguments: String::new(),
            projected_flops: peak_flops * speed_scale,
            peak_flops,
        }
    }

    /// Returns the usage of an instance on one device that does `cpu_share` of its operations on a core and the rest at
    /// `gpu_flops`.
    pub(crate) fn on_gpu(host: &CandidateHost<'_>, gpu: &Coprocessor, gpu_flops: f64, cpu_share: f64) -> HostUsage {
        let cpu_seconds = cpu_share / host.cpu_flops;
        let gpu_seconds = (1.0 - cpu_share) / gpu_flops;
        let cores = cpu_seconds / (cpu_seconds + gpu_seconds);
        HostUsage {
            resource: gpu.resource.clone(),
            devices: 1.0,
            projected_flops: 1.0 / (cpu_seconds + gpu_seconds),
            peak_flops: gpu.peak_flops + cores * host.cpu_flops,
            ..HostUsage::on_cpu(host, cores, 1.0)
        }
    }
}

pub(crate) fn of_cpu_class(class: &PlanClass, host: &CandidateHost<'_>) -> Result<HostUsage, Unfit> {
    let model = &class.usage_model;
    let needs_acceleration = class.virtualbox.is_some() && model.max_threads > 1.0;
    let fixed = model.fixed_cores.or((needs_acceleration && !host.has_vm_acceleration()).then_some(1.0));
    let mut cores = fixed.unwrap_or(model.max_threads.min(host.cores.into()));
    let mut memory = 0.0;
    let mut arguments = String::new();
    if fixed.is_none() && model.memory_per_thread > 0.0 {
        let usable = host.memory as f64;
        Quantity::Memory.at_least(model.base_memory + model.memory_per_thread * class.cpu.cores.max(1.0), usable)?;
        cores = cores.min(((usable - model.base_memory) / model.memory_per_thread).floor().max(1.0));
        memory = model.base_memory + cores * model.memory_per_thread;
        let _ = write!(arguments, " --memory_size_mb {}", (memory / MIB).round_ties_even());
    }
    if model.pass_threads {
        let _ = write!(arguments, " --nthreads {}", cores.floor());
    }
    Ok(HostUsage { memory, arguments, ..HostUsage::on_cpu(host, cores, model.speed_scale) })
}

pub(crate) fn of_gpu_class(class: &PlanClass, host: &CandidateHost<'_>, gpu: &Coprocessor) -> HostUsage {
    let model = &class.usage_model;
    let devices = devices(class, host, gpu).clamp(MIN_DEVICES, MAX_DEVICES);
    let gpu_flops = model.gpu_efficiency * devices * gpu.peak_flops;
    let mixed = HostUsage::on_gpu(host, gpu, gpu_flops, model.cpu_share);
    let cores = model.fixed_cores.unwrap_or(mixed.cores);
    HostUsage {
        cores,
        devices,
        gpu_memory: model.gpu_memory,
        projected_flops: mixed.projected_flops * model.speed_scale,
        peak_flops: gpu_flops + cores * host.cpu_flops,
        ..mixed
    }
}

fn devices(class: &PlanClass, host: &CandidateHost<'_>, gpu: &Coprocessor) -> f64 {
    let model = &class.usage_model;
    if model.devices < 0.0 {
        let total = filters::gpu::total_memory(class, gpu);
        return if model.gpu_memory > 0.0 && total > model.gpu_memory { model.gpu_memory / total } else { 1.0 };
    }
    let factor = model.devices_preference.as_ref().and_then(|name| host.preference(name)?.parse::<f64>().ok());
    model.devices * factor.filter(|factor| factor.is_finite() && *factor > 0.0).unwrap_or(1.0)
}
