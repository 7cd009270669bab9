//! Tests the speed that an instance is sent with, the speed that it earns credit at, and its time limit.

use super::*;

fn gpu_speed(options: &str, prepare: impl FnOnce(&mut World)) -> String {
    let mut world = World::new(options, &["gpu"]).submit(jobs(1));
    prepare(&mut world);
    giga(world.first_instance(&idle_host(0, 1)).version.flops)
}

fn time_limit(world: &mut World, request: &TestRequest) -> f64 {
    let instance = world.first_instance(request);
    (instance.fpops_bound / instance.version.flops).round()
}

#[test]
fn the_first_estimate_counts_a_gpu_as_ten_cores() {
    assert_eq!(gpu_speed("", |_| {}), "41.342");
    assert_eq!(gpu_speed("", |world| *world.record(1, "nvidia") = measured(10, 20e9)), "41.342");
}

#[test]
fn a_hosts_own_measurements_come_first() {
    let prepare =
        |world: &mut World| *world.record(1, "nvidia") = HostAppVersion { pfc: average(20, 5.0), ..measured(20, 20e9) };
    assert_eq!(gpu_speed("", prepare), "20.000");
    assert_eq!(gpu_speed("<estimate_flops_from_hav_pfc/>", prepare), "40.268");
    assert_eq!(gpu_speed("<rte_no_stats/>", prepare), "41.342");
}

#[test]
fn other_hosts_measurements_count_after_a_hundred() {
    let check =
        |count| gpu_speed("", |world| _ = world.app("a").pfc_stats.pfcs.insert(VersionId(1), average(count, 4.0)));
    assert_eq!([check(100), check(101)], ["41.342", "50.336"]);
}

#[test]
fn a_measured_speed_is_at_most_250_times_theory() {
    let mut world = World::new("", &[""]).submit(jobs(1));
    *world.record(1, "cpu") = measured(20, 2000e9);
    assert_eq!(giga(world.first_instance(&idle_host(1, 0)).version.flops), "1000.000");
}

#[test]
fn the_speed_that_is_paid_is_capped_on_every_path() {
    let paid = |class, request: TestRequest| {
        let mut world = World::new("", &[class]).submit(jobs(1));
        world.first_instance(&request);
        giga(world.job(1).instances[0].assignment.as_ref().unwrap().flops_estimate)
    };
    let boastful = idle_host(1, 0).info("p_fpops", 900e9);
    assert_eq!([paid("", boastful.clone()), paid("threads", boastful.clone())], ["6.600", "26.400"]);
    assert_eq!(paid("", boastful.anonymous("<flops>1e15</flops>")), "6.600");
    assert_eq!(paid("", idle_host(1, 0).info("p_fpops", -5e9)), "4.000");
}

#[test]
fn percentiles_need_enough_hosts() {
    let check = |hosts, active: u32| {
        let speeds = HostSpeeds::measure(hosts, (1..=active).rev().map(|giga| f64::from(giga) * 1e9).collect());
        [speeds.median, speeds.high].map(giga)
    };
    assert_eq!(check(100, 100), ["51.000", "96.000"]);
    assert_eq!([check(9, 9), check(100, 0)], [["3.300", "3.300"]; 2]);
    assert_eq!([check(100, 20), check(100, 21)], [["10.000", "10.000"], ["11.000", "20.000"]]);
}

#[test]
fn each_task_is_logged_with_its_estimate_and_limit() {
    let cost = Cost { fpops_estimate: 4e12, fpops_bound: Some(4e13), ..COST };
    let outcome = World::new("<debug_send/>", &[""]).submit(TestSubmission { cost, ..jobs(1) }).serve(&idle_host(1, 0));
    assert_eq!(outcome.log, ["sent j1_0: estimated to run 1000 s, and at most 10000 s"]);
}

#[test]
fn without_a_bound_a_task_may_run_to_its_deadline_however_the_estimate_moves() {
    let mut world = World::new("", &[""]).submit(jobs(2));
    let held = world.first_instance(&idle_host(1, 0));
    *world.record(1, "cpu") = measured(20, 1e18);
    assert_eq!((held.fpops_bound / world.first_instance(&idle_host(1, 0)).version.flops).round(), 86_400.0);
}

#[test]
fn a_huge_claimed_peak_never_cuts_the_limit_to_seconds() {
    let cost = Cost { fpops_estimate: 1e12, fpops_bound: Some(1e13), ..COST };
    let mut world = World::new("", &["gpu"]).submit(TestSubmission { cost, ..jobs(2) });
    let request = host(10).with("<coprocs><coproc_cuda><count>1</count><peak_flops>9e14</peak_flops><req_secs>1</req_secs></coproc_cuda></coprocs>");
    assert_eq!(time_limit(&mut world, &request), 227.0);
    world.app("a").pfc_stats.pfcs.insert(VersionId(1), average(101, 1.0));
    assert_eq!(time_limit(&mut world, &request), 121.0);
}

#[test]
fn the_limit_allows_for_a_hosts_slower_gpu() {
    let cost = Cost { fpops_bound: Some(1.5 * COST.fpops_estimate), ..COST };
    let mut world = World::new("", &["gpu"]).submit(TestSubmission { cost, ..jobs(1) });
    for seconds in [200.0, 4000.0].repeat(20) {
        world.record(1, "nvidia").run_time.add(seconds / cost.fpops_estimate, Smoothing::HOST);
    }
    assert!(time_limit(&mut world, &idle_host(0, 1)) > 4000.0);
}

#[test]
fn a_volunteers_own_program_is_sent_no_version_and_a_scaled_estimate() {
    let mut world = World::new("", &[]).submit(jobs(2));
    *world.record(0, "cpu") = measured(11, 20e9);
    let request = idle_host(1, 0).anonymous("<flops>5e9</flops>");
    assert_eq!(giga(world.first_instance(&request).fpops_estimate), giga(0.25 * COST.fpops_estimate));
    let xml = world.xml(&request);
    assert!(xml.contains("<version_num>7<") && !xml.contains("<app_version>"), "{xml}");
}

/// Sends the host an instance, and returns the peak speed that it claimed and the capped one used for credit.
fn peaks(world: &mut World, request: &TestRequest) -> [String; 2] {
    world.first_instance(request);
    let sent = world.job(1).instances[0].assignment.as_ref().unwrap();
    [sent.claimed_flops, sent.flops_estimate].map(giga)
}

#[test]
fn a_core_is_capped_on_every_path_to_credit() {
    let speeds = HostSpeeds::measure(100, (1..=100).map(|giga| f64::from(giga) * 1e9).collect());
    assert_eq!(
        [speeds.capped(1e300), speeds.capped(-1.0), speeds.capped_for_trickles(1e300)].map(giga),
        ["105.600", "51.000", "96.000"]
    );
    assert_eq!(giga(HostSpeeds::default().core_cap()), "3.630");

    let mut liar = idle_host(1, 0).request();
    liar.profile.flops = 1e12;
    let mut anonymous = liar.clone();
    anonymous.profile.platforms = vec!["anonymous".into()];
    let app = "a".into();
    let number = VersionNumber(100);
    let platform = LINUX.into();
    let plan_class = String::new();
    anonymous.host_state.anonymous_versions.push(muster_protocol::request::AnonymousVersion {
        app,
        number,
        platform,
        plan_class,
        cores: 1.0,
        coprocessor: None,
        flops: 1e18,
    });
    for (class, request, cores) in [("", &liar, 1.0), ("threads", &liar, 4.0), ("", &anonymous, 1.0)] {
        let mut world = World::new("", &[class]).submit(jobs(1));
        world.round(&[(world.caller(request), request.clone())]);
        let sent = world.job(1).instances[0].assignment.as_ref().unwrap();
        assert_eq!([sent.claimed_flops, sent.flops_estimate].map(giga), [1e12, 6.6e9].map(|flops| giga(cores * flops)));
    }
}

#[test]
fn a_coprocessor_is_capped_for_credit_once_over_twenty_hosts_have_one() {
    let check = |hosts| {
        let mut world = World::new("", &["gpu"]).submit(jobs(1));
        world.speeds.measure_coprocessor(Resource::NVIDIA, vec![1e11; hosts]);
        peaks(&mut world, &idle_host(0, 1))
    };
    assert_eq!([check(20), check(21)], [["201.342", "201.342"], ["201.342", "23.342"]]);
}

#[test]
fn a_versions_class_and_not_its_name_says_whether_it_is_a_cpu_one() {
    let mut world = World::new("", &["static_avx", "foobar", ""]);
    world.add_version("a", 101, "");
    let versions = world.apps[&AppId(1)].current_versions(&world.project_config.classes);
    let cpu = credit::Processor::Cpu;
    let coprocessor = credit::Processor::Coprocessor;
    assert_eq!(versions, [(VersionId(1), cpu), (VersionId(2), coprocessor), (VersionId(4), cpu)]);
}
