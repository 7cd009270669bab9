//! The plan class tests. Each gives a request and a class file, and checks the usage or the reason for refusal.

mod absurd;
mod builtin;
mod devices;
mod diagnostics;
mod isolation;
mod starter;
mod vectors;

use crate::{CandidateHost, HostUsage, PlanClasses, Unfit};
use muster_config::Diagnostics;
use muster_protocol::UserId;
use muster_protocol::preferences::ComputingPreferences;
use muster_protocol::request::SchedulerRequest;
use rand::SeedableRng;
use rand::rngs::StdRng;

const PREFERENCES: &str = "<project_preferences><project_specific><flavour>mint</flavour>\
    <gpu_share>0.5</gpu_share></project_specific></project_preferences>";

/// The host of a request, in a project whose median CPU does 4 GFLOPS and whose 95th percentile does 6.
fn candidate(request: &SchedulerRequest) -> CandidateHost<'_> {
    let profile = &request.profile;
    CandidateHost {
        profile,
        platform: &profile.platforms[0],
        cores: capacity(request).cores.min(64),
        memory: capacity(request).memory,
        cpu_flops: if profile.flops > 0.0 { profile.flops.min(1.1 * 6e9) } else { 4e9 },
        user: UserId(42),
        project_preferences: PREFERENCES,
    }
}

fn evaluate(classes: &PlanClasses, name: &str, request: &SchedulerRequest) -> Result<HostUsage, Unfit> {
    classes.evaluate(name, &candidate(request), &mut StdRng::seed_from_u64(1))
}

fn read(text: &str) -> (Option<PlanClasses>, Vec<String>) {
    let mut diagnostics = Diagnostics::new("spec.xml".into());
    let classes = PlanClasses::read(text, &mut diagnostics);
    (classes, diagnostics.iter().map(ToString::to_string).collect())
}

fn vector_file(name: &str) -> String {
    std::fs::read_to_string(format!("{}/vectors/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn sample(host: &str) -> SchedulerRequest {
    SchedulerRequest::parse(vector_file(&format!("hosts/{host}.xml")).as_bytes()).unwrap()
}

/// Reads a file with one class, and panics if it has an error.
fn class(name: &str, elements: &str) -> PlanClasses {
    let (classes, diagnostics) =
        read(&format!("<plan_classes><plan_class><name>{name}</name>{elements}</plan_class></plan_classes>"));
    classes.unwrap_or_else(|| panic!("{diagnostics:#?}"))
}

/// Builds a request from a Linux host with client 8.0.2 and four cores of 4 GFLOPS.
fn host(more_info: &str, coprocessors: &str) -> SchedulerRequest {
    let request = format!(
        "<scheduler_request><platform_name>x86_64-pc-linux-gnu</platform_name>\
         <core_client_major_version>8</core_client_major_version><core_client_release>2</core_client_release>\
         <host_info>{more_info}<os_name>Linux</os_name><p_ncpus>4</p_ncpus><p_fpops>4e9</p_fpops>\
         <m_nbytes>8589934592</m_nbytes></host_info><coprocs>{coprocessors}</coprocs></scheduler_request>"
    );
    SchedulerRequest::parse(request.as_bytes()).unwrap()
}

/// Builds a request like `host`, with an NVIDIA GPU of 1000 GFLOPS and 8 GiB. `details` overrides the GPU's elements.
fn nvidia_host(details: &str) -> SchedulerRequest {
    let defaults = "<count>1</count><peak_flops>1e12</peak_flops><totalGlobalMem>8589934592</totalGlobalMem>\
        <major>8</major><minor>6</minor><cudaVersion>12040</cudaVersion><drvVersion>55054</drvVersion>";
    host("", &format!("<coproc_cuda>{details}{defaults}</coproc_cuda>"))
}

/// Returns a summary of the usage, or the reason for refusal.
fn verdict(classes: &PlanClasses, name: &str, request: &SchedulerRequest) -> String {
    match evaluate(classes, name, request) {
        Ok(HostUsage { resource, devices, cores, projected_flops, peak_flops, .. }) => format!(
            "{devices} {resource} and {cores:.5} cores at {:.3}G of {:.3}G",
            projected_flops / 1e9,
            peak_flops / 1e9
        ),
        Err(unfit) => unfit.to_string(),
    }
}

fn check(elements: &str, request: &SchedulerRequest) -> String {
    verdict(&class("c", elements), "c", request)
}

fn fits(elements: &str, request: &SchedulerRequest) -> bool {
    evaluate(&class("c", elements), "c", request).is_ok()
}

fn capacity(request: &SchedulerRequest) -> muster_protocol::request::HostCapacity {
    let stored = request.stored_preferences.as_ref().and_then(|xml| ComputingPreferences::read(xml, ""));
    request.host_state.capacity(
        &request.profile,
        &request.host_state.working_preferences.or(stored).unwrap_or_default(),
        0,
    )
}
