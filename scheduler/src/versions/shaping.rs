//! Fits a version to the cores, GPUs and memory that a queue's jobs ask for. The request for cores and GPUs is the
//! jobs' *shape*. Statistics stay with the real version.

use super::matching::{VersionMatch, peak};
use crate::refusal::require;
use crate::request::{RequestInputs, RequestState};
use crate::{Queue, Refusal};
use muster_plan_classes::HostUsage;
use muster_protocol::reply::AppVersion;
use muster_protocol::xml::shorten;
use muster_protocol::{Resource, md5_hex};
use muster_validator::{MemoryRequest, SHORT_TASK_SECONDS, Shape};

/// The longest base of a generated plan class name. It leaves room for the numbers within the client's 63 bytes.
const MAX_BASE_NAME_BYTES: usize = 44;
/// The client treats a version differently if the name of its plan class contains one of these.
const CLIENT_KEYWORDS: [&str; 6] = ["opencl", "cuda", "ati", "vbox", "docker", "wsl"];

/// The resources granted to each instance when a version runs one queue's jobs.
#[derive(Clone, Copy, Default)]
pub(crate) struct ResourceGrant {
    pub(crate) memory: u64,
    /// Whether the memory is reserved on the host, which it is if the submitter asked for it.
    pub(crate) reserves_memory: bool,
    pub(crate) exclusive: bool,
    /// The cores and GPUs that the instance keeps from other use, and is charged for.
    pub(crate) cores: f64,
    pub(crate) devices: f64,
    /// The instance's speed at the granted size, relative to its speed at the size that its plan class gives.
    pub(crate) speedup: f64,
    pub(crate) time_limit: Option<f64>,
    /// The measured run time of short jobs, which replaces their estimate.
    pub(crate) measured_seconds: Option<f64>,
}

/// Fits a version to a queue. `main_gpu` is the type of GPU that a shape which scales with GPUs must use.
pub(super) fn grant_resources(
    inputs: &RequestInputs<'_>,
    state: &RequestState,
    main_gpu: Option<&Resource>,
    queue: &Queue,
    mut matched: VersionMatch,
) -> Result<VersionMatch, Refusal> {
    let attributes = &queue.attributes;

    matched.grant = ResourceGrant {
        cores: matched.usage.cores,
        devices: matched.usage.devices,
        speedup: 1.0,
        ..ResourceGrant::default()
    };
    if let Some(shape) = &attributes.shape {
        reshape(inputs, state, main_gpu, shape, &mut matched)?;
    }
    let usage = &matched.usage;
    let defaults = inputs.config().resources;
    let by_project = match usage.resource.is_cpu() {
        true => defaults.memory_per_core.map(MemoryRequest::PerCore),
        false => defaults.memory_per_gpu.map(MemoryRequest::PerGpu),
    };
    let max_memory = if matched.grant.exclusive { inputs.effective_host.capacity.memory } else { u64::MAX };
    let bytes = |ask: MemoryRequest| ask.bytes(usage.cores, usage.devices);
    let of_class = Some(usage.memory as u64).filter(|&memory| memory > 0);
    matched.grant.memory = attributes
        .memory
        .map(bytes)
        .or(of_class)
        .or(by_project.filter(|_| !attributes.has_explicit_memory).map(|ask| bytes(ask).min(max_memory)))
        .unwrap_or(queue.cost.memory);
    matched.grant.reserves_memory = attributes.memory.is_some();
    matched.grant.time_limit = attributes.time_limit.map(|seconds| seconds as f64);
    matched.grant.measured_seconds = state.task_seconds(inputs, queue).filter(|&seconds| seconds <= SHORT_TASK_SECONDS);
    Ok(matched)
}

fn reshape(
    inputs: &RequestInputs<'_>,
    state: &RequestState,
    main_gpu: Option<&Resource>,
    shape: &Shape,
    matched: &mut VersionMatch,
) -> Result<(), Refusal> {
    let resource = matched.usage.resource.clone();
    let host_cores = inputs.effective_host.usable_cores;
    require(shape.runs_on(&resource), Refusal::OtherDevice(shape.gpu_type.clone()))?;
    require(matched.key.version.is_some(), Refusal::UnsuitedToShape)?;
    require(!shape.scales_with_gpus() || main_gpu == Some(&resource), Refusal::UnsuitedToShape)?;
    let host_gpus = if resource.is_cpu() { 0 } else { state.budget.devices(&resource) };
    let (cores, gpus) = shape.grant(host_cores, host_gpus, inputs.config().resources.cores_per_gpu);
    for (resource, needed, has) in [(&resource, gpus, host_gpus), (&Resource::CPU, cores, host_cores)] {
        require(needed <= has, Refusal::TooFewDevices { resource: resource.clone(), needed: needed.into(), has })?;
    }

    let unshaped = matched.usage.clone();
    let speedup =
        if resource.is_cpu() { f64::from(cores) / unshaped.cores } else { f64::from(gpus) / unshaped.devices };
    let of_devices = (unshaped.peak_flops - unshaped.cores * inputs.effective_host.capped_flops).max(0.0);
    matched.usage = HostUsage {
        cores: cores.into(),
        devices: gpus.into(),
        arguments: with_threads(&unshaped.arguments, cores),
        projected_flops: speedup * unshaped.projected_flops,
        peak_flops: speedup * of_devices + f64::from(cores) * inputs.effective_host.capped_flops,
        ..unshaped
    };
    matched.flops *= speedup;
    matched.ranking_flops *= speedup;
    matched.peak = peak(inputs, &matched.usage);
    let (occupied_cores, occupied_gpus) = if shape.exclusive { (host_cores, host_gpus) } else { (cores, gpus) };
    matched.grant = ResourceGrant {
        exclusive: shape.exclusive,
        cores: occupied_cores.into(),
        devices: occupied_gpus.into(),
        speedup,
        ..matched.grant
    };
    matched.version = AppVersion {
        plan_class: class_name(&matched.version.plan_class, cores, gpus, occupied_cores),
        cores: occupied_cores.into(),
        threads: cores,
        coprocessor: (gpus > 0).then(|| (resource, gpus.into())),
        arguments: matched.usage.arguments.clone(),
        flops: matched.flops,
        ..AppVersion::clone(&matched.version)
    }
    .into();
    Ok(())
}

/// Builds the plan class name for a shaped version. A client keeps one shape for each plan class and applies the latest
/// to instances that it already has, so the name includes every number. The real name stays in front, since the client
/// looks there for words such as `cuda`.
fn class_name(base: &str, cores: u32, gpus: u32, occupied_cores: u32) -> String {
    let mut name = match base.len() {
        0 => "plain".into(),
        1..=MAX_BASE_NAME_BYTES => base.into(),
        _ => shortened_class_name(base),
    };
    name += &format!(".c{cores}");
    if gpus > 0 {
        name += &format!(".g{gpus}");
    }
    if occupied_cores != cores {
        name += &format!(".x{occupied_cores}");
    }
    name
}

/// Shortens a long plan class name, keeping a digest of the full name and every word that the client looks for.
fn shortened_class_name(name: &str) -> String {
    let mut ending = md5_hex(name)[..4].to_owned();
    let keywords = || CLIENT_KEYWORDS.into_iter().filter(|keyword| name.contains(keyword));
    let start = shorten(name, MAX_BASE_NAME_BYTES - ending.len());
    if keywords().any(|keyword| !start.contains(keyword)) {
        ending.extend(keywords().flat_map(|keyword| ["_", keyword]));
    }
    format!("{}{ending}", shorten(name, MAX_BASE_NAME_BYTES - ending.len()))
}

fn with_threads(arguments: &str, cores: u32) -> String {
    let mut words: Vec<_> = arguments.split(' ').map(String::from).collect();
    let flag = words.iter().position(|word| word == "--nthreads");
    if let Some(count) = flag.and_then(|index| words.get_mut(index + 1)) {
        *count = cores.to_string();
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_class_name_keeps_the_words_that_the_client_looks_for() {
        let all = CLIENT_KEYWORDS.join("-");
        for keyword in CLIENT_KEYWORDS.into_iter().chain([all.as_str()]) {
            for start in 45 - keyword.len()..=63 - keyword.len() {
                let name = class_name(&format!("{}{keyword}", "x".repeat(start)), 4096, 64, 4095);
                assert!(name.len() <= 63 && keyword.split('-').all(|word| name.contains(word)), "{name}");
            }
        }
    }

    #[test]
    fn long_class_names_that_differ_only_at_the_end_stay_distinct() {
        let [one, other] = ["a", "b"].map(|end| class_name(&format!("{}_vbox_{end}", "x".repeat(50)), 2, 0, 2));
        assert_ne!(one, other);
    }
}
