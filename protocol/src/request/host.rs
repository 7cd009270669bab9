//! Reads the description of the host in a request.

use super::coprocessor::{Coprocessor, read_coprocessors};
use super::dotted_version;
use super::opencl::OpenCl;
use super::wsl::{WslDistro, read_distros};
use crate::xml::{XmlElement, shorten};
use crate::{Resource, is_default};
use serde::{Deserialize, Serialize};

const MAX_CPU_FEATURES_BYTES: usize = 8192;
const MAX_PLATFORMS: usize = 32;
const MAX_OPENCL_PLATFORMS: usize = 64;
pub(super) const MAX_CORES: u32 = 4096;
/// A lower speed is read as no claim at all.
pub(super) const MIN_FLOPS: f64 = 1e3;
const MAX_CORE_FLOPS: f64 = 1e15;

/// A host's hardware and software, which seldom change. It is stored as JSON, so its keys are part of the stored
/// format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostProfile {
    pub name: String,
    pub address: String,
    /// The host's platforms, the preferred one first.
    pub platforms: Vec<String>,
    /// 10000 × major + 100 × minor + release.
    pub client_version: u32,
    pub os_name: String,
    pub os_version: String,
    pub cpu_vendor: String,
    pub cpu_model: String,
    pub cores: u32,
    /// The speed that the host claims for one core, or zero if the claim is missing or implausible.
    pub flops: f64,
    pub memory: u64,
    /// Further figures that only statistics sites use.
    #[serde(skip_serializing_if = "is_default", rename = "trivia")]
    pub extras: HostExtras,
    /// Feature names, separated by spaces.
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostExtras {
    /// Seconds east of UTC.
    pub timezone: i64,
    pub integer_speed: u64,
    pub memory_speed: u64,
    pub cache: u64,
    pub swap: u64,
}

impl HostProfile {
    pub fn coprocessor(&self, resource: &Resource) -> Option<&Coprocessor> {
        self.coprocessors.iter().find(|coprocessor| coprocessor.resource == *resource)
    }

    /// Returns the major and minor version of the GNU C library, which a Linux client adds to the system's version, as
    /// in `Debian [6.1.0|libc 2.36]`. An old client reports none, and neither does one that uses musl.
    pub fn glibc(&self) -> Option<(u32, u32)> {
        let (_, text) = ["|libc ", "[libc "].iter().find_map(|mark| self.os_version.rsplit_once(mark))?;
        Some((dotted_version(text, &[1])?, dotted_version(text, &[0, 1])?))
    }

    pub(super) fn read(root: XmlElement<'_>) -> HostProfile {
        let part = |name| root.unsigned(name).min(99);
        let base = HostProfile {
            platforms: read_platforms(root),
            client_version: 10_000 * part("core_client_major_version")
                + 100 * part("core_client_minor_version")
                + part("core_client_release"),
            cores: 1,
            coprocessors: read_coprocessors(root),
            dont_use_docker: root.flag("dont_use_docker"),
            dont_use_wsl: root.flag("dont_use_wsl"),
            ..HostProfile::default()
        };
        let Some(info) = root.child("host_info") else { return base };
        let opencl_cpus = info.all("opencl_cpu_prop").take(MAX_OPENCL_PLATFORMS);
        let flops = info.number("p_fpops").min(MAX_CORE_FLOPS);
        let features = info.child("p_features").map(XmlElement::text).unwrap_or_default();
        HostProfile {
            name: info.label("domain_name"),
            address: info.label("ip_addr"),
            os_name: info.label("os_name"),
            os_version: info.label("os_version"),
            cpu_vendor: info.label("p_vendor"),
            cpu_model: info.label("p_model"),
            cores: info.unsigned("p_ncpus").clamp(1, MAX_CORES),
            flops: if flops >= MIN_FLOPS { flops } else { 0.0 },
            memory: info.size("m_nbytes"),
            extras: HostExtras {
                timezone: info.integer("timezone").clamp(-86_400, 86_400),
                integer_speed: info.size("p_iops"),
                memory_speed: info.size("p_membw"),
                cache: info.size("m_cache"),
                swap: info.size("m_swap"),
            },
            cpu_features: shorten(&features, MAX_CPU_FEATURES_BYTES).into(),
            opencl_cpus: opencl_cpus.map(OpenCl::read_cpu_platform).collect(),
            vm_extensions_disabled: info.flag("p_vm_extensions_disabled"),
            virtualbox_version: info.label("virtualbox_version"),
            docker_version: info.label("docker_version"),
            wsl_distros: info.child("wsl").map(read_distros).unwrap_or_default(),
            ..base
        }
    }
}

fn read_platforms(root: XmlElement<'_>) -> Vec<String> {
    let alternatives = root.all("alt_platform").map(|platform| platform.label("name"));
    [root.label("platform_name")].into_iter().chain(alternatives).take(MAX_PLATFORMS).collect()
}
