//! Warns of classes that are well-formed but probably do not do what their author meant.

use crate::class::PlanClass;
use crate::device::DeviceSelector;
use muster_config::{ConfigElement, Diagnostics, closest_match};
use muster_protocol::Resource;

pub(super) fn warn(name: &str, class: &PlanClass, element: &ConfigElement, diagnostics: &mut Diagnostics) {
    let line_of = |child| element.child(child).map_or(element.line, |child| child.line);
    if let Some((interface, fix)) = wrongly_assumed_api(name, class) {
        let problem =
            format!("the BOINC client aborts tasks of a class called {name:?} on a device without {interface}");
        diagnostics.warning(line_of("name"), problem, fix);
    }
    let docker_stated = element.child("docker").is_some_and(|flag| flag.flag() == Some(true));
    for (word, stated, product, fix) in [
        ("docker", docker_stated, "Docker", "muster tests for Docker anyway; add <docker/>, or rename the class"),
        ("vbox", class.virtualbox.is_some(), "VirtualBox", "add <virtualbox/>, or rename the class"),
        ("wsl", class.wsl || class.docker.is_some(), "WSL", "add <wsl/>, or rename the class"),
    ] {
        if name.contains(word) && !stated {
            let problem = format!("the BOINC client assumes that a class called {name:?} needs {product}");
            diagnostics.warning(line_of("name"), problem, fix);
        }
    }
    if let Some((given, vendor)) = misspelled_vendor(&class.device) {
        let problem = format!("{given:?} is not a GPU vendor, so only a coprocessor of exactly that type matches");
        diagnostics.warning(line_of("gpu_type"), problem, format!("did you mean {vendor}?"));
    }
    for feature in element.children.iter().filter(|child| child.name == "cpu_feature") {
        if feature.text().contains(|c: char| c.is_ascii_uppercase() || c.is_whitespace()) {
            let problem = format!("no CPU has the feature {:?}", feature.text());
            diagnostics.warning(feature.line, problem, "write one lower-case word in each <cpu_feature>");
        }
    }
    if class.system.description.as_ref().is_some_and(|pattern| ["Darwin", "Windows"].contains(&pattern.as_str())) {
        let problem = "<os_regex> is matched against the system's version, which does not include the system's name";
        diagnostics.warning(line_of("os_regex"), problem, "remove it, since a version's platform selects the system");
    }
    if element.child("project_prefs_regex").is_some() && element.child("project_prefs_tag").is_none() {
        let problem = "<project_prefs_regex> has no effect without <project_prefs_tag>";
        diagnostics.warning(line_of("project_prefs_regex"), problem, "add what is missing, or remove this element");
    }
}

/// Returns the API that the client would wrongly assume from a coprocessor class's name, and how to fix that. The
/// client looks in the name for "opencl", "cuda" and "ati", in that order.
fn wrongly_assumed_api(name: &str, class: &PlanClass) -> Option<(&'static str, &'static str)> {
    let only = |vendor| class.device.sole_resource() == Some(vendor);
    let needs = &class.gpu;
    if class.device.matches(&Resource::CPU) {
        None
    } else if name.contains("opencl") {
        class.opencl.is_none().then_some(("OpenCL", "add <opencl/>, or rename the class"))
    } else if name.contains("cuda") {
        (!only(Resource::NVIDIA)).then_some(("CUDA", "take \"cuda\" out of its name"))
    } else if name.contains("ati") {
        let tests_cal = needs.ati_libraries || needs.amd_libraries || needs.without_opencl;
        let is_intended = only(Resource::AMD) && (tests_cal || needs.cal_target.min > 0.0);
        (!is_intended).then_some(("AMD's old CAL driver", "take \"ati\" out of its name"))
    } else {
        None
    }
}

fn misspelled_vendor(device: &DeviceSelector) -> Option<(String, &'static str)> {
    let DeviceSelector::Exactly(resource) = device else { return None };
    let given = Some(resource.to_string()).filter(|_| resource.is_generic())?;
    let vendor = closest_match(&given, ["nvidia", "cuda", "amd", "ati", "intel", "intel_gpu", "apple", "apple_gpu"])?;
    Some((given, if vendor == "cuda" { "nvidia" } else { vendor }))
}
