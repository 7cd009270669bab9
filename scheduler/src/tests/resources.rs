//! Tests that each resource has its own work request, speed and versions.

use super::*;

#[test]
fn a_generic_class_goes_only_to_its_coprocessor_and_names_it() {
    let mut world = World::new("", &["foobar"]).submit(jobs(9));
    assert_eq!(
        world.check(&idle_host(1, 0)),
        "No tasks for the CPU: a needs a device that this computer lacks: miner_asic."
    );
    let xml = world.xml(&idle_host(0, 0).device("miner_asic", 1, 0.0, 1));
    assert_mentions(&xml, &["<coproc><type>miner_asic</type><count>1</count></coproc>"]);
}

#[test]
fn a_generic_coprocessor_is_estimated_as_a_gpu() {
    let instance =
        World::new("", &["foobar"]).submit(jobs(1)).first_instance(&host(10).device("miner_asic", 1, 0.0, 1));
    assert_eq!(
        (format!("{:.5}", instance.version.cores), giga(instance.version.flops)),
        ("0.96154".into(), "43.846".into())
    );
}

#[test]
fn a_generic_coprocessor_is_filled_by_its_own_request() {
    let mut world = World::new("", &["foobar"])
        .submit(TestSubmission { cost: Cost { fpops_estimate: 3000.0 * 43.846e9, ..COST }, ..jobs(9) });
    assert_eq!(world.count(&host(10).device("miner_asic", 1, 8640.0, 0)), 3);
    assert_eq!(world.count(&host(10).cpu(8640.0, 0).device("miner_asic", 1, 0.0, 0)), 0);
}

#[test]
fn resources_are_filled_generic_first_and_the_cpu_last_each_with_its_version() {
    let mut world = World::new("", &["", "gpu", "radeon", "foobar"]).submit(jobs(9));
    let request = idle_host(2, 1).device("amd", 1, 0.0, 1).device("miner_asic", 1, 0.0, 1);
    assert_eq!(world.check(&request), "j1_0:foobar j2_0:radeon j3_0:gpu j4_0 j5_0");
}

#[test]
fn each_task_of_a_reply_keeps_its_own_version() {
    let xml = World::new("", &["", "gpu"]).submit(jobs(9)).xml(&host(10).cpu(0.0, 3).device("nvidia", 2, 0.0, 2));
    let results: Vec<_> = xml.split("<result>").skip(1).map(|rest| rest.split("</result>").next().unwrap()).collect();
    let on_gpu: Vec<_> = results.iter().map(|result| result.contains("<plan_class>gpu<")).collect();
    assert_eq!((xml.matches("<app_version>").count(), on_gpu), (2, vec![true, true, false, false, false]));
}

#[test]
fn a_task_takes_its_share_of_devices_and_never_more_than_there_are() {
    assert_eq!(World::new("", &["half"]).submit(jobs(9)).count(&idle_host(0, 1)), 2);
    assert_eq!(World::new("", &["threads"]).submit(jobs(9)).count(&idle_host(4, 0)), 1);
    let refusal = World::new("", &["pair"]).submit(jobs(9)).check(&idle_host(0, 1));
    assert_mentions(&refusal, &["needs 2 devices of type NVIDIA GPU for each task; this computer can use 1"]);
}

#[test]
fn resources_without_any_version_are_named_unless_that_is_all_of_them() {
    let request = idle_host(1, 1).device("fpga", 1, 0.0, 1);
    let xml = World::new("", &["gpu"]).xml(&request);
    assert_mentions(&xml, &["<no_rsc_apps>fpga</no_rsc_apps><no_rsc_apps>CPU</no_rsc_apps>"]);
    assert!(!xml.contains("NVIDIA") && !xml.contains("no_cpu_apps"));
    assert!(!World::new("", &["radeon"]).xml(&request).contains("no_rsc_apps"));
}

#[test]
fn an_old_client_is_spoken_to_in_its_own_words() {
    let old = host(10).device("nvidia", 1, 0.0, 0).set("work_req_seconds", 1);
    let old = old.set("core_client_major_version", 6).set("core_client_minor_version", 10).info("os_name", "");
    let xml = World::new("", &["gpu"]).submit(jobs(9)).xml(&old);
    assert_mentions(&xml, &["<type>CUDA</type>", "<no_cpu_apps>1<", "priority=\"high\""]);
    assert_eq!((xml.matches("<result>").count(), xml.contains("dont_use_dcf")), (1, false));
}

#[test]
fn a_client_without_plan_classes_gets_only_one_core_versions() {
    let mut world = World::new("", &["threads", ""]).submit(jobs(9));
    assert_eq!(world.check(&idle_host(1, 0).set("client_cap_plan_class", 0)), "j1_0");
}

#[test]
fn a_classs_definition_and_not_its_name_says_what_it_uses() {
    let mut world = World::new("<max_wus_in_progress>1</max_wus_in_progress>", &["static_avx"]).submit(jobs(9));
    assert_eq!(world.count(&host(10).cpu(1e6, 4)), 4);
}

#[test]
fn the_catalog_says_which_resources_have_versions() {
    let world = World::new("", &["", "gpu", "gates"]);
    let resources = world.catalog().resources(&world.project_config.classes);
    let text: Vec<_> = resources.iter().map(|(resource, has)| format!("{} {has}", resource.name())).collect();
    assert_eq!(text, ["cpu true", "nvidia true", "amd false", "intel_gpu false", "apple_gpu false", "fpga true"]);
}

#[test]
fn a_dozen_kinds_of_coprocessor_are_no_trouble() {
    let many = (0..12).fold(host(10), |request, kind| request.device(&format!("kind{kind}"), 1, 0.0, 1));
    assert_eq!(World::new("", &["gates"]).submit(jobs(9)).check(&many.device("fpga", 1, 0.0, 1)), "j1_0:gates");
}

#[test]
fn preferences_rule_devices_out_by_venue() {
    let preferences = r#"<no_cuda/><venue name="work"><no_cpu/></venue>"#;
    let mut world = World::new("", &["", "gpu"]).submit(jobs(9)).preferring(preferences);
    assert_eq!(world.check(&idle_host(1, 1)), "j1_0");
    world.user.venue = "work".into();
    assert_eq!(world.check(&idle_host(1, 1)), "j2_0:gpu");
    world.host.venue = Some("home".into());
    assert_mentions(
        &world.xml(&idle_host(1, 1)),
        &["<name>j3_0<", "<host_venue>home<", &format!("<project_preferences>{preferences}<")],
    );
}
