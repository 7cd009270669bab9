//! Estimates how fast a host will run a version: from theory at first, and from measurements once there are samples.

use muster_config::DispatchConfig;
use muster_plan_classes::HostUsage;
use muster_validator::{Average, HostAppVersion};

const MIN_HOST_SAMPLES: u64 = 10;
const MIN_VERSION_SAMPLES: u64 = 100;
/// Caps a measured speed at this multiple of the theoretical one, so that a run of very short jobs does not shrink the
/// time limit of the next long one.
pub(crate) const MAX_MEASURED_SPEED_RATIO: f64 = 250.0;
/// Until it is measured, a coprocessor counts as this many cores, so a wrong plan class causes no aborts.
const CORES_PER_DEVICE: f64 = 10.0;

/// Returns the speed used to estimate run times. `peak` is the peak speed that this host's PFC samples are based on.
pub(crate) fn runtime_flops(
    usage: &HostUsage,
    peak: f64,
    record: &HostAppVersion,
    version: &Average,
    core: f64,
    options: &DispatchConfig,
) -> f64 {
    let by_pfc = record.pfc.mean_if_more_than(0).filter(|_| options.estimate_from_pfc).map(|pfc| peak / pfc);
    let of_host = measured_flops(usage.projected_flops, record).map(|by_time| match by_pfc {
        Some(by_pfc) => by_pfc.min(MAX_MEASURED_SPEED_RATIO * usage.projected_flops),
        None => by_time,
    });
    let of_version = version.mean_if_more_than(MIN_VERSION_SAMPLES).map(|pfc| usage.peak_flops / pfc);
    let cautious = core * (usage.cores + CORES_PER_DEVICE * usage.devices);
    of_host.or(of_version).filter(|_| !options.estimate_without_statistics).unwrap_or(cautious)
}

pub(crate) fn measured_flops(theoretical_flops: f64, record: &HostAppVersion) -> Option<f64> {
    let seconds_per_flop = record.run_time.mean_if_more_than(MIN_HOST_SAMPLES)?;
    Some((1.0 / seconds_per_flop).min(MAX_MEASURED_SPEED_RATIO * theoretical_flops))
}

/// Returns the speed used to rank versions: a weighted mean in which the theoretical speed counts as one sample.
pub(crate) fn ranking_flops(theoretical_flops: f64, runtime: f64, record: &HostAppVersion) -> f64 {
    let samples = record.pfc.count.max(1) as f64;
    (theoretical_flops + (samples - 1.0) * runtime) / samples
}

/// Returns a random factor for a version's rank, so that a version that looks slower is sometimes tried. The factor
/// varies less as samples accumulate.
pub(crate) fn random_factor(strength: f64, normal: f64, record: &HostAppVersion) -> f64 {
    (1.0 + strength * normal / record.pfc.count.max(1) as f64).max(0.1)
}

/// Returns how many times its estimate an instance may plausibly take on this host, or 0 with too few samples. Run
/// times vary widely on a host with a fast and a slow GPU, for example.
pub(crate) fn max_runtime_ratio(record: &HostAppVersion, flops: f64) -> f64 {
    let slowest = |mean: f64| (mean + 4.0 * record.run_time.variance.sqrt()) * flops;
    record.run_time.mean_if_more_than(MIN_HOST_SAMPLES).map_or(0.0, slowest)
}
