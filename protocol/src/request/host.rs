//! What a request says of its computer.

use super::coprocessor::{Coprocessor, read_coprocessors};
use super::opencl::OpenCl;
use super::wsl::{WslDistro, read_distros};
use crate::Resource;
use crate::xml::{Document, Element, shorten};
use serde::{Deserialize, Serialize};

const LONGEST_FEATURES: usize = 8192;
const MOST_OPENCL_PLATFORMS: usize = 64;
const MOST_CORES: i64 = 4096;
const GIB: f64 = (1u64 << 30) as f64;

/// What seldom changes. It is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostProfile {
    pub name: String,
    pub address: String,
    /// Best first.
    pub platforms: Vec<String>,
    /// 10000 × major + 100 × minor + release.
    pub client_version: u32,
    pub os_name: String,
    pub os_version: String,
    pub cpu_vendor: String,
    pub cpu_model: String,
    pub cores: u32,
    /// The speed that it claims for one core; zero if it claims none that could be true.
    pub flops: f64,
    pub memory: u64,
    /// Words with spaces between them.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_features: String,
    /// In the order reported, one for each resource.
    #[serde(skip_serializing_if = "is_default")]
    pub coprocessors: Vec<Coprocessor>,
    /// The OpenCL platforms that run on the CPU.
    #[serde(skip_serializing_if = "is_default")]
    pub opencl_cpus: Vec<OpenCl>,
    /// The CPU has VT-x or AMD-V, but it is switched off.
    #[serde(skip_serializing_if = "is_default")]
    pub vm_extensions_disabled: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub virtualbox_version: String,
    /// Empty on Windows, where Docker belongs to a WSL distribution.
    #[serde(skip_serializing_if = "is_default")]
    pub docker_version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub wsl_distros: Vec<WslDistro>,
    #[serde(skip_serializing_if = "is_default")]
    pub dont_use_docker: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub dont_use_wsl: bool,
}

/// What its owner lets BOINC use just now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capacity {
    pub cores: u32,
    pub memory: u64,
    pub disk_free: u64,
    /// How much of the free disk the owner wants kept free.
    pub disk_reserve: u64,
    /// What is left of the owner's allowance, if there is one.
    pub disk_allowance: Option<u64>,
    /// The share of the time in which it computes.
    pub availability: f64,
}

impl HostProfile {
    pub fn coprocessor(&self, resource: &Resource) -> Option<&Coprocessor> {
        self.coprocessors.iter().find(|coprocessor| coprocessor.resource == *resource)
    }

    pub(super) fn read(root: Element<'_>) -> HostProfile {
        let part = |name| root.integer(name).clamp(0, 99) as u32;
        let known = HostProfile {
            platforms: super::read_platforms(root),
            client_version: 10_000 * part("core_client_major_version")
                + 100 * part("core_client_minor_version")
                + part("core_client_release"),
            cores: 1,
            // Early clients put the list inside <host_info>.
            coprocessors: (root.child("coprocs").or_else(|| root.child("host_info")?.child("coprocs")))
                .map(read_coprocessors)
                .unwrap_or_default(),
            dont_use_docker: root.flag("dont_use_docker"),
            dont_use_wsl: root.flag("dont_use_wsl"),
            ..HostProfile::default()
        };
        let Some(info) = root.child("host_info") else { return known };
        let features = info.child("p_features").map(Element::text).unwrap_or_default();
        HostProfile {
            name: info.label("domain_name"),
            address: info.label("ip_addr"),
            os_name: info.label("os_name"),
            os_version: info.label("os_version"),
            cpu_vendor: info.label("p_vendor"),
            cpu_model: info.label("p_model"),
            cores: info.integer("p_ncpus").clamp(1, MOST_CORES) as u32,
            flops: Some(info.number("p_fpops").min(1e15)).filter(|&flops| flops >= 1e3).unwrap_or(0.0),
            memory: info.size("m_nbytes"),
            cpu_features: shorten(&features, LONGEST_FEATURES).into(),
            opencl_cpus: info
                .all("opencl_cpu_prop")
                .take(MOST_OPENCL_PLATFORMS)
                .map(OpenCl::read_cpu_platform)
                .collect(),
            vm_extensions_disabled: info.flag("p_vm_extensions_disabled"),
            virtualbox_version: info.label("virtualbox_version"),
            docker_version: info.label("docker_version"),
            wsl_distros: info.child("wsl").map(read_distros).unwrap_or_default(),
            ..known
        }
    }
}

/// A count or a version number; zero if it is negative.
pub(super) fn whole(element: Element<'_>, name: &str) -> u32 {
    element.integer(name).clamp(0, u32::MAX.into()) as u32
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Capacity {
    pub(super) fn read(root: Element<'_>, profile: &HostProfile) -> Capacity {
        let working = root.child("working_global_preferences").unwrap_or(root).child("global_preferences");
        let preferences = working.and_then(|element| Document::read_fragment(element.raw().as_bytes()).ok());
        let preference = |name| preferences.as_ref().map_or(0.0, |document| document.root().number(name).max(0.0));
        let share = |name| Some(preference(name) / 100.0).filter(|&share| share > 0.0).map(|share| share.min(1.0));
        let number = |parent, name| root.child(parent).map_or(0.0, |parent| parent.number(name).max(0.0));

        let cores = share("max_ncpus_pct").map_or(profile.cores, |_| {
            (f64::from(profile.cores) * preference("max_ncpus_pct").min(100.0) / 100.0) as u32
        });
        let memory_share = share("ram_max_used_busy_pct").zip(share("ram_max_used_idle_pct")).map(|(a, b)| a.max(b));
        let memory = if profile.memory == 0 { 64e6 } else { profile.memory as f64 };
        let used = number("disk_usage", "d_boinc_used_total");
        let by_share = share("disk_max_used_pct").map(|share| share * number("host_info", "d_total"));
        let by_size = Some(preference("disk_max_used_gb") * GIB).filter(|&size| size > 0.0);
        let allowance = by_share.into_iter().chain(by_size).reduce(f64::min).filter(|_| used > 0.0);
        let fraction = |name| number("time_stats", name).min(1.0);
        Capacity {
            cores: cores.max(1),
            memory: (memory * memory_share.unwrap_or(1.0)) as u64,
            disk_free: number("host_info", "d_free") as u64,
            disk_reserve: (preference("disk_min_free_gb") * GIB) as u64,
            disk_allowance: allowance.map(|allowance| (allowance - used) as u64),
            availability: (fraction("on_frac") * fraction("active_frac")).max(0.1),
        }
    }
}
