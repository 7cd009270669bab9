//! Parses the resource options. The command line, job files and the API all give them as text under the same keys.

use super::{MAX_URGENCY, Scale};
use muster_protocol::units::{parse_duration, parse_size};
use std::ops::RangeInclusive;

pub const RESOURCE_KEYS: [&str; 18] = [
    "nodes",
    "tasks",
    "cores_per_task",
    "gpus_per_task",
    "gpu_type",
    "exclusive",
    "scale",
    "memory",
    "memory_per_cpu",
    "memory_per_gpu",
    "time_limit",
    "replicas",
    "quorum",
    "urgency",
    "bank",
    "max_classes",
    // These are a job file's defaults. A request that gives no memory option uses the default that suits it.
    "default_memory_per_cpu",
    "default_memory_per_gpu",
];

/// The limit on the jobs of one submission.
pub const MAX_JOBS: u64 = 100_000_000;

#[derive(Clone, Debug, Default)]
pub struct ResourceOptions {
    pub(super) nodes: Option<u64>,
    pub tasks: Option<u64>,
    pub(super) cores: Option<u32>,
    pub(super) gpus: Option<u32>,
    pub(super) gpu_type: Option<String>,
    pub(super) exclusive: bool,
    /// The scales of a scale comparison. `Some(None)` stands for `all`.
    pub(super) scales: Option<Option<Vec<Scale>>>,
    pub(super) memory: Option<u64>,
    pub(super) memory_per_core: Option<u64>,
    pub(super) memory_per_gpu: Option<u64>,
    pub(super) default_memory_per_core: Option<u64>,
    pub(super) default_memory_per_gpu: Option<u64>,
    pub(super) time_limit: Option<u64>,
    pub(super) replicas: Option<u32>,
    pub(super) quorum: Option<u32>,
    pub urgency: Option<u8>,
    pub bank: Option<String>,
    pub max_classes: Option<u32>,
}

impl ResourceOptions {
    pub fn read<'a>(given: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<ResourceOptions, String> {
        let mut options = ResourceOptions::default();
        for (key, text) in given {
            let name = if RESOURCE_KEYS.contains(&key) { format!("`{key}`") } else { key.into() };
            options.set(key, text).map_err(|error| format!("{name}: {error}"))?;
        }
        Ok(options)
    }

    fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        let text = text.trim();
        match key {
            "nodes" => self.nodes = Some(parse_integer(text, 1..=MAX_JOBS)?),
            "tasks" => self.tasks = Some(parse_integer(text, 1..=MAX_JOBS)?),
            "cores_per_task" => self.cores = Some(parse_integer(text, 1..=4096)?),
            "gpus_per_task" => self.gpus = Some(parse_integer(text, 0..=64)?),
            "gpu_type" => self.gpu_type = Some(text.into()),
            "exclusive" => self.exclusive = text.parse().map_err(|_| format!("{text:?} is neither true nor false"))?,
            "scale" => self.scales = Some(Scale::list(text)?),
            "memory" => self.memory = Some(parse_size(text)?),
            "memory_per_cpu" => self.memory_per_core = Some(parse_size(text)?),
            "memory_per_gpu" => self.memory_per_gpu = Some(parse_size(text)?),
            "default_memory_per_cpu" => self.default_memory_per_core = Some(parse_size(text)?),
            "default_memory_per_gpu" => self.default_memory_per_gpu = Some(parse_size(text)?),
            "time_limit" => self.time_limit = Some(parse_duration(text)?.as_secs()),
            "replicas" => self.replicas = Some(parse_integer(text, 1..=100)?),
            "quorum" => self.quorum = Some(parse_integer(text, 1..=100)?),
            "urgency" => self.urgency = Some(parse_integer(text, 0..=MAX_URGENCY)?),
            "bank" => self.bank = Some(text.into()),
            "max_classes" => self.max_classes = Some(parse_integer(text, 1..=1000)?),
            _ => {
                let keys = || RESOURCE_KEYS.into_iter().filter(|key| !key.starts_with("default_"));
                return Err(match muster_config::closest_match(key, keys()) {
                    Some(suggestion) => format!("there is no such resource key; did you mean {suggestion}?"),
                    None => {
                        format!("there is no such resource key; choose from {}", keys().collect::<Vec<_>>().join(", "))
                    }
                });
            }
        }
        Ok(())
    }
}

/// Checks one option in isolation, and says what is wrong with it.
pub fn check_option(key: &str, text: &str) -> Result<(), String> {
    ResourceOptions::default().set(key, text)
}

pub(super) fn parse_integer<T: std::str::FromStr + PartialOrd + std::fmt::Display>(
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("{text:?} is not a whole number from {} to {}", range.start(), range.end()))
}
