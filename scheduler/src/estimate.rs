//! How fast a host will run a version: in theory at first, and as measured once there are samples.

use muster_config::Dispatch;
use muster_plan_classes::Usage;
use muster_validator::{Average, Record};

const HOST_SAMPLES: u64 = 10;
const VERSION_SAMPLES: u64 = 100;
/// A run of very short jobs must not shrink the time limit of the next long one.
pub(crate) const MOST_TIMES_THEORY: f64 = 250.0;
/// Until it is measured, a coprocessor counts as this many cores, so a wrong plan class causes no aborts.
const CORES_PER_DEVICE: f64 = 10.0;

/// The speed that run times are estimated with. `peak` is the one that this host's samples are taken at.
pub(crate) fn runtime_flops(
    usage: &Usage,
    peak: f64,
    record: &Record,
    version: &Average,
    core: f64,
    options: &Dispatch,
) -> f64 {
    let by_pfc = record.pfc.beyond(0).filter(|_| options.estimate_from_pfc).map(|pfc| peak / pfc);
    let of_host = measured_flops(usage.projected_flops, record).map(|by_time| match by_pfc {
        Some(by_pfc) => by_pfc.min(MOST_TIMES_THEORY * usage.projected_flops),
        None => by_time,
    });
    let of_version = version.beyond(VERSION_SAMPLES).map(|pfc| usage.peak_flops / pfc);
    let cautious = core * (usage.cores + CORES_PER_DEVICE * usage.devices);
    of_host.or(of_version).filter(|_| !options.estimate_without_statistics).unwrap_or(cautious)
}

pub(crate) fn measured_flops(theory: f64, record: &Record) -> Option<f64> {
    record.run_time.beyond(HOST_SAMPLES).map(|seconds| (1.0 / seconds).min(MOST_TIMES_THEORY * theory))
}

/// The speed that versions are ranked by, in which theory counts as one sample.
pub(crate) fn ranking_flops(theory: f64, runtime: f64, record: &Record) -> f64 {
    let samples = record.pfc.count.max(1) as f64;
    (theory + (samples - 1.0) * runtime) / samples
}

/// Lets a slower-looking version be tried now and then, the less often the better it is known.
pub(crate) fn random_factor(strength: f64, normal: f64, record: &Record) -> f64 {
    (1.0 + strength * normal / record.pfc.count.max(1) as f64).max(0.1)
}

/// How many times its estimate a task may well take on this host, such as one with a fast and a slow GPU.
pub(crate) fn spread(record: &Record, flops: f64) -> f64 {
    let slowest = |mean: f64| (mean + 4.0 * record.run_time.variance.sqrt()) * flops;
    record.run_time.beyond(HOST_SAMPLES).map_or(0.0, slowest)
}
