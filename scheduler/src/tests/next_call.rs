//! Tests when a host is asked to call again.

use super::*;

const PUBLIC: &str = "<one_result_per_user_per_wu/>";
const TRUSTED: &str = "<disable_account_creation/><one_result_per_host_per_wu/>";

/// Returns the least and the greatest delay that an idle host is given over many requests.
fn delays(options: &str, quiet_seconds: u64, hosts: u64) -> (u64, u64) {
    let mut world = World::new(options, &[""]);
    world.hosts_created_at = Some(Time(0));
    world.activity = RecentActivity { hosts, last_work: world.now - Duration::from_secs(quiet_seconds) };
    let delay = |seed| {
        world.seed = seed;
        world.serve(&idle_host(1, 0)).reply.next_rpc_delay.as_secs()
    };
    let given = Vec::from_iter((0..200).map(delay));
    (*given.iter().min().unwrap(), *given.iter().max().unwrap())
}

#[test]
fn an_idle_host_calls_soon_after_work_has_moved_and_seldom_once_none_does() {
    assert_eq!([0, 300, 86_400].map(|quiet| delays(TRUSTED, quiet, 4).0), [5, 10, 60]);
    assert_eq!(delays(PUBLIC, 300, 4), (20, 23));
    assert!((900..920).contains(&delays(PUBLIC, 86_400, 4).0));
}

#[test]
fn a_large_fleet_calls_at_a_bounded_rate_and_not_all_together() {
    let (least, greatest) = delays(PUBLIC, 0, 1_000_000);
    assert!(least >= 50_000 && greatest > least + 5000, "{least} to {greatest}");
}

#[test]
fn a_host_that_is_busy_or_cannot_run_the_work_is_left_alone() {
    let mut world = World::new(PUBLIC, &[""]).submit(jobs(40));
    assert!(world.serve(&idle_host(1, 0)).reply.next_rpc_delay.as_secs() >= 900);
    let mut world = World::new(PUBLIC, &["cuda"]).submit(jobs(40));
    assert!(world.serve(&idle_host(1, 0)).reply.next_rpc_delay.as_secs() >= 900);
}

#[test]
fn the_admins_own_delay_holds_exactly() {
    assert_eq!(delays("<next_rpc_delay>77</next_rpc_delay>", 0, 1_000_000), (77, 77));
    assert_eq!(delays("<next_rpc_delay>0</next_rpc_delay>", 0, 1), (0, 0));
}
