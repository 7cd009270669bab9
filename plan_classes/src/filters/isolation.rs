//! Checks whether a host can run apps inside VirtualBox, WSL or a container.

use crate::class::{DockerNeeds, PlanClass, VirtualBoxNeeds};
use crate::{CandidateHost, HostCapability, Quantity, Unfit, require};
use muster_protocol::Resource;
use muster_protocol::request::{Coprocessor, WslDistro, WslGpu, dotted_version};

const FIRST_CLIENT_WITH_VIRTUALBOX: u32 = 70_000;
const FIRST_MAC_CLIENT_WITH_DOCKER: u32 = 80_206;
const BOINC_DISTRO: &str = "boinc-buda-runner";

pub(super) fn check(class: &PlanClass, host: &CandidateHost<'_>, gpu: Option<&Coprocessor>) -> Result<(), Unfit> {
    if let Some(needs) = &class.virtualbox {
        virtualbox(needs, host)?;
    }
    if class.wsl {
        wsl(class.system.libc, host)?;
    }
    let Some(needs) = &class.docker else { return Ok(()) };
    docker(needs, host)?;
    match gpu {
        Some(gpu) if host.runs_os("Windows") => check_gpu_in_wsl(class, host, &gpu.resource),
        _ => Ok(()),
    }
}

pub(crate) fn virtualbox(needs: &VirtualBoxNeeds, host: &CandidateHost<'_>) -> Result<(), Unfit> {
    require(needs.is_64_bit == host.platform.contains("64"), Unfit::WordSize { needs_64_bits: needs.is_64_bit })?;
    Quantity::Client.at_least(FIRST_CLIENT_WITH_VIRTUALBOX, host.profile.client_version)?;
    let reported = &host.profile.virtualbox_version;
    let version = dotted_version(reported, &[10_000, 100, 1]).filter(|_| !reported.contains("unusable"));
    let version = f64::from(version.ok_or(Unfit::Lacks(HostCapability::VirtualBox))?);
    Quantity::VirtualBox.within(needs.version, version)?;
    require(!needs.excluded.contains(&version), Unfit::Excluded { quantity: Quantity::VirtualBox, has: version })?;
    require(!needs.acceleration || host.has_vm_acceleration(), Unfit::Lacks(HostCapability::VmAcceleration))
}

pub(crate) fn wsl(libc: f64, host: &CandidateHost<'_>) -> Result<(), Unfit> {
    require(!host.profile.dont_use_wsl, Unfit::Disallowed(HostCapability::Wsl))?;
    match allowed_distros(host).map(|distro| distro.libc).max() {
        Some(newest) => Quantity::Libc.at_least(libc, newest),
        None if !host.runs_os("Windows") => Err(Unfit::Lacks(HostCapability::Windows)),
        None if host.profile.wsl_distros.is_empty() => Err(Unfit::Lacks(HostCapability::Wsl)),
        None => Err(Unfit::Disallowed(HostCapability::Wsl)),
    }
}

pub(crate) fn docker(needs: &DockerNeeds, host: &CandidateHost<'_>) -> Result<(), Unfit> {
    let profile = host.profile;
    require(!profile.dont_use_docker, Unfit::Disallowed(HostCapability::Docker))?;
    if !host.runs_os("Windows") {
        if host.runs_os("Darwin") {
            Quantity::Client.at_least(FIRST_MAC_CLIENT_WITH_DOCKER, profile.client_version)?;
        }
        return require(!profile.docker_version.is_empty(), Unfit::Lacks(HostCapability::Docker));
    }
    require(!profile.dont_use_wsl, Unfit::Disallowed(HostCapability::Wsl))?;
    if needs.distro_version > 0.0 {
        let boinc_distro = profile.wsl_distros.iter().find(|distro| distro.name == BOINC_DISTRO);
        return Quantity::WslDistro.at_least(needs.distro_version, boinc_distro.map_or(0, |distro| distro.version));
    }
    require(allowed_distros(host).any(|distro| distro.docker), Unfit::Lacks(HostCapability::Docker))
}

fn check_gpu_in_wsl(class: &PlanClass, host: &CandidateHost<'_>, resource: &Resource) -> Result<(), Unfit> {
    let name = match resource.name() {
        "apple_gpu" => return Ok(()),
        "intel_gpu" => "intel",
        _ if resource.is_generic() => resource.wire_name(host.profile.client_version),
        name => name,
    };
    let is_usable = |gpu: &WslGpu| {
        gpu.name == name && (gpu.cuda || class.gpu.cuda.is_none()) && (gpu.opencl || class.opencl.is_none())
    };
    require(allowed_distros(host).flat_map(|distro| &distro.gpus).any(is_usable), Unfit::NotInWsl(resource.clone()))
}

fn allowed_distros<'a>(host: &CandidateHost<'a>) -> impl Iterator<Item = &'a WslDistro> {
    host.profile.wsl_distros.iter().filter(|distro| !distro.disallowed)
}
