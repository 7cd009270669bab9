//! Tests jobs whose instances must share a version or a class of host.

use super::*;
use muster_config::RedundancyLevel;

fn committing(options: &str, classes: &[&str], count: usize) -> World {
    let mut world = World::new(&format!("<one_result_per_user_per_wu/>{options}"), classes);
    world.app("a").settings.homogeneous_app_version = true;
    world.submit(TestSubmission { quorum: 2, ..jobs(count) })
}

#[test]
fn the_second_instance_uses_the_version_of_the_first() {
    let mut world = committing("", &["", "gpu"], 1);
    assert_eq!(world.check(&idle_host(0, 1)), "j1_0:gpu");
    assert_mentions(&world.check(&host(20).cpu(0.0, 1)), &["bound to a version that this computer cannot use"]);
    assert!(!world.check(&idle_host(1, 0).with_id(30)).contains("cannot use"));
    assert_eq!(world.check(&idle_host(1, 1).with_id(30)), "j1_1:gpu");
}

#[test]
fn a_commitment_holds_and_is_served_within_the_round_that_makes_it() {
    let outcomes = committing("", &["", "gpu"], 1).serve_together(&[
        idle_host(0, 1),
        host(20).cpu(0.0, 1),
        idle_host(0, 1).with_id(30),
    ]);
    assert_eq!(outcomes.iter().map(|outcome| outcome.reply.instances.len()).collect::<Vec<_>>(), [1, 0, 1]);
}

#[test]
fn usage_is_worked_out_afresh_for_each_committed_job() {
    let mut world = committing("", &["", "gpu"], 2);
    assert_eq!(world.check(&idle_host(1, 1)), "j1_0:gpu j2_0");
    let xml = world.xml(&idle_host(1, 1).with_id(20));
    let versions: Vec<_> =
        xml.split("<app_version>").skip(1).map(|rest| rest.split("</app_version>").next().unwrap()).collect();
    assert_mentions(versions[0], &["<coproc>", "<gpu_ram>", "<flops>41342"]);
    assert!(
        versions[1].contains("<avg_ncpus>1<") && !versions[1].contains("coproc") && !versions[1].contains("gpu_ram")
    );
}

#[test]
fn a_committed_job_keeps_a_version_that_is_superseded_or_deprecated() {
    for deprecated in [false, true] {
        let mut world = committing("", &[""], 2);
        world.serve(&idle_host(1, 0));
        world.add_version("a", 101, "");
        world.version(1).deprecated = deprecated;
        let instances = world.serve(&idle_host(2, 0).with_id(20)).reply.instances;
        assert_eq!(
            instances
                .iter()
                .map(|instance| (instance.job_name.as_str(), instance.version.number.0))
                .collect::<Vec<_>>(),
            [("j1", 100), ("j2", 101)]
        );
    }
}

#[test]
fn a_commitment_to_an_unknown_version_harms_nothing() {
    let mut world = committing("", &[""], 2);
    world.change_job(1, |job, _, _| job.commit_to(None, Some(VersionId(999))));
    assert_eq!(world.check(&idle_host(2, 0)), "j2_0");
}

#[test]
fn a_committed_job_obeys_preferences_and_client_bounds_and_can_be_forced() {
    let mut world = committing("<resend_lost_results/>", &["", "gpu"], 1);
    world.serve(&idle_host(0, 1));
    let other = idle_host(1, 1).with_id(20);
    assert_eq!(world.clone().preferring("<no_cuda/>").count(&other), 0);
    assert_eq!(world.check(&idle_host(1, 0).holding(&[])), "j1_0:gpu");
    world.version(2).settings.max_client = Some(70_000);
    assert_eq!(world.count(&other), 0);
}

#[test]
fn a_job_that_only_failed_is_free_to_use_another_version() {
    let mut world = committing("", &["", "gpu"], 1);
    world.serve(&idle_host(0, 1));
    world.serve(&idle_host(0, 0).reporting("j1_0", 1));
    assert_eq!(world.check(&host(20).cpu(0.0, 1)), "j1_1");
    assert_eq!(world.check(&idle_host(1, 1).with_id(30)), "j1_2");
}

#[test]
fn a_volunteers_own_program_gets_no_job_that_needs_one_version() {
    assert_mentions(&committing("", &[""], 1).check(&idle_host(1, 0).anonymous("")), &["app_info.xml"]);
}

#[test]
fn hosts_fall_into_boincs_redundancy_classes() {
    for (system, vendor, model, fine, coarse) in [
        ("Microsoft Windows 11", "GenuineIntel", "Intel(R) Core(TM) i5", Some(405), Some(386)),
        ("Linux Debian", "AuthenticAMD", "AMD Ryzen 7", Some(259), Some(258)),
        ("Linux", "GenuineIntel", "Intel Xeon", Some(267), Some(258)),
        ("Linux", "AuthenticAMD", "AMD Athlon 64", Some(265), Some(258)),
        ("Linux", "Acme", "RISC", None, Some(257)),
        ("Android", "ARM", "ARMv8", Some(790), None),
        ("Darwin", "Apple", "Apple M3", None, None),
        ("Haiku", "GenuineIntel", "Pentium III", None, None),
    ] {
        let profile =
            host(10).info("os_name", system).info("p_vendor", vendor).info("p_model", model).request().profile;
        let classes = [RedundancyLevel::Fine, RedundancyLevel::Coarse]
            .map(|kind| crate::request::redundancy::class_of(&profile, kind));
        assert_eq!(classes, [fine, coarse], "{system} {model}");
    }
}

#[test]
fn instances_stay_within_the_class_of_the_first() {
    let options = "<one_result_per_user_per_wu/><homogeneous_redundancy>1</homogeneous_redundancy>";
    let mut world = World::new(options, &[""]).submit(TestSubmission { quorum: 2, ..jobs(2) });
    assert_eq!(world.check(&idle_host(1, 0)), "j1_0");
    let intel = idle_host(2, 0).with_id(20).info("p_vendor", "GenuineIntel");
    assert_eq!(world.check(&intel), "j2_0");
    assert_eq!(world.check(&idle_host(2, 0).with_id(30)), "j1_1");
    assert_mentions(&world.check(&idle_host(2, 0).with_id(40)), &["bound to another class of computer"]);
}

#[test]
fn a_host_outside_every_class_is_told_so() {
    let mut world = World::new("", &[""]).submit(jobs(1));
    world.app("a").settings.homogeneous_redundancy = 2;
    let message = world.serve(&idle_host(1, 0).info("os_name", "Haiku")).reply.messages.remove(0);
    assert!(message.notice && message.text.contains("this computer fits none of its classes"), "{message:?}");
}

#[test]
fn only_a_trusted_host_runs_a_job_alone_and_even_then_not_always() {
    let checked = |valid| {
        let attributes = JobAttributes { quorum_if_untrusted: Some(2), ..JobAttributes::default() };
        let mut world =
            World::new("<one_result_per_user_per_wu/>", &[""]).submit(TestSubmission { attributes, ..jobs(200) });
        world.record(1, "cpu").consecutive_valid = valid;
        (0..200).for_each(|_| assert_eq!(world.count(&idle_host(1, 0)), 1));
        world.jobs.values().filter(|job| job.progress.quorum == 2 && job.has_unsent()).count()
    };
    assert_eq!(checked(9), 200);
    assert!((8..35).contains(&checked(10)));
}
