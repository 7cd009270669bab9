//! Builds a host's profile from its BOINC row. Pages, statistics and forecasts use it until the host's next request.

use crate::accounts::single_line;
use muster_db::import::BoincRow;
use muster_protocol::Resource;
use muster_protocol::request::{Coprocessor, Cuda, HostExtras, HostProfile, HostState, OpenCl};
use muster_protocol::units::parse_client_version;
use muster_validator::{HostAppVersion, HostAppVersionKey};
use serde_json::{Value, json};

const PLAUSIBLE_FLOPS: std::ops::RangeInclusive<f64> = 1e3..=1e15;
const ASSUMED_GPU_FLOPS: f64 = 1e11;
/// What `misc` and the older `serialnum` call each vendor.
const VENDORS: [(Resource, &str, &str); 4] = [
    (Resource::NVIDIA, "nvidia", "CUDA"),
    (Resource::AMD, "amd", "CAL"),
    (Resource::INTEL_GPU, "intel", "INTEL"),
    (Resource::APPLE_GPU, "apple", "apple_gpu"),
];

/// Reads a host's profile. BOINC does not store a host's platforms, so they are taken from the versions that it has
/// run.
pub(super) fn read_profile<'a>(
    row: &BoincRow,
    platforms_run: impl Iterator<Item = &'a str>,
    records: &[(HostAppVersionKey, HostAppVersion)],
) -> HostProfile {
    let misc = serde_json::from_str(&row.text("misc")).unwrap_or_else(|_| from_serial_number(&row.text("serialnum")));
    let mut platforms = Vec::<String>::new();
    for platform in platforms_run {
        if !platforms.iter().any(|known| known == platform) {
            platforms.push(platform.into());
        }
    }
    let gpus = misc["gpus"].as_array().map_or(&[][..], Vec::as_slice);
    let gpu = |(resource, name, _): (Resource, &str, &str)| {
        Some(read_gpu(gpus.iter().find(|gpu| gpu["type"] == name)?, peak_flops(row, &resource, records), resource))
    };
    HostProfile {
        name: single_line(row, "domain_name"),
        address: single_line(row, "last_ip_addr"),
        platforms,
        client_version: parse_client_version(&text(&misc["client_version"])).unwrap_or(0),
        os_name: single_line(row, "os_name"),
        os_version: single_line(row, "os_version"),
        cpu_vendor: single_line(row, "p_vendor"),
        cpu_model: single_line(row, "p_model"),
        cores: row.count("p_ncpus").clamp(1, 4096),
        flops: Some(row.number("p_fpops")).filter(|flops| PLAUSIBLE_FLOPS.contains(flops)).unwrap_or(0.0),
        memory: row.size("m_nbytes"),
        extras: HostExtras {
            timezone: row.integer("timezone").clamp(-86_400, 86_400),
            integer_speed: row.size("p_iops"),
            memory_speed: row.size("p_membw"),
            cache: row.size("m_cache"),
            swap: row.size("m_swap"),
        },
        coprocessors: VENDORS.into_iter().filter_map(gpu).collect(),
        virtualbox_version: text(&misc["vbox"]["version"]),
        vm_extensions_disabled: misc["vbox"]["hw_accel_enabled"] == false,
        docker_version: text(&misc["docker"]["version"]),
        ..HostProfile::default()
    }
}

pub(super) fn read_host_state(row: &BoincRow) -> HostState {
    let gpu_column = if row.has("gpu_active_frac") { "gpu_active_frac" } else { "active_frac" };
    let share = |column| row.number(column).clamp(0.0, 1.0);
    let availability = |column| (share("on_frac") * share(column)).max(0.1);
    HostState {
        disk_free: row.size("d_free"),
        disk_total: row.size("d_total"),
        disk_used: row.size("d_boinc_used_total"),
        cpu_availability: availability("active_frac"),
        coprocessor_availability: availability(gpu_column),
        download_speed: row.number("n_bwdown").max(0.0),
        upload_speed: row.size("n_bwup"),
        knows_plan_classes: true,
        ..HostState::default()
    }
}

fn read_gpu(gpu: &Value, peak_flops: f64, resource: Resource) -> Coprocessor {
    let memory = u64::from(whole_number(&gpu["ram_mb"])) << 20;
    let opencl_version = whole_number(&gpu["opencl_version"]);
    Coprocessor {
        count: whole_number(&gpu["count"]).clamp(1, 64),
        peak_flops,
        model: text(&gpu["model"]),
        memory,
        available_memory: memory,
        opencl: (opencl_version > 0).then(|| OpenCl { version: opencl_version, memory, ..OpenCl::default() }),
        cuda: Cuda {
            driver: if resource == Resource::NVIDIA { whole_number(&gpu["driver_version"]) } else { 0 },
            ..Cuda::default()
        },
        resource,
        ..Coprocessor::default()
    }
}

/// Estimates a GPU's peak speed, which only newer projects store. The other source is the speed implied by the host's
/// PFC and run time statistics. The highest plausible value is used.
fn peak_flops(row: &BoincRow, resource: &Resource, records: &[(HostAppVersionKey, HostAppVersion)]) -> f64 {
    let records = records.iter().filter(|(key, _)| key.resource == *resource);
    let implied = records.map(|(_, record)| record.pfc.mean / record.run_time.mean);
    let candidates = implied.chain([row.number("p_gpu_fpops") / row.number("p_ngpus")]);
    candidates.filter(|flops| PLAUSIBLE_FLOPS.contains(flops)).reduce(f64::max).unwrap_or(ASSUMED_GPU_FLOPS)
}

/// Converts `[BOINC|7.20.5][CUDA|GeForce GTX 1060|1|6144MB|55054|300]` to the JSON that `misc` would hold.
fn from_serial_number(serial_number: &str) -> Value {
    let mut misc = json!({});
    let mut gpus = Vec::new();
    for part in serial_number.split(['[', ']']) {
        let field = |index| part.split('|').nth(index).unwrap_or_default();
        match (field(0), VENDORS.iter().find(|&&(_, _, serial_name)| serial_name == field(0))) {
            ("BOINC", _) => misc["client_version"] = field(1).into(),
            (kind @ ("vbox" | "docker"), _) => misc[kind] = json!({"version": field(1)}),
            (_, Some((_, name, _))) => gpus.push(json!({
                "type": name, "model": field(1), "count": field(2), "ram_mb": field(3), "driver_version": field(4),
                "opencl_version": field(5),
            })),
            _ => {}
        }
    }
    misc["gpus"] = gpus.into();
    misc
}

fn text(value: &Value) -> String {
    muster_protocol::xml::shorten(value.as_str().unwrap_or_default(), 255).replace(char::is_control, " ")
}

/// Reads a whole number, which may be written as text and may then end in `MB`.
fn whole_number(value: &Value) -> u32 {
    let from_text = || value.as_str()?.trim_end_matches("MB").parse().ok();
    value.as_u64().and_then(|number| number.try_into().ok()).or_else(from_text).unwrap_or(0)
}
