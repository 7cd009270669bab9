use super::*;

fn check(name: &str, request: &SchedulerRequest) -> String {
    verdict(&PlanClasses::default(), name, request)
}

#[test]
fn a_version_without_a_class_takes_one_core() {
    assert_eq!(check("", &host("", "")), "0 CPU and 1.00000 cores at 4.000G of 4.000G");
}

#[test]
fn gpu_classes_expect_a_realistic_share_of_the_peak() {
    assert_eq!(check("cuda_fermi", &nvidia_host("")), "1 NVIDIA GPU and 0.35714 cores at 142.857G of 1001.429G");
}

#[test]
fn opencl_ati_and_opencl_amd_both_mean_amd() {
    for name in ["opencl_ati_102", "opencl_amd_200", "opencl_amd"] {
        assert!(check(name, &sample("linux_rx6800")).starts_with("1 AMD GPU"), "{name}");
    }
}

#[test]
fn intels_opencl_is_known_by_the_companys_name() {
    let by =
        |vendor| host(&format!("<opencl_cpu_prop><platform_vendor>{vendor}</platform_vendor></opencl_cpu_prop>"), "");
    assert!(check("opencl_cpu_intel", &by("Intel(R) Corporation")).starts_with("0 CPU and 4.00000 cores"));
    assert!(check("opencl_cpu_intel", &by("The pocl project")).starts_with("needs Intel's OpenCL"));
}

#[test]
fn the_wsl_class_needs_wsl() {
    assert_eq!(check("wsl", &host("", "")), "needs Windows, which this computer does not report");
    let request = sample("win10_wsl_plain");
    assert_eq!(check("wsl", &request), check("", &request));
}

#[test]
fn an_unlisted_ati_class_is_undefined() {
    let reason = check("ati15", &sample("win7_hd5870"));
    assert_eq!(reason, "has the plan class \"ati15\", which the project does not define");
}

#[test]
fn an_unbelievable_peak_counts_as_100_gflops() {
    let claiming = |peak| check("cuda_fermi", &nvidia_host(&format!("<peak_flops>{peak}</peak_flops>")));
    assert_eq!([claiming("5e16"), claiming("-1e12")], [claiming("1e11"), claiming("1e11")]);
}

#[test]
fn a_file_replaces_the_built_in_classes() {
    assert_eq!(PlanClasses::default().check_defined("mt"), Ok(()));
    assert!(crate::builtin::EXAMPLE_NAMES.iter().all(|name| PlanClasses::default().check_defined(name).is_ok()));
    let classes = class("cuda12", "<gpu_type>nvidia</gpu_type>");
    assert_eq!(classes.check_defined(""), Ok(()));
    assert!(classes.check_defined("mt").unwrap_err().ends_with("or use one of cuda12"));
    assert!(classes.check_defined("cuda_12").unwrap_err().ends_with("did you mean \"cuda12\"?"));
}
