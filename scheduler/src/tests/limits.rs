//! Tests the limits on what a host holds, and daily quotas.

use super::*;

fn greedy() -> TestRequest {
    host(10).cpu(1e6, 0).device("nvidia", 2, 1e6, 0).device("amd", 1, 1e6, 0)
}

/// Serves the request and returns how many instances of each plan class were sent.
fn by_class(world: &mut World, request: &TestRequest, classes: &[&str]) -> Vec<usize> {
    let instances = world.serve(request).reply.instances;
    classes
        .iter()
        .map(|class| instances.iter().filter(|instance| instance.version.plan_class == *class).count())
        .collect()
}

#[test]
fn the_gpu_limit_is_counted_for_each_type() {
    let mut world =
        World::new("<max_wus_in_progress_gpu>10</max_wus_in_progress_gpu>", &["gpu", "radeon"]).submit(jobs(99));
    assert_eq!(world.count(&host(10).device("nvidia", 1, 1e6, 0)), 10);
    let both = host(10).device("nvidia", 1, 1e6, 0).device("amd", 1, 1e6, 0);
    assert_eq!(by_class(&mut world, &both, &["gpu", "radeon"]), [0, 10]);
}

#[test]
fn generic_coprocessors_have_limits_of_their_own() {
    let classes = ["foobar", "gates", ""];
    let limits = "<project><gpu_limit><jobs>2</jobs></gpu_limit><cpu_limit><jobs>1</jobs></cpu_limit></project>";
    let mut world = World::new("", &classes).limited(limits).submit(jobs(99));
    let request = host(10).cpu(1e6, 0).device("miner_asic", 1, 1e6, 0).device("fpga", 1, 1e6, 0);
    assert_eq!(by_class(&mut world, &request, &classes), [2, 2, 1]);
}

#[test]
fn limits_per_device_multiply_and_override_config_xml() {
    let classes = ["gpu", "radeon", ""];
    let options = "<max_wus_in_progress>2</max_wus_in_progress><max_wus_in_progress_gpu>1</max_wus_in_progress_gpu>";
    let limits = "<project><gpu_limit><jobs>3</jobs><per_proc/></gpu_limit></project>";
    assert_eq!(by_class(&mut World::new(options, &classes).submit(jobs(99)), &greedy(), &classes), [2, 1, 8]);
    assert_eq!(
        by_class(&mut World::new(options, &classes).limited(limits).submit(jobs(99)), &greedy(), &classes),
        [6, 3, 8]
    );
}

#[test]
fn limits_of_an_app_the_project_and_the_volunteer_hold_together() {
    let limits = "<project><total_limit><jobs>5</jobs><per_proc/></total_limit></project>
        <app><app_name>a</app_name><total_limit><jobs>2</jobs></total_limit></app>";
    let mut world =
        World::new("", &[""]).limited(limits).submit(jobs(9)).submit(TestSubmission { app: "b", ..jobs(9) });
    world.add_version("b", 100, "");
    assert_eq!(world.clone().preferring("<max_jobs>3</max_jobs>").check(&greedy()), "j1_0 j2_0 j10_0");
    assert_eq!(world.check(&greedy()), "j1_0 j2_0 j10_0 j11_0 j12_0");
    assert_eq!(world.check(&greedy().reporting("j1_0", 0)), "j3_0");
}

#[test]
fn a_host_that_loses_every_reply_stays_within_its_limit() {
    for options in ["", "<resend_lost_results/>"] {
        let options = format!("<max_wus_in_progress>3</max_wus_in_progress>{options}");
        let mut world = World::new(&options, &[""]).submit(jobs(999));
        (0..20).for_each(|_| _ = world.serve(&greedy().holding(&[])));
        assert_eq!(world.held_by(HostId(10)).len(), 12);
    }
}

#[test]
fn tasks_that_are_lost_for_good_shrink_the_quota() {
    let mut world =
        World::new("<resend_lost_results/><daily_result_quota>5</daily_result_quota>", &[""]).submit(jobs(99));
    assert_eq!(world.count(&greedy()), 20);
    world.now = world.now + 2 * DAY;
    assert_eq!(world.count(&greedy().holding(&[])), 1);
}

#[test]
fn the_quota_is_per_device_and_comes_back_the_next_day() {
    let options = "<daily_result_quota>2</daily_result_quota><gpu_multiplier>3</gpu_multiplier>";
    let mut world = World::new(options, &["gpu", ""]).submit(jobs(99));
    assert_eq!(by_class(&mut world, &greedy(), &["gpu", ""]), [12, 8]);
    assert_mentions(&world.check(&host(10).cpu(1.0, 0)), &["its quota of 8 for today"]);
    world.now = world.now + DAY;
    assert_eq!(by_class(&mut world, &greedy(), &["gpu", ""]), [12, 8]);
}

#[test]
fn an_exhausted_version_stops_only_itself_and_no_quota_stops_nothing() {
    let check = |options| {
        let mut world = World::new(options, &["static_avx", ""]).submit(jobs(9));
        *world.record(1, "cpu") = HostAppVersion { daily_quota: 1, ..measured(1, 4e9) };
        world.check(&idle_host(2, 0))
    };
    assert_eq!(check("<daily_result_quota>5</daily_result_quota>"), "j1_0:static_avx j2_0");
    assert_eq!(check(""), "j1_0:static_avx j2_0:static_avx");
}

#[test]
fn an_error_lowers_the_quota_at_once_but_the_projects_abort_does_not() {
    let mut world = World::new("<daily_result_quota>5</daily_result_quota>", &[""]).submit(jobs(9));
    world.serve(&idle_host(2, 0));
    world.serve(&idle_host(0, 0).reporting("j1_0", 202));
    assert_eq!(world.record(1, "cpu").quota(5), 5);
    world.serve(&idle_host(0, 0).reporting("j2_0", 203));
    assert_eq!(world.record(1, "cpu").quota(5), 4);
}

#[test]
fn replicas_go_to_different_users_or_hosts_as_configured() {
    let check = |options| {
        let mut world = World::new(options, &[""]).submit(TestSubmission { quorum: 2, ..jobs(1) });
        [10, 11, 20].map(|id| world.count(&idle_host(4, 0).with_id(id)))
    };
    assert_eq!(check("<one_result_per_user_per_wu/>"), [1, 0, 1]);
    assert_eq!(check("<one_result_per_host_per_wu/>"), [1, 1, 0]);
    assert_eq!(check(""), [2, 0, 0]);
}

#[test]
fn a_users_own_siblings_are_not_read_again() {
    let mut world =
        World::new("<one_result_per_user_per_wu/>", &[""]).submit(TestSubmission { quorum: 2, ..jobs(500) });
    for _ in 0..100 {
        world.pages_read = 0;
        assert_eq!(world.count(&idle_host(4, 0)), 4);
        assert!(world.pages_read <= 3, "{} pages", world.pages_read);
    }
    assert_eq!(world.check(&idle_host(1, 0).with_id(20)), "j1_1");
}

#[test]
fn a_cursor_never_passes_a_job_that_another_server_held() {
    let mut world = World::new("<one_result_per_user_per_wu/>", &[""]).submit(TestSubmission { quorum: 2, ..jobs(40) });
    world.locked_elsewhere = vec![JobId(1)];
    assert_eq!(world.count(&greedy()), 39);
    assert_eq!(world.serve(&greedy()).reply.next_rpc_delay.as_secs(), 10);
    world.locked_elsewhere.clear();
    assert_eq!(world.check(&greedy()), "j1_0");
}
