//! Tests which version is chosen.

use super::*;

const ASSIGNING: &str = "<enable_assignment/>";

/// Builds an old client's request, which covers all resources and so lets every version compete.
fn pooled() -> TestRequest {
    idle_host(0, 0).set("work_req_seconds", 1)
}

#[test]
fn ranking_moves_from_theory_to_measurement() {
    let check = |cpu_samples, gpu_samples| {
        let mut world = World::new("<debug_version_select/>", &["", "gpu"]).submit(jobs(1));
        *world.record(1, "cpu") = measured(cpu_samples, 30e9);
        *world.record(2, "nvidia") = measured(gpu_samples, 20e9);
        let outcome = world.serve(&pooled());
        (summary(&outcome), outcome.log.join("\n"))
    };
    let (sent, log) = check(20, 20);
    assert_eq!(sent, "j1_0");
    assert_mentions(
        &log,
        &[
            "28.70 GFLOPS from 20 samples, with a random factor of 1.00",
            "25.71 GFLOPS",
            &format!("1.00 ({LINUX}) wins"),
        ],
    );
    let (sent, log) = check(40, 11);
    assert_eq!(sent, "j1_0:gpu");
    assert_mentions(&log, &["29.35", "30.38"]);
}

#[test]
fn a_version_without_a_record_ranks_by_theory_and_is_sent_with_a_cautious_speed() {
    let mut world = World::new("", &["", "gpu"]).submit(jobs(1));
    *world.record(1, "cpu") = measured(20, 50e9);
    let version = world.first_instance(&pooled()).version;
    assert_eq!((version.plan_class.as_str(), giga(version.flops)), ("gpu", "41.342".into()));
}

#[test]
fn the_random_factor_shrinks_with_samples_and_has_a_floor() {
    let factor = |normal| crate::versions::estimate::random_factor(1.0, normal, &measured(4, 1.0));
    assert_eq!([factor(1.0), factor(-4.0)], [1.25, 0.1]);
}

#[test]
fn the_random_factor_lets_the_slower_version_be_tried_unless_it_is_zero() {
    let slower_wins = |factor| {
        let options = format!("<version_select_random_factor>{factor}</version_select_random_factor>");
        let mut world = World::new(&options, &["", "static_avx"]).submit(jobs(200));
        (0..200).filter(|_| world.first_instance(&idle_host(1, 0)).version.plan_class.is_empty()).count()
    };
    assert_eq!(slower_wins(0), 0);
    assert!((60..120).contains(&slower_wins(1)));
}

#[test]
fn debug_options_change_no_decision() {
    let check = |options| {
        let options = format!("<version_select_random_factor>1</version_select_random_factor>{options}");
        let mut world = World::new(&options, &["", "static_avx", "gpu", "half"]).submit(jobs(99));
        (0..10).map(|_| world.check(&idle_host(2, 1))).collect::<Vec<_>>()
    };
    assert_eq!(check(""), check("<debug_version_select/><debug_send/><debug_quota/><debug_other/>"));
}

#[test]
fn a_version_that_only_fails_on_a_host_is_passed_over() {
    let mut world = World::new("", &["", "static_avx"]).submit(jobs(2));
    assert_eq!(world.check(&idle_host(1, 0)), "j1_0:static_avx");
    assert_eq!(world.check(&idle_host(1, 0).reporting("j1_0", 1)), "j1_1");
}

#[test]
fn only_the_newest_version_in_use_is_sent() {
    let mut world = World::new("", &[""]).submit(jobs(9));
    world.add_version("a", 101, "");
    world.add_version("a", 102, "").deprecated = true;
    assert_eq!(world.first_instance(&idle_host(1, 0)).version.number.0, 101);
    world.app("a").settings.min_version = Some(VersionNumber(102));
    assert_eq!(world.count(&idle_host(1, 0)), 0);
}

#[test]
fn a_beta_version_goes_to_testers_and_leaves_the_others_theirs() {
    let mut world = World::new("", &[""]).submit(jobs(9));
    world.add_version("a", 101, "").settings.beta = true;
    assert_eq!(world.first_instance(&idle_host(1, 0)).version.number.0, 100);
    assert_eq!(world.preferring("<allow_beta_work/>").first_instance(&idle_host(1, 0)).version.number.0, 101);
}

#[test]
fn a_pinned_job_gets_its_superseded_version() {
    let attributes = JobAttributes { pinned_version: Some(VersionNumber(100)), ..JobAttributes::default() };
    let mut world = World::new("", &[""]).submit(TestSubmission { attributes, ..jobs(1) }).submit(jobs(1));
    world.add_version("a", 101, "");
    let numbers: Vec<_> =
        world.serve(&idle_host(2, 0)).reply.instances.iter().map(|instance| instance.version.number.0).collect();
    assert_eq!(numbers, [100, 101]);
}

#[test]
fn the_primary_platform_wins_ties_and_can_be_preferred_outright() {
    let check = |options, class, memory| {
        let mut world = World::new(options, &[""]).submit(TestSubmission { cost: Cost { memory, ..COST }, ..jobs(1) });
        world.add_version("a", 100, class).platform = "i686-pc-linux-gnu".into();
        world
            .first_instance(&idle_host(1, 0).with("<alt_platform><name>i686-pc-linux-gnu</name></alt_platform>"))
            .version
            .platform
            .clone()
    };
    assert_eq!(check("", "", 1), LINUX);
    assert_eq!(check("", "static_avx", 3 << 30), "i686-pc-linux-gnu");
    assert_eq!(check("<prefer_primary_platform/>", "static_avx", 1), LINUX);
    assert_eq!(check("", "static_avx", (3 << 30) + 1), LINUX, "it needs 64 bits");
}

#[test]
fn a_version_for_newer_clients_is_passed_over_in_silence() {
    let mut world = World::new("", &["", "gpu", "new_client"]).submit(jobs(9));
    world.version(2).settings.min_client = Some(80_200);
    assert_eq!(world.check(&pooled()), "j1_0");
    let xml = world.xml(&idle_host(0, 1)).replace("/notices.php<", "<");
    assert!(!xml.contains("<result>") && !xml.contains("notice") && !xml.contains("BOINC"), "{xml}");
}

#[test]
fn an_unrequested_resource_serves_only_assigned_and_lost_tasks() {
    let mut world = World::new("<enable_assignment/><resend_lost_results/>", &["gpu"]).submit(jobs(9));
    assert_eq!(world.count(&idle_host(1, 0)), 0);
    assert_eq!(world.check(&idle_host(0, 1)), "j1_0:gpu");
    assert_eq!(world.check(&idle_host(1, 0).holding(&[])), "j1_0:gpu");
    assert_eq!(world.submit(assigned(1)).check(&idle_host(1, 0)), "j10_0:gpu");
}

#[test]
fn a_forced_choice_prefers_a_requested_resource() {
    let mut world = World::new(ASSIGNING, &["", "gpu"]).submit(assigned(9));
    assert_eq!(world.check(&idle_host(1, 0)), "j1_0");
    assert_eq!(world.check(&idle_host(1, 1)), "j2_0:gpu j3_0");
}

#[test]
fn a_volunteers_own_program_can_be_forced_too() {
    assert_eq!(World::new(ASSIGNING, &[]).submit(assigned(1)).check(&idle_host(0, 1).anonymous("")), "j1_0");
}

#[test]
fn no_choice_is_reused_for_another_kind_of_question() {
    let mut world =
        World::new("<enable_assignment/><debug_version_select/>", &["gpu"]).submit(jobs(1)).submit(assigned(1));
    let request = idle_host(1, 0).request();
    let project_config = world.project_config.clone();
    let catalog = world.catalog();
    let round = RoundContext { project_config: &project_config, catalog: &catalog, code_sign_key: "", now: world.now };
    let caller = world.caller(&request);
    let mut context = RequestContext::new(round, &request, &caller, HostHistory::default(), &mut rand::rng());
    assert_eq!([0, 1, 0].map(|queue| context.assess(&world.queues[queue]).verdict.is_ok()), [false, true, false]);
    assert_eq!(world.check(&idle_host(1, 0)), "j2_0:gpu");
}

#[test]
fn a_classs_bounds_on_job_ids_hold_for_each_job_without_reading_those_between() {
    let mut world = World::new("", &["early", "late"]).submit(jobs(1000));
    assert_eq!(world.check(&idle_host(4, 0)), "j1_0:early j2_0:early j990_0:late j991_0:late");
    assert_eq!(world.pages_read, 2);
}

#[test]
fn a_version_with_which_the_job_fits_beats_a_faster_one_with_which_it_does_not() {
    let cost = Cost { time_allowed: Duration::from_secs(2000), ..COST };
    let options = "<version_select_random_factor>1</version_select_random_factor>";
    let mut world = World::new(options, &["", "threads"]).submit(TestSubmission { cost, ..jobs(50) });
    (0..50).for_each(|_| assert!(world.check(&idle_host(1, 0).set("estimated_delay", 100)).ends_with(":threads")));
}

#[test]
fn a_version_goes_only_to_hosts_whose_c_library_is_new_enough() {
    let check = |system: &str| {
        let mut world = World::new("", &[""]).submit(jobs(1));
        std::sync::Arc::make_mut(&mut world.version(1).package).min_glibc = Some((2, 28));
        world.check(&idle_host(1, 0).info("os_version", system))
    };
    for new_enough in ["Debian [4.19|libc 2.28]", "[libc 2.31 (Ubuntu GLIBC 2.31-0ubuntu9)]", "[6.1|libc 2.40.9000]"] {
        assert_eq!(check(new_enough), "j1_0");
    }
    assert_mentions(&check("[2.6|libc 2.9 (GNU libc)]"), &["needs the C library glibc 2.28 or newer", "has 2.9"]);
    assert_mentions(&check("Alpine Linux v3.20 [6.6.31-0-lts]"), &["reports none"]);
}
