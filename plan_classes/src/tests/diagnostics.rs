use super::*;

/// Reads a file with one class, and returns whether it loads and its diagnostics. The class's name is on line 3, and
/// its elements are on line 4.
fn findings(name: &str, elements: &str) -> (bool, String) {
    let (classes, diagnostics) =
        read(&format!("<plan_classes>\n<plan_class>\n<name>{name}</name>\n{elements}\n</plan_class>\n</plan_classes>"));
    (classes.is_some(), diagnostics.join("\n"))
}

fn error(elements: &str) -> String {
    let (loads, diagnostics) = findings("c", elements);
    assert!(!loads, "{elements} loads");
    diagnostics
}

fn warning(name: &str, elements: &str) -> String {
    let (loads, diagnostics) = findings(name, elements);
    assert!(loads, "{diagnostics}");
    diagnostics
}

#[test]
fn a_misspelled_element_is_an_error_with_the_nearest_one() {
    assert_eq!(
        error("<min_gpu_ram>512</min_gpu_ram>"),
        "spec.xml:4: <min_gpu_ram> is not an element of a plan class; did you mean <min_gpu_ram_mb>?"
    );
    for (given, meant) in
        [("Open_CL", "opencl"), ("min_driver_verison", "min_driver_version"), ("min_cpus", "min_ncpus")]
    {
        assert!(error(&format!("<{given}/>")).ends_with(&format!("did you mean <{meant}>?")), "{given}");
    }
}

#[test]
fn an_element_unlike_any_other_is_a_warning() {
    let expected =
        "spec.xml:4: <description> is not an element of a plan class; it is ignored; remove it to silence this warning";
    assert_eq!(warning("c", "<description>x</description>"), expected);
}

#[test]
fn a_version_in_its_everyday_spelling_is_a_warning() {
    for element in ["<min_cuda_version>13.0</min_cuda_version>", "<min_driver_version>570.00</min_driver_version>"] {
        assert!(
            warning("c", &format!("<gpu_type>nvidia</gpu_type><cuda/>{element}")).contains("below any real version")
        );
    }
}

#[test]
fn a_bad_value_is_an_error_that_shows_a_good_one() {
    assert_eq!(
        error("<gpu_type>nvidia</gpu_type><min_driver_version>550.54</min_driver_version>"),
        "spec.xml:4: <min_driver_version> cannot be \"550.54\"; write a whole number, such as 55054 for NVIDIA's 550.54"
    );
    for bad in [
        "<cpu_frac>0,5</cpu_frac>",
        "<avg_ncpus>NaN</avg_ncpus>",
        "<projected_flops_scale>0</projected_flops_scale>",
        "<wsl>false</wsl>",
        "<gpu_type/>",
        "<os_regex>(Debian</os_regex>",
        "<min_batch>5</min_batch><max_batch>4</max_batch>",
        "<opencl><min_opencl_version>102</min_opencl_version></opencl>",
        "<min_ncpus>2",
    ] {
        assert!(error(bad).starts_with("spec.xml:4: "), "{bad}");
    }
}

#[test]
fn a_file_without_proper_classes_is_an_error() {
    for bad in [
        "",
        "<planclasses/>",
        "<plan_classes><plan_clas/></plan_classes>",
        "<plan_classes><plan_class/></plan_classes>",
    ] {
        assert!(read(bad).0.is_none(), "{bad}");
    }
    assert!(!findings(&"x".repeat(64), "").0);
    assert!(read("<plan_classes/>").0.is_some());
}

#[test]
fn the_first_of_two_equal_names_counts() {
    let (classes, diagnostics) = read(
        "<plan_classes><plan_class><name>c</name><min_batch>7</min_batch></plan_class>\n\
         <plan_class><name>c</name></plan_class></plan_classes>",
    );
    assert_eq!(classes.unwrap().job_bounds("c").batches, 7..=i64::MAX);
    assert_eq!(
        diagnostics,
        ["spec.xml:2: \"c\" is defined twice, and the first definition is used; rename or remove this one"]
    );
}

#[test]
fn a_name_that_misleads_the_client_is_a_warning() {
    for (name, elements, word) in [
        ("docker", "", "<docker/>"),
        ("vbox64", "", "<virtualbox/>"),
        ("nvidia_simulation", "<gpu_type>nvidia</gpu_type>", "CAL"),
        ("hip_ati", "<gpu_type>amd</gpu_type>", "CAL"),
        ("zcuda", "<gpu_type>amd</gpu_type>", "CUDA"),
        ("opencl_amd", "<gpu_type>amd</gpu_type>", "<opencl/>"),
    ] {
        let diagnostics = warning(name, elements);
        assert!(diagnostics.starts_with("spec.xml:3: ") && diagnostics.contains(word), "{name}: {diagnostics}");
    }
    assert_eq!(warning("native_mt", "") + &warning("opencl_ati", "<gpu_type>ati</gpu_type><opencl/>"), "");
}

#[test]
fn a_test_that_can_never_act_is_a_warning() {
    for (elements, expected) in [
        ("<gpu_type>nvidia</gpu_type><min_cuda_version>12000</min_cuda_version>", "no effect without <cuda/>"),
        ("<min_gpu_ram_mb>512</min_gpu_ram_mb>", "no effect without a <gpu_type>"),
        ("<gpu_type>Nvidia</gpu_type>", "did you mean nvidia?"),
        ("<cpu_feature>AVX2</cpu_feature>", "lower-case"),
        ("<os_regex>Darwin</os_regex>", "does not include the system's name"),
    ] {
        assert!(warning("c", elements).contains(expected), "{elements}");
    }
}
