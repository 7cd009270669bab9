//! Reads each element of a `<plan_class>`, with its default and its allowed range.

use super::fields::ClassFields;
use crate::MIB;
use crate::class::{
    CpuNeeds, DockerNeeds, GpuNeeds, JobBounds, OpenClNeeds, OwnerNeeds, PlanClass, SystemNeeds, UsageModel,
    VirtualBoxNeeds,
};
use crate::device::DeviceSelector;
use crate::quantity::Bounds;
use muster_protocol::{Resource, UserId};
use std::ops::RangeInclusive;

const CORES_RANGE: RangeInclusive<f64> = 0.0..=4096.0;
const SCALE_RANGE: RangeInclusive<f64> = 1e-6..=1e6;

pub(super) fn read(name: &str, fields: &mut ClassFields<'_, '_>) -> PlanClass {
    let device = DeviceSelector::new(fields.text("gpu_type").unwrap_or_default(), fields.pattern("gpu_type_regex"));
    let on_gpu = !device.matches(&Resource::CPU);
    let gpu = gpu(&device, fields);
    // The client runs any class whose name contains "docker" in a container, even without `<docker/>`.
    let docker = fields.flag("docker") || name.contains("docker");
    let distro_version = fields.only_if(docker, "<docker/>", |f| f.integer("min_boinc_wsl_distro_version", "4"));
    PlanClass {
        jobs: JobBounds {
            jobs: ids(fields.bounds(["min_wu_id", "max_wu_id"], "5000")),
            batches: ids(fields.bounds(["min_batch", "max_batch"], "40")),
        },
        client: fields.bounds(["min_core_client_version", "max_core_client_version"], "80002 for 8.0.2"),
        refusal_chance: fields.number("infeasible_random", 0.0..=1e6).unwrap_or(0.0).min(1.0),
        owner: owner(fields),
        cpu: CpuNeeds {
            features: fields.texts("cpu_feature"),
            cores: fields.number("min_ncpus", CORES_RANGE).unwrap_or(0.0),
            vendor: fields.pattern("cpu_vendor_regex"),
            model: fields.pattern("cpu_model_regex"),
        },
        system: SystemNeeds {
            description: fields.pattern("os_regex"),
            version: fields.bounds(["min_os_version", "max_os_version"], "60100 for kernel 6.1.0"),
            android: fields.bounds(["min_android_version", "max_android_version"], "40100 for Android 4.1"),
            libc: fields.integer("min_libc_version", "231 for 2.31"),
        },
        opencl: opencl(fields),
        virtualbox: virtualbox(fields),
        wsl: fields.flag("wsl"),
        docker: docker.then_some(DockerNeeds { distro_version }),
        usage_model: usage_model(on_gpu, gpu.memory, fields),
        gpu,
        device,
    }
}

fn ids(bounds: Bounds) -> RangeInclusive<i64> {
    bounds.min as i64..=if bounds.max > 0.0 { bounds.max as i64 } else { i64::MAX }
}

fn bytes(fields: &mut ClassFields<'_, '_>, name: &'static str) -> f64 {
    fields.number(name, 0.0..=1e8).unwrap_or(0.0) * MIB
}

fn owner(fields: &mut ClassFields<'_, '_>) -> OwnerNeeds {
    let pattern = fields.pattern("project_prefs_regex");
    let tag = fields.only_if(pattern.is_some(), "<project_prefs_regex>", |f| f.text("project_prefs_tag"));
    OwnerNeeds {
        user: Some(UserId(fields.integer("user_id", "42") as i64)).filter(|user| user.0 > 0),
        preference: tag.map(String::from).zip(pattern),
        preference_may_be_absent: fields.flag("project_prefs_default_true"),
    }
}

fn gpu(device: &DeviceSelector, fields: &mut ClassFields<'_, '_>) -> GpuNeeds {
    let [nvidia, amd, apple] =
        [Resource::NVIDIA, Resource::AMD, Resource::APPLE_GPU].map(|resource| device.matches(&resource));
    let (memory, peak_flops) = fields.only_if(!device.matches(&Resource::CPU), "a <gpu_type>", |f| {
        (bytes(f, "min_gpu_ram_mb"), f.bounds(["min_gpu_peak_flops", "max_gpu_peak_flops"], "1e12"))
    });
    let (cuda, compute_capability) = fields.only_if(nvidia, "the <gpu_type> nvidia", |f| {
        (f.flag("cuda"), f.bounds(["min_nvidia_compcap", "max_nvidia_compcap"], "806 for 8.6"))
    });
    let cuda_version =
        fields.only_if(cuda, "<cuda/>", |f| f.bounds(["min_cuda_version", "max_cuda_version"], "12040 for 12.4"));
    let driver = fields.only_if(nvidia || amd, "the <gpu_type> nvidia or amd", |f| {
        f.bounds(["min_driver_version", "max_driver_version"], "55054 for NVIDIA's 550.54")
    });
    let metal = fields.only_if(apple, "the <gpu_type> apple_gpu", |f| f.integer("min_metal_support", "3"));
    fields.only_if(amd, "the <gpu_type> amd", |f| {
        // Files written for BOINC have this flag. It is accepted and has no effect, as in BOINC.
        f.flag("cal");
        GpuNeeds {
            memory,
            peak_flops,
            driver,
            compute_capability,
            cuda: cuda.then_some(cuda_version),
            cal_target: f.bounds(["min_cal_target", "max_cal_target"], "8"),
            ati_libraries: f.flag("need_ati_libs"),
            amd_libraries: f.flag("need_amd_libs"),
            without_opencl: f.flag("without_opencl"),
            metal,
        }
    })
}

fn opencl(fields: &mut ClassFields<'_, '_>) -> Option<OpenClNeeds> {
    let wanted = fields.flag("opencl");
    let needs = fields.only_if(wanted, "<opencl/>", |f| OpenClNeeds {
        version: f.bounds(["min_opencl_version", "max_opencl_version"], "102 for 1.2"),
        driver_revision: f.bounds(["min_opencl_driver_revision", "max_opencl_driver_revision"], "180011 for 1800.11"),
        double_precision: f.flag("double_precision_fp"),
    });
    wanted.then_some(needs)
}

fn virtualbox(fields: &mut ClassFields<'_, '_>) -> Option<VirtualBoxNeeds> {
    let wanted = fields.flag("virtualbox");
    let needs = fields.only_if(wanted, "<virtualbox/>", |f| VirtualBoxNeeds {
        is_64_bit: f.flag("is64bit"),
        version: f.bounds(["min_vbox_version", "max_vbox_version"], "70018 for 7.0.18"),
        excluded: f.integers("exclude_vbox_version", "70018 for 7.0.18"),
        acceleration: f.flag("vm_accel_required"),
    });
    wanted.then_some(needs)
}

fn usage_model(on_gpu: bool, min_gpu_memory: f64, fields: &mut ClassFields<'_, '_>) -> UsageModel {
    let fixed_cores = fields.number("avg_ncpus", CORES_RANGE).filter(|&cores| cores > 0.0);
    let speed_scale = fields.number("projected_flops_scale", SCALE_RANGE).unwrap_or(1.0);
    let max_threads = fields.number("max_threads", CORES_RANGE).unwrap_or(1.0).max(1.0);
    let pass_threads = fields.flag("nthreads_cmdline");
    let memory_per_thread = bytes(fields, "mem_usage_per_cpu_mb");
    let base_memory =
        fields.only_if(memory_per_thread > 0.0, "<mem_usage_per_cpu_mb>", |f| bytes(f, "mem_usage_base_mb"));
    fields.only_if(on_gpu, "a <gpu_type>", |f| UsageModel {
        fixed_cores,
        speed_scale,
        max_threads,
        pass_threads,
        base_memory,
        memory_per_thread,
        cpu_share: f.number("cpu_frac", 0.0..=1.0).unwrap_or(0.1),
        gpu_efficiency: f.number("gpu_peak_flops_scale", SCALE_RANGE).unwrap_or(1.0),
        devices: f.number("ngpus", -64.0..=64.0).filter(|&devices| devices != 0.0).unwrap_or(1.0),
        gpu_memory: Some(bytes(f, "gpu_ram_used_mb")).filter(|&used| used > 0.0).unwrap_or(min_gpu_memory),
        devices_preference: f.text("gpu_utilization_tag").map(String::from),
    })
}
