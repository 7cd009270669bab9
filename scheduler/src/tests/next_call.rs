//! Tests when a host is asked to call again.

use super::*;

const PUBLIC: &str = "<one_result_per_user_per_wu/>";
const TRUSTED: &str = "<disable_account_creation/><one_result_per_host_per_wu/>";

/// Returns the least and the greatest delay that an idle host is given over many requests.
fn delays(options: &str, quiet_seconds: u64, hosts: u64, round_millis: u64) -> (u64, u64) {
    let mut world = World::new(options, &[""]);
    world.hosts_created_at = Some(Time(0));
    world.activity = RecentActivity { hosts, last_work: world.now - Duration::from_secs(quiet_seconds) };
    (0..1000).for_each(|_| world.load.record_round(Duration::from_millis(round_millis)));
    let delay = |seed| {
        world.seed = seed;
        world.serve(&idle_host(1, 0)).reply.next_rpc_delay.as_secs()
    };
    let given = Vec::from_iter((0..100).map(delay));
    (*given.iter().min().unwrap(), *given.iter().max().unwrap())
}

#[test]
fn an_idle_host_calls_soon_after_work_has_moved_and_seldom_once_none_does() {
    assert_eq!([0, 1500, 30 * 86_400].map(|quiet| delays(TRUSTED, quiet, 4, 5).0), [4, 10, 60]);
    assert_eq!(delays(TRUSTED, 360, 4, 1000), (4, 4));
    assert_eq!(delays(PUBLIC, 360, 4, 5), (12, 14));
    assert!((900..920).contains(&delays(PUBLIC, 86_400, 4, 5).0));
    assert!((7200..7400).contains(&delays(PUBLIC, 30 * 86_400, 4, 5).0));
}

#[test]
fn a_large_fleet_calls_at_a_rate_that_follows_the_load_and_not_all_together() {
    for (round_millis, calls_per_second) in [(0, 200), (5, 50), (50, 5)] {
        let (least, greatest) = delays(PUBLIC, 0, 1_000_000, round_millis);
        let needed = 1_000_000 / calls_per_second;
        assert_eq!((least * 10 / needed, greatest * 10 / needed), (10, 19), "{least} to {greatest}");
    }
}

#[test]
fn a_host_that_is_busy_or_cannot_run_the_work_is_left_alone() {
    let mut world = World::new(PUBLIC, &[""]).submit(jobs(40));
    assert!(world.serve(&idle_host(1, 0)).reply.next_rpc_delay.as_secs() >= 900);
    let mut world = World::new(PUBLIC, &["cuda"]).submit(jobs(40));
    assert!(world.serve(&idle_host(1, 0)).reply.next_rpc_delay.as_secs() >= 900);
}

#[test]
fn a_host_that_got_the_last_task_does_not_ask_again_at_once() {
    let delay =
        |options, count| World::new(options, &[""]).submit(jobs(count)).serve(&idle_host(2, 0)).reply.request_delay;
    assert_eq!([0, 1, 2].map(|count| delay(TRUSTED, count).as_secs()), [0, 6, 0]);
    assert!(delay("<daily_result_quota>1</daily_result_quota><max_ncpus>1</max_ncpus>", 2).is_zero());
}

#[test]
fn the_admins_own_delay_holds_exactly() {
    assert_eq!(delays("<next_rpc_delay>77</next_rpc_delay>", 0, 1_000_000, 5), (77, 77));
    assert_eq!(delays("<next_rpc_delay>0</next_rpc_delay>", 0, 1, 5), (0, 0));
}
