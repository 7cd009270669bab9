use super::*;
use crate::STARTER_SPEC;

#[test]
fn the_starter_loads_without_a_warning() {
    assert_eq!(read(STARTER_SPEC).1, [""; 0]);
}

#[test]
fn the_starter_has_classes_for_todays_hosts() {
    let classes = read(STARTER_SPEC).0.unwrap();
    for (host, names) in [
        (
            "win11_three_vendors_wsl",
            "mt nci sse3 avx2 cuda cuda12 opencl_nvidia opencl_amd opencl_intel_gpu docker wsl",
        ),
        ("win10_gtx1060", "cuda opencl_nvidia"),
        ("mac_m1", "mt apple_gpu opencl_apple_gpu"),
        ("mac_intel_radeon", "vbox64 vbox64_mt opencl_amd"),
    ] {
        for name in names.split(' ') {
            assert_eq!(evaluate(&classes, name, &sample(host)).err(), None, "{name} on {host}");
        }
    }
}

#[test]
fn the_starter_keeps_cuda_from_a_card_without_its_driver() {
    let classes = read(STARTER_SPEC).0.unwrap();
    let request = sample("linux_nvidia_opencl_only");
    assert!(evaluate(&classes, "cuda", &request).is_err() && evaluate(&classes, "opencl_nvidia", &request).is_ok());
}
