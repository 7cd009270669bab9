//! Resolves a submitter's options into a resource request. The result does not depend on the project or its hosts, so
//! the same command means the same everywhere.

mod comparison;
mod current;
mod options;
mod scale;

pub use comparison::{MemberOutcome, PlannedMember, plan_comparison};
pub use options::{MAX_JOBS, RESOURCE_KEYS, ResourceOptions, check_option};
pub use scale::Scale;

use muster_protocol::Resource;
use muster_validator::MemoryRequest::{PerCore, PerGpu, PerTask};
use muster_validator::{GpuType, MemoryRequest, Shape, Size, Spread};

pub const DEFAULT_URGENCY: u8 = 16;
/// A batch with this urgency is on hold. A batch with `MAX_URGENCY` goes before all others.
pub const HELD_URGENCY: u8 = 0;
pub const MAX_URGENCY: u8 = 31;

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceRequest {
    pub tasks: u64,
    /// The number of hosts that the jobs are spread over.
    pub nodes: Option<u64>,
    /// The cores and GPUs of each job, or `None` if the version's plan class decides.
    pub shape: Option<Shape>,
    pub scale: Option<Scale>,
    pub memory: Option<MemoryRequest>,
    pub time_limit: Option<u64>,
    /// The number of replicas, or `None` for the app's default.
    pub replicas: Option<u32>,
    pub quorum: Option<u32>,
    pub urgency: u8,
    /// Explains how each value that the submitter did not give was derived.
    pub derived: Vec<String>,
}

impl ResourceOptions {
    /// Returns one request, or one for each member of a scale comparison. `coprocessors` lists those that plan classes
    /// name.
    pub fn resolve(&self, coprocessors: &[Resource]) -> Result<Vec<ResourceRequest>, String> {
        let gpu_type = self.gpu_type.as_deref().map(|name| gpu_type_named(name, coprocessors)).transpose()?;
        if self.gpus == Some(0) && gpu_type.is_some() {
            return Err("`gpus_per_task` 0 asks for no GPU, but `gpu_type` asks for one; leave out one of them".into());
        }
        let Some(list) = &self.scales else { return Ok(vec![self.request(None, gpu_type)?]) };
        let sizing = [
            ("`nodes`", self.nodes.is_some()),
            ("`cores_per_task`", self.cores.is_some()),
            ("`gpus_per_task`", self.gpus.is_some()),
        ];
        if let Some((option, _)) = sizing.iter().find(|(_, is_given)| *is_given) {
            return Err(format!(
                "`scale` sets a task's size, so it cannot be combined with {option}; leave out one of them"
            ));
        }
        let scales = list.clone().unwrap_or_else(|| Scale::all(gpu_type.is_some()));
        let gpu_type =
            gpu_type.or(scales.iter().any(|scale| matches!(scale.size, Size::Gpus(_))).then_some(GpuType::Any));
        scales.into_iter().map(|scale| self.request(Some(scale), gpu_type.clone())).collect()
    }

    fn request(&self, scale: Option<Scale>, gpu_type: Option<GpuType>) -> Result<ResourceRequest, String> {
        let mut derived = Vec::new();
        let nodes = self.nodes.or(scale.and_then(|scale| scale.nodes));
        let nodes_from = scale.map_or("`nodes`".into(), |scale| format!("`scale` {scale}"));
        let tasks = self.tasks.or(nodes).unwrap_or(1);
        if let Some(nodes) = nodes.filter(|&nodes| nodes > tasks) {
            return Err(format!(
                "{nodes_from} asks for {nodes} hosts, but there are only {tasks} tasks; raise `tasks` or ask for fewer hosts"
            ));
        }
        if self.tasks.is_none() {
            let source = if nodes.is_some() { format!("from {nodes_from}") } else { "by default".into() };
            derived.push(format!("tasks = {tasks}, {source}"));
        }
        let shape = self.shape(scale, gpu_type, &mut derived);
        let memory = self.memory(shape.as_ref().is_some_and(|shape| shape.gpu_type.is_some()))?;
        if let Some((quorum, replicas)) = self.quorum.zip(self.replicas).filter(|(quorum, replicas)| quorum > replicas)
        {
            return Err(format!("`quorum` {quorum} is above `replicas` {replicas}; raise `replicas` or leave it out"));
        }
        if let (Some(quorum), None) = (self.quorum, self.replicas) {
            derived.push(format!("replicas = {quorum}, from `quorum`"));
        }
        let time_limit = self.time_limit;
        let replicas = self.replicas.or(self.quorum);
        let quorum = self.quorum;
        let urgency = self.urgency.unwrap_or(DEFAULT_URGENCY);
        let mut request =
            ResourceRequest { tasks, nodes, shape, scale, memory, time_limit, replicas, quorum, urgency, derived };
        if let Some(max) = request.max_per_host() {
            request.derived.push(format!("tasks per host = at most {max}, from the number of tasks and {nodes_from}"));
        }
        if let (Some(bytes), Some(PerCore(_) | PerGpu(_))) = (request.memory_per_task(), memory) {
            request.derived.push(format!("memory = {bytes} bytes, from the memory per core or GPU"));
        }
        Ok(request)
    }

    fn shape(&self, scale: Option<Scale>, gpu_type: Option<GpuType>, derived: &mut Vec<String>) -> Option<Shape> {
        let has_gpus = self.gpus.is_some_and(|gpus| gpus > 0);
        let is_sized = self.nodes.is_some() || self.cores.is_some() || self.gpus.is_some() || scale.is_some();
        if !(is_sized || self.exclusive || gpu_type.is_some()) {
            derived
                .push("no size was given, so any version may be used and its plan class sets the task's size".into());
            return None;
        }
        let nodes_alone = self.nodes.is_some() && self.tasks.is_none() && self.cores.is_none() && !has_gpus;
        let exclusive = self.exclusive || nodes_alone || scale.is_some_and(Scale::is_whole_node);
        if exclusive && !self.exclusive {
            let source = if nodes_alone { "`nodes` with no other size" } else { "`scale`" };
            derived.push(format!("exclusive, from {source}"));
        }
        if has_gpus && gpu_type.is_none() {
            derived.push("gpu_type = any, by default".into());
        }
        let gpu_type = gpu_type.or(has_gpus.then_some(GpuType::Any));
        let (default, explanation) = if exclusive {
            (None, "all that the host has, because the task is exclusive")
        } else {
            (Some(1), "1, by default")
        };
        for (key, is_absent) in [("cores", self.cores.is_none()), ("gpus", gpu_type.is_some() && self.gpus.is_none())] {
            if is_absent && scale.is_none() {
                derived.push(format!("{key}_per_task = {explanation}"));
            }
        }
        let size = scale
            .map_or(Size::Counts { cores: self.cores.or(default), gpus: self.gpus.or(default) }, |scale| scale.size);
        Some(Shape { size, exclusive, gpu_type })
    }

    fn memory(&self, uses_gpus: bool) -> Result<Option<MemoryRequest>, String> {
        let given = [
            ("`memory`", self.memory.map(PerTask)),
            ("`memory_per_cpu`", self.memory_per_core.map(PerCore)),
            ("`memory_per_gpu`", self.memory_per_gpu.map(PerGpu)),
        ];
        let by_default = self.default_memory_per_gpu.map(PerGpu).filter(|_| uses_gpus);
        match given.into_iter().filter_map(|(option, ask)| Some((option, ask?))).collect::<Vec<_>>()[..] {
            [(one, _), (other, _), ..] => {
                Err(format!("{one} and {other} both say how much memory a task needs; keep one"))
            }
            [(_, PerGpu(_))] if !uses_gpus => {
                Err("`memory_per_gpu` needs a GPU; add `gpus_per_task`, or use `memory`".into())
            }
            [(_, ask)] => Ok(Some(ask)),
            [] => Ok(by_default.or(self.default_memory_per_core.map(PerCore))),
        }
    }
}

impl ResourceRequest {
    pub fn spread(&self) -> Option<Spread> {
        self.nodes.filter(|&hosts| hosts > 1).map(|hosts| Spread { tasks: self.tasks, hosts })
    }

    pub fn max_per_host(&self) -> Option<u64> {
        self.nodes.map(|nodes| self.tasks.div_ceil(nodes))
    }

    /// Returns `None` if the number depends on the host, as do `gpus_per_task` and `memory_per_task`.
    pub fn cores_per_task(&self) -> Option<u32> {
        if let Size::Counts { cores, .. } = self.shape.as_ref()?.size { cores } else { None }
    }

    pub fn gpus_per_task(&self) -> Option<u32> {
        match self.shape.as_ref()? {
            Shape { gpu_type: None, .. } => Some(0),
            Shape { size: Size::Counts { gpus, .. }, .. } => *gpus,
            Shape { size: Size::Gpus(gpus), .. } => Some(*gpus),
            Shape { size: Size::Part(_), .. } => None,
        }
    }

    pub fn memory_per_task(&self) -> Option<u64> {
        match self.memory? {
            PerTask(bytes) => Some(bytes),
            ask @ PerCore(_) => Some(ask.bytes(self.cores_per_task()?.into(), 0.0)),
            ask @ PerGpu(_) => Some(ask.bytes(0.0, self.gpus_per_task()?.into())),
        }
    }

    pub fn gpu_type_name(&self) -> Option<String> {
        self.shape.as_ref()?.gpu_type.as_ref().map(gpu_type_name)
    }
}

fn gpu_type_name(gpu_type: &GpuType) -> String {
    match gpu_type {
        GpuType::Any => "any".into(),
        GpuType::Only(vendor) if Resource::VENDORS.contains(vendor) => vendor.name().trim_end_matches("_gpu").into(),
        GpuType::Only(other) => other.name().to_lowercase(),
    }
}

fn gpu_type_named(name: &str, coprocessors: &[Resource]) -> Result<GpuType, String> {
    let others = coprocessors.iter().filter(|resource| resource.is_generic()).cloned();
    let known = Resource::VENDORS.into_iter().rev().chain(others).map(GpuType::Only);
    let known: Vec<_> = [GpuType::Any].into_iter().chain(known).collect();
    // Host listings use the names intel_gpu and apple_gpu, so the `_gpu` suffix is accepted too.
    let is_named = |gpu_type: &&GpuType| {
        [gpu_type_name(gpu_type), format!("{}_gpu", gpu_type_name(gpu_type))].contains(&name.to_lowercase())
    };
    known.iter().find(is_named).cloned().ok_or_else(|| {
        let choices: Vec<_> = known.iter().map(gpu_type_name).collect();
        format!("`gpu_type` cannot be {name:?}; choose from {}", choices.join(", "))
    })
}
