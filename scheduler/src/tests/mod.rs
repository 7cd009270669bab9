//! The scheduler's tests. Requests are written as clients send them, and served from a project in memory.

mod amounts;
mod commitments;
mod estimates;
mod groups;
mod held;
mod hosts;
mod identity;
mod limits;
mod next_call;
mod ordering;
mod partners;
mod properties;
mod reasons;
mod resources;
mod separation;
mod shapes;
mod sharing;
mod special;
mod splitting;
mod steadiness;
mod versions;
mod world;

use crate::*;
use hosts::*;
use muster_model::*;
use muster_protocol::*;
use muster_validator::*;
use std::time::Duration;
use world::*;

const LINUX: &str = "x86_64-pc-linux-gnu";
const DAY: Duration = Duration::from_secs(86_400);
/// The cost of a job that takes 3000 s on one core of the usual test host.
const COST: Cost =
    Cost { fpops_estimate: 1.2e13, fpops_bound: None, memory: 1 << 30, disk: 1 << 30, time_allowed: DAY, credit: None };

/// The test plan classes. On the usual test host, `gpu` is projected at 134.228 GFLOPS with a peak of 201.342, and a
/// version without a class at 4.
const CLASSES: &str = "<plan_classes>
    <plan_class><name>gpu</name><gpu_type>nvidia</gpu_type><cpu_frac>0.01</cpu_frac>
        <gpu_peak_flops_scale>0.2</gpu_peak_flops_scale><gpu_ram_used_mb>100</gpu_ram_used_mb></plan_class>
    <plan_class><name>new_driver</name><gpu_type>nvidia</gpu_type><min_driver_version>57000</min_driver_version></plan_class>
    <plan_class><name>new_client</name><gpu_type>amd</gpu_type><min_core_client_version>90000</min_core_client_version></plan_class>
    <plan_class><name>half</name><gpu_type>nvidia</gpu_type><ngpus>0.5</ngpus></plan_class>
    <plan_class><name>pair</name><gpu_type>nvidia</gpu_type><ngpus>2</ngpus></plan_class>
    <plan_class><name>radeon</name><gpu_type>amd</gpu_type></plan_class>
    <plan_class><name>foobar</name><gpu_type>miner_asic</gpu_type><cpu_frac>0.5</cpu_frac></plan_class>
    <plan_class><name>gates</name><gpu_type>fpga</gpu_type></plan_class>
    <plan_class><name>threads</name><max_threads>4</max_threads><nthreads_cmdline/></plan_class>
    <plan_class><name>static_avx</name><projected_flops_scale>1.1</projected_flops_scale></plan_class>
    <plan_class><name>early</name><max_wu_id>2</max_wu_id></plan_class>
    <plan_class><name>late</name><min_wu_id>990</min_wu_id></plan_class>
</plan_classes>";

fn giga(flops: f64) -> String {
    format!("{:.3}", flops / 1e9)
}

fn average(count: u64, mean: f64) -> Average {
    Average { count, mean, variance: 0.0 }
}

/// Builds a record of `count` instances that ran at `flops`.
fn measured(count: u64, flops: f64) -> HostAppVersion {
    HostAppVersion { pfc: average(count, 1.0), run_time: average(count, 1.0 / flops), ..HostAppVersion::default() }
}

#[track_caller]
fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}
