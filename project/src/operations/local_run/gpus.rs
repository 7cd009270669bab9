//! Finds this computer's GPUs without loading their drivers: NVIDIA's with `nvidia-smi`, and others in Linux's `/sys`.

use muster_protocol::Resource;
use muster_protocol::request::{Coprocessor, Cuda, OpenCl};
use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use tokio::process::Command;

/// Any GPU is taken to be much faster than a core, so that a version for it is preferred, as it would be on a host.
const ASSUMED_PEAK_FLOPS: f64 = 1e12;
const ASSUMED_OPENCL_VERSION: u32 = 300;
const ASSUMED_MEMORY_BYTES: u64 = 4 << 30;
const PCI_VENDORS: [(&str, Resource); 2] = [("0x1002", Resource::AMD), ("0x8086", Resource::INTEL_GPU)];
/// `nvidia-smi` hangs if the driver does.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) async fn find_gpus() -> Vec<Coprocessor> {
    let others = PCI_VENDORS.into_iter().filter_map(|(vendor, resource)| find_by_vendor(vendor, resource));
    find_nvidia().await.into_iter().chain(others).collect()
}

/// Returns the numbers of the devices that a task gets. A batch system may have limited which ones this user may use.
pub(super) fn device_numbers(resource: &Resource, count: usize) -> Vec<u32> {
    let visible = std::env::var("CUDA_VISIBLE_DEVICES").ok().filter(|_| *resource == Resource::NVIDIA);
    let allowed: Option<Vec<u32>> =
        visible.and_then(|list| list.split(',').map(|word| word.trim().parse().ok()).collect());
    match allowed.filter(|allowed| allowed.len() >= count) {
        Some(allowed) => allowed[..count].to_vec(),
        None => (0..).take(count).collect(),
    }
}

async fn find_nvidia() -> Option<Coprocessor> {
    let query = ["--query-gpu=name,memory.total,driver_version,compute_cap", "--format=csv,noheader,nounits"];
    let listed = output_of("nvidia-smi", &query).await?;
    let [model, mebibytes, driver, capability] = Vec::from_iter(listed.lines().next()?.split(", "))[..] else {
        return None;
    };
    let summary = output_of("nvidia-smi", &[]).await.unwrap_or_default();
    let cuda = summary.split_once("CUDA Version: ").and_then(|(_, rest)| rest.split_whitespace().next());
    let memory = mebibytes.parse::<u64>().map_or(ASSUMED_MEMORY_BYTES, |mebibytes| mebibytes << 20);
    let cuda = Cuda {
        version: cuda.map_or(0, |version| encode_version(version, 1000, 10)),
        driver: encode_version(driver, 100, 1),
        compute_capability: encode_version(capability, 100, 1),
    };
    Some(Coprocessor { model: model.into(), cuda, ..describe(Resource::NVIDIA, listed.lines().count(), memory) })
}

fn find_by_vendor(vendor: &str, resource: Resource) -> Option<Coprocessor> {
    let entries = fs::read_dir("/sys/class/drm").ok()?.flatten();
    let renderers = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("renderD"));
    let read = |device: &PathBuf, name| fs::read_to_string(device.join(name)).unwrap_or_default();
    let devices = renderers.map(|entry| entry.path().join("device"));
    let devices = Vec::from_iter(devices.filter(|device| read(device, "vendor").trim() == vendor));
    let memory = read(devices.first()?, "mem_info_vram_total").trim().parse().unwrap_or(ASSUMED_MEMORY_BYTES);
    Some(describe(resource, devices.len(), memory))
}

fn describe(resource: Resource, count: usize, memory: u64) -> Coprocessor {
    let opencl = OpenCl { version: ASSUMED_OPENCL_VERSION, memory, double_precision: true, ..OpenCl::default() };
    Coprocessor {
        resource,
        count: count as u32,
        peak_flops: ASSUMED_PEAK_FLOPS,
        memory,
        available_memory: memory,
        opencl: Some(opencl),
        ..Coprocessor::default()
    }
}

/// Encodes the first two numbers of a dotted version as the client does, which caps the second at 99.
fn encode_version(text: &str, major_factor: u32, minor_factor: u32) -> u32 {
    let mut numbers = text.trim().split('.').map(|part| u32::from(part.parse::<u16>().unwrap_or(0)));
    major_factor * numbers.next().unwrap_or(0) + minor_factor * numbers.next().unwrap_or(0).min(99)
}

/// Returns what a program prints, or `None` if it is not installed or fails.
pub(super) async fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(COMMAND_TIMEOUT, output).await.ok()?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
