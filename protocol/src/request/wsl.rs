//! The Linux distributions that a Windows host can run under WSL.

use super::dotted::dotted_version;
use crate::is_default;
use crate::xml::XmlElement;
use serde::{Deserialize, Serialize};

const MAX_DISTROS: usize = 64;
const MAX_GPUS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WslDistro {
    pub name: String,
    /// The owner does not let BOINC use this distribution.
    #[serde(skip_serializing_if = "is_default")]
    pub disallowed: bool,
    /// Only BOINC's own distribution has a version.
    #[serde(skip_serializing_if = "is_default")]
    pub version: u32,
    /// The libc version: 2.35 is 235.
    #[serde(skip_serializing_if = "is_default")]
    pub libc: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub docker: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: Vec<WslGpu>,
}

/// A GPU that programs inside a distribution can reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WslGpu {
    pub name: String,
    pub cuda: bool,
    pub opencl: bool,
}

pub(super) fn read_distros(list: XmlElement<'_>) -> Vec<WslDistro> {
    let gpu = |gpu: XmlElement<'_>| WslGpu {
        name: gpu.label("name"),
        cuda: gpu.flag("has_cuda"),
        opencl: gpu.flag("has_opencl"),
    };
    let distro = |distro: XmlElement<'_>| WslDistro {
        name: distro.label("distro_name"),
        disallowed: distro.flag("disallowed"),
        version: distro.unsigned("distro_version"),
        libc: dotted_version(&distro.label("libc_version"), &[100, 1]).unwrap_or(0),
        docker: !distro.label("docker_version").is_empty(),
        gpus: distro.all("wsl_gpu").take(MAX_GPUS).map(gpu).collect(),
    };
    list.all("distro").take(MAX_DISTROS).map(distro).collect()
}
