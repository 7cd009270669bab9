//! The reply to a submission: whether any host can run it, and what it will cost. The API returns these types as JSON.

use muster_protocol::BatchId;
use muster_scheduler::resources::ResourceRequest;
use muster_validator::MemoryRequest;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

/// The outcome of a submission. In a dry run, what the outcome would be.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Forecast {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Null in a dry run.
    #[schema(value_type = Option<i64>)]
    pub batch: Option<BatchId>,
    pub tasks: u64,
    /// The resource options, resolved. For a scale comparison, only the names of its members.
    pub request: Value,
    /// Explains how each value that was not given was derived.
    pub derived: Vec<String>,
    /// The deadline and the other limits of each task, with those that are defaults marked.
    #[serde(default)]
    pub limits: Vec<String>,
    /// What the first task would be.
    pub example: ExampleTask,
    pub feasibility: Feasibility,
    pub estimate: Estimate,
    /// A scale comparison's requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<Vec<Value>>,
    /// What a scale comparison does with each member on each class of host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Vec<PlanEntry>>,
    pub warnings: Vec<String>,
    /// Why a dry run's submission would be refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct ExampleTask {
    pub arguments: Vec<String>,
    /// The inputs' names in the task's folder.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Feasibility {
    /// `feasible`, `infeasible`, or `unchecked`.
    pub status: String,
    /// How many active hosts fit. Except in a dry run, counting may stop once there are enough.
    pub matching_hosts: u64,
    pub constraint: Option<String>,
    pub asked: Option<u64>,
    pub nearest: Option<u64>,
    pub reason: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Estimate {
    /// Null if the amount depends on the host and no host fits.
    pub core_hours: Option<f64>,
    pub gpu_hours: Option<f64>,
    pub hours_per_task: f64,
    /// Whether `hours_per_task` is an assumption, because no time limit was given.
    pub assumed: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PlanEntry {
    pub class: String,
    pub hosts: u64,
    pub member: String,
    /// `run`, `duplicate` or `skipped`.
    pub outcome: String,
    pub cores: Option<f64>,
    pub gpus: Option<f64>,
    pub duplicate_of: Option<String>,
    pub reason: Option<String>,
}

/// Returns the text of [`Feasibility::status`].
pub(super) fn status(is_checked: bool, is_feasible: bool) -> String {
    match (is_checked, is_feasible) {
        (false, _) => "unchecked",
        (_, true) => "feasible",
        (_, false) => "infeasible",
    }
    .into()
}

pub(super) fn request_json(request: &ResourceRequest) -> Value {
    let (per_core, per_gpu) = match request.memory {
        Some(MemoryRequest::PerCore(bytes)) => (Some(bytes), None),
        Some(MemoryRequest::PerGpu(bytes)) => (None, Some(bytes)),
        _ => (None, None),
    };
    json!({
        "tasks": request.tasks,
        "shaped": request.shape.is_some(),
        "nodes": request.nodes,
        "max_tasks_per_host": request.max_per_host(),
        "exclusive": request.shape.as_ref().is_some_and(|shape| shape.exclusive),
        "cores_per_task": request.cores_per_task(),
        "gpus_per_task": request.gpus_per_task(),
        "gpu_type": request.gpu_type_name(),
        "scale": request.scale.map(|scale| scale.to_string()),
        "memory_bytes": request.memory_per_task(),
        "memory_per_cpu_bytes": per_core,
        "memory_per_gpu_bytes": per_gpu,
        "time_limit_seconds": request.time_limit,
        "replicas": request.replicas,
        "quorum": request.quorum,
        "urgency": request.urgency,
    })
}
