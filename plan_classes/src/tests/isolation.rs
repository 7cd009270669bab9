use super::*;

#[test]
fn a_wsl_class_tests_the_libc_of_allowed_distributions() {
    let needing = |libc| format!("<wsl/><min_libc_version>{libc}</min_libc_version>");
    assert!(fits(&needing(235), &sample("win11_three_vendors_wsl")));
    assert_eq!(check(&needing(235), &sample("win10_wsl_plain")), "needs libc 2.35; this computer has 2.31");
}

#[test]
fn a_class_called_docker_needs_docker_even_if_it_does_not_say_so() {
    let classes = class("docker", "");
    let without = "needs Docker or Podman, which this computer does not report";
    assert_eq!(verdict(&classes, "docker", &host("", "")), without);
    let mut request = host("<docker_version>27.0</docker_version>", "");
    assert!(evaluate(&classes, "docker", &request).is_ok());
    request.profile.dont_use_docker = true;
    let forbidden = "needs Docker or Podman, which this computer's BOINC settings forbid";
    assert_eq!(verdict(&classes, "docker", &request), forbidden);
}

#[test]
fn docker_on_a_mac_needs_a_recent_client() {
    let request = host("<os_name>Darwin</os_name><docker_version>5.5.1</docker_version>", "");
    assert_eq!(check("<docker/>", &request), "needs BOINC 8.2.6; this computer has 8.0.2");
}

#[test]
fn versions_in_reasons_are_written_as_their_makers_write_them() {
    let windows = check("<min_os_version>1002200000</min_os_version>", &sample("win7_hd5870"));
    assert_eq!(windows, "needs Windows 10.0.22000; this computer has 6.1.7601");
    let excluded = "<virtualbox/><is64bit/><exclude_vbox_version>60126</exclude_vbox_version>";
    assert_eq!(check(excluded, &sample("mac_intel_radeon")), "does not work with VirtualBox 6.1.26");
    let cuda = "<gpu_type>nvidia</gpu_type><cuda/><min_cuda_version>13000</min_cuda_version>";
    assert_eq!(check(cuda, &nvidia_host("")), "needs a driver for CUDA 13.0; this computer has 12.4");
    let memory = "<mem_usage_per_cpu_mb>16384</mem_usage_per_cpu_mb>";
    assert_eq!(check(memory, &host("", "")), "needs 16.0 GiB of usable RAM; this computer has 8.0 GiB");
}

#[test]
fn a_kernel_version_may_lack_its_third_number() {
    let with = |system| host(&format!("<os_version>{system}</os_version>"), "");
    let floor = "<min_os_version>61600</min_os_version>";
    for system in ["Debian GNU/Linux 13 (trixie) [6.16-rc7-amd64|libc 2.41]", "6.17-amd64", "[6.16+unreleased-amd64]"] {
        assert!(fits(floor, &with(system)), "{system}");
    }
    assert_eq!(check(floor, &with("[6.15-rc1]")), "needs kernel 6.16.0; this computer has 6.15.0");
}
