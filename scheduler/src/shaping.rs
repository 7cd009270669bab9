//! Fits a version to the cores, GPUs and memory that a queue's jobs ask for. Statistics stay with the real version.

use crate::offer::{Offer, Program};
use crate::refusal::require;
use crate::{App, Queue, Refusal, Visit};
use muster_plan_classes::Usage;
use muster_protocol::reply::AppVersion;
use muster_protocol::xml::shorten;
use muster_protocol::{Resource, md5_hex};
use muster_validator::{MemoryAsk, Shape};

/// The longest base of a generated plan class name. It leaves room for the numbers within the client's 63 bytes.
const LONGEST_BASE: usize = 44;
/// The client treats a version differently if the name of its plan class contains one of these.
const CLIENT_KEYWORDS: [&str; 6] = ["opencl", "cuda", "ati", "vbox", "docker", "wsl"];

/// The resources granted to each instance when a version runs one queue's jobs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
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
}

impl Visit<'_> {
    pub(crate) fn tailor(&mut self, app: &App, queue: &Queue, natural: &Offer) -> Result<Offer, Refusal> {
        let traits = &queue.traits;
        let mut offer = natural.clone();
        offer.terms =
            Terms { cores: offer.usage.cores, devices: offer.usage.devices, speedup: 1.0, ..Terms::default() };
        if let Some(shape) = &traits.shape {
            self.reshape(app, shape, &mut offer)?;
        }
        let usage = &offer.usage;
        let defaults = self.config().resources;
        let by_project = match usage.resource.is_cpu() {
            true => defaults.memory_per_core.map(MemoryAsk::PerCore),
            false => defaults.memory_per_gpu.map(MemoryAsk::PerGpu),
        };
        let most = if offer.terms.exclusive { self.facts.capacity.memory } else { u64::MAX };
        let bytes = |ask: MemoryAsk| ask.bytes(usage.cores, usage.devices);
        let of_class = Some(usage.memory as u64).filter(|&memory| memory > 0);
        offer.terms.memory = traits
            .memory
            .map(bytes)
            .or(of_class)
            .or(by_project.filter(|_| !traits.states_memory).map(|ask| bytes(ask).min(most)))
            .unwrap_or(queue.cost.memory);
        offer.terms.reserves_memory = traits.memory.is_some();
        offer.terms.time_limit = traits.time_limit.map(|seconds| seconds as f64);
        Ok(offer)
    }

    fn reshape(&mut self, app: &App, shape: &Shape, offer: &mut Offer) -> Result<(), Refusal> {
        let resource = offer.usage.resource.clone();
        let host_cores = self.facts.usable_cores;
        require(shape.runs_on(&resource), Refusal::OtherDevice(shape.gpu_type.clone()))?;
        require(offer.key.version.is_some(), Refusal::OtherShape)?;
        require(
            !shape.scales_with_gpus() || self.main_gpu(app, shape).is_some_and(|it| it.0 == resource),
            Refusal::OtherShape,
        )?;
        let host_gpus = if resource.is_cpu() { 0 } else { self.budget.devices(&resource) };
        let (cores, gpus) = shape.grant(host_cores, host_gpus, self.config().resources.cores_per_gpu);
        for (resource, needed, has) in [(&resource, gpus, host_gpus), (&Resource::CPU, cores, host_cores)] {
            require(needed <= has, Refusal::TooFewDevices { resource: resource.clone(), needed: needed.into(), has })?;
        }

        let natural = offer.usage.clone();
        let speedup =
            if resource.is_cpu() { f64::from(cores) / natural.cores } else { f64::from(gpus) / natural.devices };
        let of_devices = (natural.peak_flops - natural.cores * self.facts.capped_flops).max(0.0);
        offer.usage = Usage {
            cores: cores.into(),
            devices: gpus.into(),
            arguments: with_threads(&natural.arguments, cores),
            projected_flops: speedup * natural.projected_flops,
            peak_flops: speedup * of_devices + f64::from(cores) * self.facts.capped_flops,
            ..natural
        };
        offer.flops *= speedup;
        offer.ranking_flops *= speedup;
        offer.peak = self.peak(&offer.usage);
        let (occupied_cores, occupied_gpus) = if shape.exclusive { (host_cores, host_gpus) } else { (cores, gpus) };
        offer.terms = Terms {
            exclusive: shape.exclusive,
            cores: occupied_cores.into(),
            devices: occupied_gpus.into(),
            speedup,
            ..offer.terms
        };
        offer.version = AppVersion {
            plan_class: class_name(&offer.version.plan_class, cores, gpus, occupied_cores),
            cores: occupied_cores.into(),
            threads: cores,
            coprocessor: (gpus > 0).then(|| (resource, gpus.into())),
            arguments: offer.usage.arguments.clone(),
            flops: offer.flops,
            ..AppVersion::clone(&offer.version)
        }
        .into();
        Ok(())
    }

    /// Returns the type and count of the host's most numerous GPU, among those that suit the shape and the app.
    pub(crate) fn main_gpu(&mut self, app: &App, shape: &Shape) -> Option<(Resource, u32)> {
        let on_platform: Vec<_> =
            app.live_versions().filter(|it| self.facts.platforms.contains(&&*it.platform)).collect();
        let usable: Vec<_> = on_platform.into_iter().filter_map(|it| self.offer(app, Program::Ours(it)).ok()).collect();
        let resources = usable.iter().map(|offer| &offer.usage.resource);
        let suited = resources.filter(|resource| shape.runs_on(resource) && !self.facts.preferences.declines(resource));
        suited
            .map(|resource| (resource.clone(), self.budget.devices(resource)))
            .max_by_key(|it| (it.1, std::cmp::Reverse(it.0.clone())))
    }
}

/// Builds the plan class name for a shaped version. A client keeps one shape for each plan class and applies the latest
/// to instances that it already has, so the name includes every number. The real name stays in front, since the client
/// looks there for words such as `cuda`.
fn class_name(base: &str, cores: u32, gpus: u32, occupied_cores: u32) -> String {
    let mut name = match base.len() {
        0 => "plain".into(),
        1..=LONGEST_BASE => base.into(),
        _ => shortened_class_name(base),
    };
    name += &format!(".c{cores}");
    name.extend((gpus > 0).then(|| format!(".g{gpus}")));
    name.extend((occupied_cores != cores).then(|| format!(".x{occupied_cores}")));
    name
}

/// Shortens a long plan class name, keeping a digest of the full name and every word that the client looks for.
fn shortened_class_name(name: &str) -> String {
    let mut ending = md5_hex(name)[..4].to_owned();
    let keywords = || CLIENT_KEYWORDS.into_iter().filter(|keyword| name.contains(keyword));
    let start = shorten(name, LONGEST_BASE - ending.len());
    if keywords().any(|keyword| !start.contains(keyword)) {
        ending.extend(keywords().flat_map(|keyword| ["_", keyword]));
    }
    format!("{}{ending}", shorten(name, LONGEST_BASE - ending.len()))
}

fn with_threads(arguments: &str, cores: u32) -> String {
    let mut words: Vec<_> = arguments.split(' ').map(String::from).collect();
    let count = words.iter().position(|word| word == "--nthreads").and_then(|place| words.get_mut(place + 1));
    count.into_iter().for_each(|count| *count = cores.to_string());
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
