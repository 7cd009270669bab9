//! One `<plan_class>`, as typed values.

use crate::device::DeviceSelector;
use crate::quantity::Bounds;
use muster_config::Pattern;
use muster_protocol::UserId;
use std::ops::RangeInclusive;

#[derive(Clone, Debug)]
pub(crate) struct PlanClass {
    pub(crate) device: DeviceSelector,
    pub(crate) jobs: JobBounds,
    pub(crate) client: Bounds,
    pub(crate) refusal_chance: f64,
    pub(crate) owner: OwnerNeeds,
    pub(crate) cpu: CpuNeeds,
    pub(crate) system: SystemNeeds,
    pub(crate) gpu: GpuNeeds,
    pub(crate) opencl: Option<OpenClNeeds>,
    pub(crate) virtualbox: Option<VirtualBoxNeeds>,
    pub(crate) wsl: bool,
    pub(crate) docker: Option<DockerNeeds>,
    pub(crate) usage_model: UsageModel,
}

/// The ids of the jobs, and of their batches, that a class may run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobBounds {
    pub jobs: RangeInclusive<i64>,
    pub batches: RangeInclusive<i64>,
}

impl Default for JobBounds {
    fn default() -> JobBounds {
        JobBounds { jobs: 0..=i64::MAX, batches: 0..=i64::MAX }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct OwnerNeeds {
    pub(crate) user: Option<UserId>,
    pub(crate) preference: Option<(String, Pattern)>,
    pub(crate) preference_may_be_absent: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct CpuNeeds {
    pub(crate) features: Vec<String>,
    pub(crate) cores: f64,
    pub(crate) vendor: Option<Pattern>,
    pub(crate) model: Option<Pattern>,
}

#[derive(Clone, Debug)]
pub(crate) struct SystemNeeds {
    pub(crate) description: Option<Pattern>,
    pub(crate) version: Bounds,
    pub(crate) android: Bounds,
    pub(crate) libc: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct GpuNeeds {
    pub(crate) memory: f64,
    pub(crate) peak_flops: Bounds,
    pub(crate) driver: Bounds,
    pub(crate) compute_capability: Bounds,
    /// The bounds on the CUDA version, or `None` if the class does not use CUDA.
    pub(crate) cuda: Option<Bounds>,
    pub(crate) cal_target: Bounds,
    pub(crate) ati_libraries: bool,
    pub(crate) amd_libraries: bool,
    pub(crate) without_opencl: bool,
    pub(crate) metal: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct OpenClNeeds {
    pub(crate) version: Bounds,
    pub(crate) driver_revision: Bounds,
    pub(crate) double_precision: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct VirtualBoxNeeds {
    pub(crate) is_64_bit: bool,
    pub(crate) version: Bounds,
    pub(crate) excluded: Vec<f64>,
    pub(crate) acceleration: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct DockerNeeds {
    /// The minimum version of BOINC's own WSL distribution, or zero if any distribution with Docker will do.
    pub(crate) distro_version: f64,
}

/// The figures from which an instance's usage is computed. Memory is in bytes.
#[derive(Clone, Debug)]
pub(crate) struct UsageModel {
    pub(crate) fixed_cores: Option<f64>,
    pub(crate) speed_scale: f64,
    pub(crate) max_threads: f64,
    pub(crate) pass_threads: bool,
    pub(crate) base_memory: f64,
    pub(crate) memory_per_thread: f64,
    pub(crate) cpu_share: f64,
    pub(crate) gpu_efficiency: f64,
    /// The devices that an instance uses. A negative value means the fraction of a device that `gpu_memory` fills.
    pub(crate) devices: f64,
    pub(crate) gpu_memory: f64,
    /// The project preference by which an owner scales `devices`.
    pub(crate) devices_preference: Option<String>,
}
