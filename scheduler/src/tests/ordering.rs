//! Tests which job a host gets first.

use super::*;
use muster_protocol::files::Layout;

fn in_one_batch(options: &str, all: impl IntoIterator<Item = JobAttributes>) -> World {
    all.into_iter().fold(World::new(options, &[""]), |world, attributes| {
        world.submit(TestSubmission { batch: Some(1), attributes, ..jobs(1) })
    })
}

fn urgent(priority: i32) -> JobAttributes {
    JobAttributes { priority, ..JobAttributes::default() }
}

#[test]
fn one_apps_backlog_hides_nothing_of_another() {
    let mut world = World::new("", &["radeon"]).submit(jobs(10_000)).submit(TestSubmission { app: "b", ..jobs(1) });
    world.add_version("b", 100, "");
    assert_eq!((world.check(&idle_host(1, 1)).as_str(), world.pages_read), ("j10001_0", 1));
}

#[test]
fn older_batches_go_first_and_within_one_the_retries_and_then_the_urgent() {
    let mut world = in_one_batch("", [urgent(0), urgent(5), urgent(-1)])
        .submit(TestSubmission { attributes: urgent(99), ..jobs(1) });
    assert_eq!(world.clone().check(&idle_host(4, 0)), "j2_0 j1_0 j3_0 j4_0");
    world.change_job(3, |job, config, now| {
        job.instances[0].state = InstanceState::Failed;
        job.transition(config, now);
    });
    assert_eq!(world.check(&idle_host(2, 0)), "j3_1 j2_0");
}

#[test]
fn the_volunteers_chosen_apps_come_first_and_others_only_if_allowed() {
    let mut world = World::new("", &[""]).submit(jobs(1)).submit(TestSubmission { app: "b", ..jobs(1) });
    world.add_version("b", 100, "");
    assert_eq!(
        world.clone().preferring("<app_id>2</app_id><allow_non_preferred_apps/>").check(&idle_host(2, 0)),
        "j2_0 j1_0"
    );
    let mut strict = world.preferring("<app_id>2</app_id>");
    assert_eq!(strict.check(&idle_host(2, 0)), "j2_0");
    let reasons: Vec<_> = strict.serve(&idle_host(2, 0)).reasons.iter().map(ToString::to_string).collect();
    assert_mentions(&reasons.join("\n"), &["a is not among the apps chosen", "b has no tasks waiting"]);
}

#[test]
fn a_beta_app_is_only_for_testers() {
    let mut world = World::new("", &[""]).submit(jobs(1));
    world.app("a").settings.beta = true;
    assert_mentions(&world.check(&idle_host(1, 0)), &["do not allow test work"]);
    assert_eq!(world.preferring("<allow_beta_work>1</allow_beta_work>").count(&idle_host(1, 0)), 1);
}

#[test]
fn keywords_draw_and_rule_out_jobs() {
    let about = |keywords: &[u32]| JobAttributes { keywords: keywords.into(), ..JobAttributes::default() };
    let world = |options| in_one_batch(options, [about(&[]), about(&[1]), about(&[1, 2])]);
    let keywords = "<user_keywords><yes>1</yes><no>2</no></user_keywords>";
    assert_eq!(world("<keyword_sched/>").check(&idle_host(4, 0).with(keywords)), "j2_0 j1_0");
    assert_eq!(world("<keyword_sched/>").preferring(keywords).check(&idle_host(4, 0)), "j2_0 j1_0");
    assert_mentions(&world("").xml(&idle_host(4, 0).with(keywords)), &["<job_keyword_ids>1, 2<"]);
}

#[test]
fn a_host_gets_the_job_whose_sticky_file_it_has_and_not_another() {
    let using = |content| TestSubmission {
        batch: Some(1),
        layout: Layout { inputs: vec![file(content)], sticky: true, ..Layout::default() },
        ..jobs(1)
    };
    let mut world = World::new("", &[""]).submit(using("one")).submit(using("two")).submit(using("three"));
    world.app("a").settings.locality = true;
    let having = |name| idle_host(1, 0).set("file_info", format!("<name>input_{name}</name><status>1</status>"));
    assert_eq!(world.clone().check(&having("other")), "j1_0");
    assert_mentions(&world.xml(&having("two")), &["<name>j2_0<", "<sticky/>"]);
}

#[test]
fn fast_hosts_get_the_large_jobs_and_slow_ones_the_small() {
    let check = |flops: f64| {
        let mut world = in_one_batch(
            "<size_classes/>",
            [0, 1, 2].map(|class| JobAttributes { size_class: Some(class), ..JobAttributes::default() }),
        );
        world.app("a").settings.size_classes = 3;
        world.speeds.measure_size_classes(AppId(1), 3, vec![1e9, 2e9, 3e9, 4e9, 5e9, 6e9]);
        world.check(&idle_host(3, 0).info("p_fpops", flops))
    };
    assert_eq!([check(2e9), check(4e9), check(5e9)], ["j1_0 j2_0 j3_0", "j2_0 j1_0 j3_0", "j3_0 j1_0 j2_0"]);
}

#[test]
fn accelerated_jobs_go_only_to_hosts_with_a_low_turnaround() {
    let mut world = in_one_batch("<batch_accel/>", [urgent(0), urgent(1)]);
    world.app("a").settings.size_classes = 1;
    assert_eq!(world.clone().check(&idle_host(2, 0)), "j1_0");
    world.host.low_turnaround = true;
    assert_eq!(world.check(&idle_host(2, 0)), "j2_0 j1_0");
}

#[test]
fn urgent_jobs_go_to_reliable_hosts_with_a_shorter_deadline() {
    let options =
        "<reliable_on_priority>5</reliable_on_priority><reliable_max_avg_turnaround>1000</reliable_max_avg_turnaround>
        <reliable_reduced_delay_bound>0.05</reliable_reduced_delay_bound><daily_result_quota>9</daily_result_quota>";
    let reliable =
        HostAppVersion { consecutive_valid: 10, turnaround: average(11, 900.0), ..HostAppVersion::default() };
    let check = |record, request: TestRequest| {
        let mut world = in_one_batch(options, [urgent(5)]);
        *world.record(1, "cpu") = record;
        world.serve(&request).reply.instances.first().map(|instance| instance.deadline.since(world.now).as_secs())
    };
    assert_eq!(check(reliable, idle_host(1, 0)), Some(6000), "twice its duration");
    assert_eq!(check(reliable, idle_host(1, 0).info("p_fpops", 8e9)), Some(4320));
    assert_eq!(check(reliable, idle_host(1, 0).set("estimated_delay", 5000)), Some(86_400));
    let slow = HostAppVersion { turnaround: average(11, 1500.0), ..reliable };
    assert_eq!(check(slow, idle_host(1, 0).info("os_name", "FreeBSD")), Some(6000));
    for unreliable in
        [slow, HostAppVersion { consecutive_valid: 9, ..reliable }, HostAppVersion { daily_quota: 8, ..reliable }]
    {
        assert_eq!(check(unreliable, idle_host(1, 0)), None);
    }
}

#[test]
fn with_the_user_filter_a_batch_is_for_the_user_of_its_number() {
    assert_eq!(
        World::new("<user_filter/>", &[""]).submit(jobs(1)).submit(jobs(1)).check(&idle_host(2, 0).with_id(20)),
        "j2_0"
    );
}

#[test]
fn batches_that_do_not_fit_hide_none_that_asks_for_a_little_less() {
    let needing = |disk| TestSubmission { cost: Cost { disk, ..COST }, ..jobs(2) };
    let mut world = World::new("", &[""]).submit(needing(1 << 60)).submit(needing(1 << 60)).submit(needing(1));
    assert_eq!(world.count(&host(10).cpu(0.0, 4)), 2);
}

#[test]
fn queues_are_of_one_kind_if_only_their_batch_and_submitter_differ() {
    let with = |attributes| TestSubmission { attributes, ..jobs(1) };
    let world = World::new("", &[""])
        .submit(jobs(1))
        .submit(with(JobAttributes { association: Some(AssociationId(7)), ..JobAttributes::default() }))
        .submit(with(JobAttributes { bandwidth: 1, ..JobAttributes::default() }))
        .submit(TestSubmission { cost: Cost { fpops_estimate: 1e9, ..COST }, ..jobs(1) });
    let kinds = &world.catalog().queues.kinds;
    assert_eq!(world.queues.iter().map(|queue| kinds[&queue.id]).collect::<Vec<_>>(), [0, 0, 1, 2]);
}
