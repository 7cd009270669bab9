//! Tests that long jobs without checkpoints go by preference to hosts that stay on, and are never stranded.

use super::*;
use muster_protocol::files::Package;

const HOUR: Duration = Duration::from_secs(3600);
/// The cost of a job that takes ten hours on the usual test host.
const LONG: Cost = Cost { fpops_estimate: 4e9 * 36_000.0, time_allowed: Duration::from_secs(7 * 86_400), ..COST };
const STEADY_HOST: SteadyHost = SteadyHost {
    owner: Some(InstanceOwner::User(UserId(3))),
    origin: HostOrigin { computer: None, network: None },
    slots: 4,
    running: None,
};

/// A project whose wrapped app has `count` long jobs. Its hosts joined long ago, and a steady one is active.
fn long_jobs(count: usize) -> World {
    let mut world = World::new("", &[""]).submit(TestSubmission { cost: LONG, ..jobs(count) });
    change_package(&mut world, |package| package.wrapper = Some(package.program.clone()));
    world.hosts_created_at = Some(Time(0));
    world.submitted_at = Some(world.now);
    world.steady_hosts = SteadyHosts { hosts: vec![STEADY_HOST], unsent: count as u64 };
    world
}

fn change_package(world: &mut World, change: impl FnOnce(&mut Package)) {
    change(std::sync::Arc::make_mut(&mut world.version(1).package));
}

fn with_times(id: i64, times: &str) -> TestRequest {
    host(id).cpu(0.0, 1).set("time_stats", format!("{times}<on_frac>1</on_frac><active_frac>1</active_frac>"))
}

/// Builds a request for one job, from a client that has just started and last ran for this many hours.
fn on_for(id: i64, hours: u64) -> TestRequest {
    with_times(id, &format!("<previous_uptime>{}</previous_uptime>", hours * 3600))
}

fn running(instances: u64, last_sent: Time) -> SteadyHost {
    SteadyHost { running: Some(RunningInstances { instances, last_sent, expected_seconds: 36_000.0 }), ..STEADY_HOST }
}

#[test]
fn a_host_that_restarts_often_leaves_long_jobs_to_one_that_stays_on() {
    let mut world = long_jobs(2);
    assert_eq!(
        world.check(&on_for(10, 12)),
        "No tasks for the CPU: a has tasks that take 10.0 h and start over after a restart, so they go to computers \
         that stay on for longer; this one has lately computed for 12.0 h between restarts."
    );
    assert_eq!(world.check(&on_for(30, 40)), "j1_0");
}

#[test]
fn a_session_is_the_longer_of_the_last_two_and_is_bounded() {
    let session = |times: &str| with_times(10, times).request().host_state.session_seconds;
    let times = |previous: &str, start: &str| {
        format!(
            "<previous_uptime>{previous}</previous_uptime><client_start_time>{start}</client_start_time><now>900</now>"
        )
    };
    assert_eq!(session(&times("50", "100")), Some(800));
    assert_eq!(session(&times("5000", "100")), Some(5000));
    assert_eq!(session(&format!("<active_frac>0.5</active_frac>{}", times("5000", "100"))), Some(2500));
    assert_eq!(session(&times("-5", "1000")), Some(0));
    assert_eq!(session(&times("nan", "-1e300")), Some(0));
    assert_eq!(session(&times("1e300", "100")), Some(365 * 86_400));
    assert_eq!(session(""), None);
}

#[test]
fn with_no_steady_host_any_host_gets_long_jobs() {
    let mut world = long_jobs(2);
    world.steady_hosts.hosts.clear();
    assert_eq!(world.check(&on_for(10, 0)), "j1_0");
}

#[test]
fn a_host_that_has_just_joined_gets_other_work_first_and_then_long_jobs() {
    let mut world = long_jobs(2).submit(jobs(1));
    world.hosts_created_at = None;
    assert_eq!([10, 20].map(|id| world.check(&on_for(id, 0))), ["j3_0", "j1_0"]);
}

#[test]
fn jobs_beyond_the_steady_hosts_capacity_go_to_other_hosts_that_can_finish_them() {
    let mut world = long_jobs(100).submit(jobs(1));
    assert_eq!(world.check(&on_for(10, 12).cpu(0.0, 3)), "j101_0 j1_0 j2_0");
    assert_mentions(&world.check(&on_for(20, 2)), &["start over after a restart"]);
}

#[test]
fn a_steady_host_that_takes_nothing_delays_a_job_by_an_hour_at_most() {
    let mut world = long_jobs(1);
    world.now = world.now + HOUR / 2;
    assert_eq!(world.count(&on_for(10, 2)), 0);
    world.now = world.now + HOUR / 2;
    assert_eq!(world.check(&on_for(10, 2)), "j1_0");
}

#[test]
fn jobs_wait_while_a_steady_host_runs_the_batch_and_until_it_is_overdue() {
    let mut world = long_jobs(2);
    world.steady_hosts.hosts = vec![running(2, world.now)];
    world.now = world.now + 10 * HOUR;
    assert_eq!(world.count(&on_for(10, 12)), 0);
    world.now = world.now + HOUR;
    assert_eq!(world.check(&on_for(10, 12)), "j1_0");
}

#[test]
fn a_job_does_not_wait_for_a_steady_host_that_has_had_it() {
    let mut world = long_jobs(0).submit(TestSubmission { quorum: 2, cost: LONG, ..jobs(1) });
    assert_eq!([on_for(30, 40), on_for(10, 2)].map(|request| world.check(&request)), ["j1_0", "j1_1"]);
}

#[test]
fn steady_hosts_are_looked_for_only_when_a_restart_would_waste_a_long_job() {
    let searches = |mut world: World, request: TestRequest| {
        assert_eq!(world.count(&request), 1);
        world.steady_host_searches
    };
    let changed = |change: fn(&mut Package)| {
        let mut world = long_jobs(1);
        change_package(&mut world, change);
        world
    };
    assert_eq!(searches(long_jobs(0).submit(jobs(1)), on_for(10, 0)), 0);
    assert_eq!(searches(long_jobs(1), on_for(10, 40)), 0);
    assert_eq!(searches(long_jobs(1), with_times(10, "")), 0);
    assert_eq!(searches(changed(|package| package.checkpoints = vec!["state".into()]), on_for(10, 0)), 0);
    assert_eq!(searches(changed(|package| package.wrapper = None), on_for(10, 0)), 0);
    assert_eq!(searches(long_jobs(100), on_for(10, 12)), 1);
}
