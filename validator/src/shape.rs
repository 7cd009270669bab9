//! How much of a host a task asks for. All of it is stored as JSON, so its keys are part of the stored format.

use muster_protocol::Resource;
use serde::{Deserialize, Serialize};

/// Without one, plan classes size a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub size: Size,
    /// No other task of the project is on the host at the same time.
    pub exclusive: bool,
    /// Absent for a task on the CPU.
    pub gpu_type: Option<GpuType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Size {
    /// One that is absent stands for all that the host has.
    Counts { cores: Option<u32>, gpus: Option<u32> },
    /// This many GPUs, each with its share of the cores.
    Gpus(u32),
    /// The host, divided by this.
    Part(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuType {
    /// Of any vendor. Other coprocessors must be named.
    Any,
    Only(Resource),
}

/// The RAM that a submitter asked for, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryAsk {
    PerTask(u64),
    PerCore(u64),
    PerGpu(u64),
}

/// A submission's tasks go to at least `hosts` hosts, as evenly as they can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    pub tasks: u64,
    pub hosts: u64,
}

/// Hosts that a sweep takes to be alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostClass {
    pub platform: String,
    pub cores: u32,
    /// Only for tasks that use GPUs.
    pub gpus: Option<(Resource, u32)>,
}

impl Shape {
    /// The cores and GPUs that a task gets on a host that has so many. They may be more than that.
    pub fn grant(&self, host_cores: u32, host_gpus: u32, most_cores_per_gpu: Option<u32>) -> (u32, u32) {
        let per_gpu = (host_cores / host_gpus.max(1)).max(1).min(most_cores_per_gpu.unwrap_or(u32::MAX));
        let (cores, gpus) = match self.size {
            Size::Counts { cores, gpus } => (cores.unwrap_or(host_cores), gpus.unwrap_or(host_gpus)),
            Size::Gpus(gpus) => (host_cores.min(gpus * per_gpu), gpus),
            Size::Part(parts) => {
                let (cores, gpus) = ((host_cores / parts).max(1), host_gpus.div_ceil(parts));
                (if self.gpu_type.is_some() { cores.min(gpus.max(1) * per_gpu) } else { cores }, gpus)
            }
        };
        (cores, if self.gpu_type.is_some() { gpus } else { 0 })
    }

    /// Whether how many GPUs it gets follows from how many the host has.
    pub fn scales_with_gpus(&self) -> bool {
        self.gpu_type.is_some() && matches!(self.size, Size::Part(_) | Size::Counts { gpus: None, .. })
    }

    pub fn runs_on(&self, resource: &Resource) -> bool {
        match &self.gpu_type {
            None => resource.is_cpu(),
            Some(GpuType::Any) => Resource::VENDORS.contains(resource),
            Some(GpuType::Only(wanted)) => wanted == resource,
        }
    }
}

impl MemoryAsk {
    /// A share of a core or of a GPU counts as a whole one.
    pub fn bytes(self, cores: f64, gpus: f64) -> u64 {
        match self {
            MemoryAsk::PerTask(bytes) => bytes,
            MemoryAsk::PerCore(bytes) => bytes.saturating_mul(cores.ceil().max(1.0) as u64),
            MemoryAsk::PerGpu(bytes) => bytes.saturating_mul(gpus.ceil() as u64),
        }
    }
}

impl Spread {
    /// Whether a host that was the first to get `had` tasks may be so for one more, when `with_extra` hosts have
    /// had more than the even share already.
    pub fn has_room(self, had: u64, with_extra: u64) -> bool {
        had < self.even_share() || (had == self.even_share() && with_extra < self.tasks % self.hosts)
    }

    pub fn even_share(self) -> u64 {
        self.tasks / self.hosts
    }
}

impl std::fmt::Display for HostClass {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} with {} cores", self.platform, self.cores)?;
        self.gpus.as_ref().map_or(Ok(()), |(resource, count)| write!(f, " and {count} x {resource}"))
    }
}
