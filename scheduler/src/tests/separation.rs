//! Tests that a job's instances go to different computers and networks, at a cost that does not grow with the queue.

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

/// Hosts 10 and 20 are on one network, and host 30 is active on another.
fn lab_and_outsider(count: usize) -> World {
    let mut world =
        World::new("<one_result_per_user_per_wu/><max_wus_to_send>1000</max_wus_to_send><ignore_delay_bound/>", &[""]);
    world.networks = [(HostId(10), 1), (HostId(20), 1), (HostId(30), 2)].into();
    let origin = HostOrigin { computer: Some(30), network: Some(2) };
    world.alternatives = vec![AlternativeHost { owner: InstanceOwner::User(UserId(3)), origin, is_proven: false }];
    world.submit(TestSubmission { quorum: 2, cost: Cost { disk: 1, ..COST }, ..jobs(count) })
}

fn hungry(id: i64) -> TestRequest {
    host(id).cpu(1e9, 4)
}

#[test]
fn a_job_waits_for_another_network_for_a_quarter_of_its_deadline() {
    let mut world = lab_and_outsider(1);
    assert_eq!(world.check(&hungry(10)), "j1_0");
    world.now = world.now + 5 * HOUR;
    assert_mentions(&world.check(&hungry(20)), &["sent to this network before"]);
    world.now = world.now + HOUR;
    assert_eq!(world.check(&hungry(20)), "j1_1");
}

#[test]
fn a_job_does_not_wait_for_a_host_that_has_had_it() {
    let mut world = lab_and_outsider(0).submit(TestSubmission { quorum: 3, ..jobs(1) });
    assert_eq!([30, 10, 20].map(|id| world.check(&hungry(id))), ["j1_0", "j1_1", "j1_2"]);
}

#[test]
fn a_long_run_of_deferred_jobs_is_read_once_and_not_lost() {
    let mut world = lab_and_outsider(300);
    assert_eq!(world.count(&hungry(10)), 300);
    assert_eq!(world.count(&hungry(20)), 0);
    world.pages_read = 0;
    assert_eq!(world.count(&hungry(20)), 0);
    assert!(world.pages_read <= 2, "{} pages", world.pages_read);
    world.alternatives.clear();
    assert_eq!(world.count(&hungry(20)), 300);
}

#[test]
fn jobs_that_a_computer_has_had_are_read_once_and_stay_open_to_its_owners_other_hosts() {
    let mut world = lab_and_outsider(300);
    world.alternatives.clear();
    assert_eq!(world.count(&hungry(10)), 300);
    let same_computer = hungry(20).info("host_cpid", "cpid10");
    assert_mentions(&world.check(&same_computer), &["they need another computer"]);
    world.pages_read = 0;
    assert_mentions(&world.check(&same_computer), &["they need another computer"]);
    assert_eq!(world.pages_read, 1);
    assert_eq!(world.count(&hungry(21)), 300);
}
