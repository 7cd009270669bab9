//! muster's own options in `config.xml` for resource requests and fair share.

use crate::options::OptionReader;
use muster_protocol::units::{parse_duration, parse_size};
use std::time::Duration;

const WEEK: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResourceConfig {
    /// The default memory for jobs whose submitter and plan class specify none.
    pub memory_per_core: Option<u64>,
    pub memory_per_gpu: Option<u64>,
    /// The maximum number of cores given with each GPU to a job that scales.
    pub cores_per_gpu: Option<u32>,
    /// In the check that enough hosts could run a request, a host counts if it has called within this time.
    pub active_host_period: Duration,
    /// The minimum time before a job at the tail of a batch gets a spare instance.
    pub spare_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FairShareConfig {
    pub half_life: Duration,
    /// How many core-hours a GPU-hour counts as.
    pub gpu_weight: f64,
    pub weights: PriorityWeights,
}

/// The weights of the factors in a batch's priority.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PriorityWeights {
    pub fair_share: f64,
    pub urgency: f64,
    /// If `None`, the weight is derived from the number of associations: submitters, counted once in each bank.
    pub age: Option<f64>,
    /// The weight of the factor of the batch's bank, which is a group of submitters.
    pub bank: f64,
}

/// Reads a duration that must have a unit. A bare number could mean seconds, as elsewhere in `config.xml`, or days.
fn read_duration(options: &mut OptionReader<'_, '_>, name: &'static str) -> Option<Duration> {
    options.parsed(name, "write a time with its unit, such as 90s, 12h or 7d", |text| {
        parse_duration(text).ok().filter(|_| text.parse::<f64>().is_err())
    })
}

impl ResourceConfig {
    pub(crate) fn read(options: &mut OptionReader<'_, '_>) -> ResourceConfig {
        let [memory_per_core, memory_per_gpu] = ["memory_per_cpu", "memory_per_gpu"]
            .map(|name| options.parsed(name, "write a size with its unit, such as 2G", |text| parse_size(text).ok()));
        ResourceConfig {
            memory_per_core,
            memory_per_gpu,
            cores_per_gpu: options.count("cores_per_gpu", 1..=4096),
            active_host_period: read_duration(options, "active_host_period").unwrap_or(WEEK),
            spare_after: read_duration(options, "spare_after").unwrap_or(Duration::from_secs(60)),
        }
    }
}

impl FairShareConfig {
    pub(crate) fn read(options: &mut OptionReader<'_, '_>) -> FairShareConfig {
        let half_life = read_duration(options, "half_life").unwrap_or(WEEK);
        let [gpu_weight, fair_share, urgency, age, bank] =
            ["gpu_weight", "fair_share_weight", "urgency_weight", "age_weight", "bank_weight"]
                .map(|name| options.number(name, 0.0..=1e9));
        let weights = PriorityWeights {
            fair_share: fair_share.unwrap_or(100_000.0),
            urgency: urgency.unwrap_or(1000.0),
            age,
            bank: bank.unwrap_or(0.0),
        };
        FairShareConfig { half_life, gpu_weight: gpu_weight.unwrap_or(10.0), weights }
    }
}
