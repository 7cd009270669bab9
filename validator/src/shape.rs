//! How much of a host a job asks for. These types are stored as JSON, so their keys are part of the stored format.

use muster_protocol::Resource;
use serde::{Deserialize, Serialize};

/// The cores and GPUs that a job asks for. Without a shape, the plan class decides them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub size: Size,
    /// No other instance of the project may be on the host at the same time.
    pub exclusive: bool,
    /// `None` for a job that runs on the CPU.
    pub gpu_type: Option<GpuType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Size {
    /// Explicit counts. `None` stands for all that the host has.
    Counts { cores: Option<u32>, gpus: Option<u32> },
    /// This many GPUs, each with its share of the cores.
    Gpus(u32),
    /// One of this many equal parts of the host.
    Part(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuType {
    /// A GPU of any vendor. Other coprocessors must be named.
    Any,
    Only(Resource),
}

/// The RAM that a submitter asked for, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryRequest {
    PerTask(u64),
    PerCore(u64),
    PerGpu(u64),
}

/// Spreads a submission's jobs over at least `hosts` hosts, as evenly as possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spread {
    pub tasks: u64,
    pub hosts: u64,
}

/// Hosts that count as alike in a scale comparison, which is a batch that tries several job sizes on each class of
/// host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostClass {
    pub platform: String,
    pub cores: u32,
    /// The type and number of GPUs. Set only for jobs that use GPUs.
    pub gpus: Option<(Resource, u32)>,
}

impl Shape {
    /// Returns the cores and GPUs that an instance gets on a host of this size. They may exceed what the host has.
    pub fn grant(&self, host_cores: u32, host_gpus: u32, max_cores_per_gpu: Option<u32>) -> (u32, u32) {
        let per_gpu = (host_cores / host_gpus.max(1)).max(1).min(max_cores_per_gpu.unwrap_or(u32::MAX));
        let (cores, gpus) = match self.size {
            Size::Counts { cores, gpus } => (cores.unwrap_or(host_cores), gpus.unwrap_or(host_gpus)),
            Size::Gpus(gpus) => (host_cores.min(gpus * per_gpu), gpus),
            Size::Part(parts) => {
                let cores = (host_cores / parts).max(1);
                let gpus = host_gpus.div_ceil(parts);
                (if self.gpu_type.is_some() { cores.min(gpus.max(1) * per_gpu) } else { cores }, gpus)
            }
        };
        (cores, if self.gpu_type.is_some() { gpus } else { 0 })
    }

    /// Whether the number of GPUs granted depends on how many the host has.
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

impl MemoryRequest {
    /// Returns the RAM for one instance. A fraction of a core or GPU counts as a whole one.
    pub fn bytes(self, cores: f64, gpus: f64) -> u64 {
        match self {
            MemoryRequest::PerTask(bytes) => bytes,
            MemoryRequest::PerCore(bytes) => bytes.saturating_mul(cores.ceil().max(1.0) as u64),
            MemoryRequest::PerGpu(bytes) => bytes.saturating_mul(gpus.ceil() as u64),
        }
    }
}

impl Spread {
    /// Whether a host that has received the first instance of `received` jobs may receive that of one more.
    /// `with_extra` is the number of hosts that already have more than the even share.
    pub fn has_room(self, received: u64, with_extra: u64) -> bool {
        received < self.even_share() || (received == self.even_share() && with_extra < self.tasks % self.hosts)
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
