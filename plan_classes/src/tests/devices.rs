use super::*;
use muster_protocol::Resource;

const NVIDIA: &str = "<gpu_type>nvidia</gpu_type>";
const ASIC_CLASS: &str = "<gpu_type>miner_asic</gpu_type><cpu_frac>0.5</cpu_frac>";

fn generic(name: &str) -> String {
    format!("<coproc><type>{name}</type><count>1</count><peak_flops>0</peak_flops></coproc>")
}

#[test]
fn a_generic_class_needs_a_coprocessor_of_exactly_its_type() {
    for request in [nvidia_host(""), host("", &generic("miner_asic2"))] {
        assert_eq!(check(ASIC_CLASS, &request), "needs a coprocessor of type miner_asic; this computer has none");
    }
    let usage = evaluate(&class("c", ASIC_CLASS), "c", &host("", &generic("miner_asic"))).unwrap();
    assert_eq!((usage.resource.wire_name(80_002), usage.devices), ("miner_asic", 1.0));
}

#[test]
fn a_generic_coprocessor_without_a_speed_counts_as_100_gflops() {
    let request = host("", &generic("miner_asic"));
    assert_eq!(check(ASIC_CLASS, &request), "1 miner_asic and 0.96154 cores at 7.692G of 103.846G");
}

#[test]
fn a_generic_coprocessor_cannot_pass_for_a_vendors_gpu() {
    let request = host("", &["nvidia", "NVIDIA", "CPU", ""].map(generic).concat());
    assert_eq!(check(NVIDIA, &request), "needs an NVIDIA GPU; this computer has none");
    assert_eq!(request.profile.coprocessors.len(), 1);
}

#[test]
fn driver_bounds_hold_for_nvidia_unless_the_driver_is_unknown() {
    let elements = format!("{NVIDIA}<min_driver_version>34052</min_driver_version>");
    let with = |driver| nvidia_host(&format!("<drvVersion>{driver}</drvVersion>"));
    assert_eq!(check(&elements, &with(34_051)), "needs NVIDIA driver 340.52; this computer has 340.51");
    assert!(fits(&elements, &with(34_052)) && fits(&elements, &with(0)));
    let elements = format!("{NVIDIA}<max_driver_version>47000</max_driver_version>");
    assert_eq!(check(&elements, &with(55_054)), "needs NVIDIA driver 470.00 or lower; this computer has 550.54");
}

#[test]
fn a_wire_name_or_a_pattern_that_selects_it_means_the_vendor() {
    for elements in
        ["<gpu_type>NVIDIA</gpu_type>", "<gpu_type>CUDA</gpu_type>", "<gpu_type_regex>NVIDIA</gpu_type_regex>"]
    {
        let classes = class("c", elements);
        assert_eq!(evaluate(&classes, "c", &nvidia_host("")).unwrap().resource, Resource::NVIDIA);
        assert_eq!(classes.resource("c"), Some(Resource::NVIDIA));
    }
}

#[test]
fn a_pattern_takes_the_first_coprocessor_that_matches() {
    let classes = class("c", "<gpu_type_regex>^(Mali|NV|CP)</gpu_type_regex>");
    let request = host("", &["fpga", "Mali-G76", "Mali-G52"].map(generic).concat());
    assert_eq!(evaluate(&classes, "c", &request).unwrap().resource.name(), "Mali-G76");
    assert_eq!(classes.resource("c"), None);
    let used = ["Mali-G52", "nvidia", "fpga", "cpu"].map(|name| classes.uses("c", &Resource::named(name)));
    assert_eq!(used, [true, true, false, false]);
}

#[test]
fn the_definition_decides_the_resource_and_the_name_only_without_one() {
    for name in ["static_avx", "native_mt"] {
        let classes = class(name, "<max_threads>4</max_threads>");
        assert!(classes.uses(name, &Resource::CPU) && !classes.uses(name, &Resource::AMD));
    }
    let classes = class("opencl_intel", "<gpu_type>intel_gpu</gpu_type><opencl/>");
    assert_eq!(classes.resource("opencl_intel"), Some(Resource::INTEL_GPU));
    let guesses = ["opencl_nvidia_101", "static_cuda", "native", "x_intel_gpu", "x_apple_gpu", "avx", ""];
    let guesses = guesses.map(|name| classes.resource(name).unwrap());
    assert_eq!(guesses, ["nvidia", "nvidia", "amd", "intel_gpu", "apple_gpu", "cpu", "cpu"].map(Resource::named));
}

#[test]
fn efficiency_scales_the_gpu_before_it_is_mixed_with_the_cpu() {
    let elements = format!("{NVIDIA}<cpu_frac>0.01</cpu_frac><gpu_peak_flops_scale>0.2</gpu_peak_flops_scale>");
    assert_eq!(check(&elements, &nvidia_host("")), "1 NVIDIA GPU and 0.33557 cores at 134.228G of 201.342G");
}

#[test]
fn both_spellings_of_apple_mean_its_gpu_and_test_metal() {
    for spelling in ["apple", "apple_gpu"] {
        let elements = format!("<gpu_type>{spelling}</gpu_type>");
        assert!(check(&elements, &sample("mac_m1")).starts_with("1 Apple GPU"));
        let elements = format!("{elements}<min_metal_support>3</min_metal_support>");
        assert!(check(&elements, &sample("mac_m3_podman")).starts_with("1 Apple GPU"));
        assert_eq!(check(&elements, &sample("mac_m1")), "needs Metal 3; this computer has 2");
    }
}

#[test]
fn a_generic_gpu_with_an_opencl_block_runs_opencl_classes() {
    let elements = "<gpu_type>Mali-G76</gpu_type><opencl/>";
    assert!(fits(elements, &sample("android11_mali")));
    let bare = host("", &generic("Mali-G76"));
    assert_eq!(check(elements, &bare), "needs a GPU driver with OpenCL, which this computer does not report");
}

#[test]
fn gpu_memory_is_known_to_classes_without_opencl() {
    let needing = |gpu, mib| format!("<gpu_type>{gpu}</gpu_type><min_gpu_ram_mb>{mib}</min_gpu_ram_mb>");
    for (gpu, mib, name) in [
        ("intel", 1536, "mac_intel_radeon"),
        ("apple", 12_288, "mac_m3_podman"),
        ("Mali-G76", 5600, "android11_mali"),
        ("amd", 512, "linux32_hd4850_cal"),
    ] {
        assert!(fits(&needing(gpu, mib), &sample(name)), "{name}");
        let reason = format!("needs {} MiB of GPU memory; this computer has {mib} MiB", mib + 1);
        assert_eq!(check(&needing(gpu, mib + 1), &sample(name)), reason);
    }
}

#[test]
fn negative_ngpus_takes_the_share_of_memory_that_a_task_fills() {
    let devices = |used, request: &SchedulerRequest| {
        let elements = format!("{NVIDIA}<ngpus>-1</ngpus><gpu_ram_used_mb>{used}</gpu_ram_used_mb>");
        evaluate(&class("c", &elements), "c", request).unwrap().devices
    };
    assert_eq!([2048, 0].map(|used| devices(used, &nvidia_host(""))), [0.25, 1.0]);
    let claiming = |bytes| nvidia_host(&format!("<totalGlobalMem>{bytes}</totalGlobalMem>"));
    assert_eq!(["0", "1e300"].map(|bytes| devices(2048, &claiming(bytes))), [1.0, 0.01]);
}

#[test]
fn a_card_found_only_through_opencl_has_its_capability_for_opencl_classes() {
    let request = nvidia_host(
        "<major>0</major><minor>0</minor>\
         <coproc_opencl><nv_compute_capability_major>8</nv_compute_capability_major></coproc_opencl>",
    );
    let needing = |interface, min| format!("{NVIDIA}{interface}<min_nvidia_compcap>{min}</min_nvidia_compcap>");
    assert!(fits(&needing("<opencl/>", 800), &request));
    assert_eq!(check(&needing("<opencl/>", 806), &request), "needs CUDA compute capability 8.6; this computer has 8.0");
    assert_eq!(
        check(&needing("<cuda/>", 500), &request),
        "needs CUDA compute capability 5.0; this computer reports none"
    );
}

#[test]
fn the_last_of_many_coprocessors_and_opencl_platforms_counts() {
    let platform = |minor| {
        format!(
            "<opencl_cpu_prop><opencl_cpu_info><opencl_device_version>OpenCL 1.{minor}</opencl_device_version>\
             </opencl_cpu_info></opencl_cpu_prop>"
        )
    };
    let coprocessors: String = (1..=20).map(|number| generic(&format!("fpga{number}"))).collect();
    let request = host(&(1..=9).map(platform).collect::<String>(), &coprocessors);
    assert!(fits("<gpu_type>fpga20</gpu_type>", &request));
    assert!(fits("<opencl/><min_opencl_version>109</min_opencl_version>", &request));
}

#[test]
fn only_a_reason_that_the_volunteer_can_remove_deserves_a_notice() {
    let unfit = |elements: &str, request: &SchedulerRequest| evaluate(&class("c", elements), "c", request).unwrap_err();
    let client = format!("{NVIDIA}<min_core_client_version>80200</min_core_client_version>");
    assert!(unfit(&client, &host("", "")).lacks_device());
    assert!(!unfit(&client, &nvidia_host("")).volunteer_can_fix());
    let driver = format!("{NVIDIA}<min_driver_version>57000</min_driver_version>");
    assert!(unfit(&driver, &nvidia_host("")).volunteer_can_fix());
    let hopeless = format!("{driver}<min_nvidia_compcap>900</min_nvidia_compcap>");
    assert!(!unfit(&hopeless, &nvidia_host("")).volunteer_can_fix());
}

#[test]
fn a_stored_profile_reads_back_the_same() {
    for name in ["win11_three_vendors_wsl", "mac_intel_radeon", "linux_asic_fpga", "win7_hd5870", "win11_wsl_refused"] {
        let profile = sample(name).profile;
        assert_eq!(profile, serde_json::from_str(&serde_json::to_string(&profile).unwrap()).unwrap());
    }
}

#[test]
fn memory_that_cuda_reports_as_4_gib_is_taken_from_opencl() {
    let with = |by_cuda: u64, by_opencl: u64| {
        nvidia_host(&format!(
            "<totalGlobalMem>{by_cuda}</totalGlobalMem><available_ram>{by_cuda}</available_ram>\
             <coproc_opencl><global_mem_size>{by_opencl}</global_mem_size></coproc_opencl>"
        ))
    };
    let elements = format!("{NVIDIA}<min_gpu_ram_mb>6000</min_gpu_ram_mb>");
    for saturated in [u32::MAX.into(), 4 << 30] {
        let request = with(saturated, 8 << 30);
        assert!(fits(&elements, &request));
        assert_eq!(request.profile.coprocessors[0].available_memory, 8 << 30);
    }
    assert!(!fits(&elements, &with(4 << 30, 4 << 30)));
    assert!(!fits(&elements, &with(3 << 30, 8 << 30)), "a figure that CUDA can express is believed");
}
