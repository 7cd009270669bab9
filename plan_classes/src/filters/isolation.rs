//! Checks whether a host can run apps inside VirtualBox, WSL or a container.

use crate::class::{Class, DockerNeeds, VirtualBoxNeeds};
use crate::{Candidate, Facility, Quantity, Unfit};
use muster_protocol::Resource;
use muster_protocol::request::{Coprocessor, WslDistro, WslGpu, dotted_version};

const FIRST_CLIENT_WITH_VIRTUALBOX: u32 = 70_000;
const FIRST_MAC_CLIENT_WITH_DOCKER: u32 = 80_206;
const BOINC_DISTRO: &str = "boinc-buda-runner";

pub(super) fn check(class: &Class, host: &Candidate<'_>, gpu: Option<&Coprocessor>) -> Result<(), Unfit> {
    if let Some(needs) = &class.virtualbox {
        virtualbox(needs, host)?;
    }
    if class.wsl {
        wsl(class.system.libc, host)?;
    }
    let Some(needs) = &class.docker else { return Ok(()) };
    docker(needs, host)?;
    gpu.filter(|_| host.runs("Windows")).map_or(Ok(()), |gpu| gpu_in_wsl(class, host, &gpu.resource))
}

pub(crate) fn virtualbox(needs: &VirtualBoxNeeds, host: &Candidate<'_>) -> Result<(), Unfit> {
    Unfit::WordSize { needs_64_bits: needs.is_64_bit }.unless(needs.is_64_bit == host.platform.contains("64"))?;
    Quantity::Client.at_least(FIRST_CLIENT_WITH_VIRTUALBOX, host.profile.client_version)?;
    let reported = &host.profile.virtualbox_version;
    let version = dotted_version(reported, &[10_000, 100, 1]).filter(|_| !reported.contains("unusable"));
    let version = f64::from(version.ok_or(Unfit::Lacks(Facility::VirtualBox))?);
    Quantity::VirtualBox.within(needs.version, version)?;
    Unfit::Excluded { what: Quantity::VirtualBox, has: version }.unless(!needs.excluded.contains(&version))?;
    Unfit::Lacks(Facility::VmAcceleration).unless(!needs.acceleration || host.has_vm_acceleration())
}

pub(crate) fn wsl(libc: f64, host: &Candidate<'_>) -> Result<(), Unfit> {
    Unfit::Disallowed(Facility::Wsl).unless(!host.profile.dont_use_wsl)?;
    match allowed_distros(host).map(|distro| distro.libc).max() {
        Some(newest) => Quantity::Libc.at_least(libc, newest),
        None if !host.runs("Windows") => Err(Unfit::Lacks(Facility::Windows)),
        None if host.profile.wsl_distros.is_empty() => Err(Unfit::Lacks(Facility::Wsl)),
        None => Err(Unfit::Disallowed(Facility::Wsl)),
    }
}

pub(crate) fn docker(needs: &DockerNeeds, host: &Candidate<'_>) -> Result<(), Unfit> {
    let profile = host.profile;
    Unfit::Disallowed(Facility::Docker).unless(!profile.dont_use_docker)?;
    if !host.runs("Windows") {
        if host.runs("Darwin") {
            Quantity::Client.at_least(FIRST_MAC_CLIENT_WITH_DOCKER, profile.client_version)?;
        }
        return Unfit::Lacks(Facility::Docker).unless(!profile.docker_version.is_empty());
    }
    Unfit::Disallowed(Facility::Wsl).unless(!profile.dont_use_wsl)?;
    if needs.distro_version > 0.0 {
        let boinc_distro = profile.wsl_distros.iter().find(|distro| distro.name == BOINC_DISTRO);
        return Quantity::WslDistro.at_least(needs.distro_version, boinc_distro.map_or(0, |distro| distro.version));
    }
    Unfit::Lacks(Facility::Docker).unless(allowed_distros(host).any(|distro| distro.docker))
}

fn gpu_in_wsl(class: &Class, host: &Candidate<'_>, resource: &Resource) -> Result<(), Unfit> {
    let name = match resource.name() {
        "apple_gpu" => return Ok(()),
        "intel_gpu" => "intel",
        _ if resource.is_generic() => resource.wire_name(host.profile.client_version),
        name => name,
    };
    let is_usable = |gpu: &WslGpu| {
        gpu.name == name && (gpu.cuda || class.gpu.cuda.is_none()) && (gpu.opencl || class.opencl.is_none())
    };
    Unfit::NotInWsl(resource.clone()).unless(allowed_distros(host).flat_map(|distro| &distro.gpus).any(is_usable))
}

fn allowed_distros<'a>(host: &Candidate<'a>) -> impl Iterator<Item = &'a WslDistro> {
    host.profile.wsl_distros.iter().filter(|distro| !distro.disallowed)
}
