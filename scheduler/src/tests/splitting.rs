//! Tests how a small batch is split over the idle hosts.

use super::*;

/// Returns a project whose hosts 10, 20 and so on were idle, with these numbers of cores, when the work arrived.
fn lab(cores: &[u32], work: &[usize]) -> World {
    let mut world = World::new("", &[""]);
    let fall_idle = |(id, &cores): (i64, &u32)| world.serve(&asking(10 * id, cores, cores)).idle_host.unwrap();
    let idle_hosts = (1..).zip(cores).map(fall_idle).collect();
    let small = |count| TestSubmission { cost: Cost { memory: 1, time_allowed: 30 * DAY, ..COST }, ..jobs(count) };
    let mut world = work.iter().fold(world, |world, &count| world.submit(small(count)));
    let queues = world.catalog().queues;
    let batches = queues.batches_on_offer();
    let counts = work.iter().map(|&unsent| InstanceCounts { unsent: unsent as u64, in_progress: 0 });
    world.openings = queues.openings(&batches, &batches.iter().copied().zip(counts).collect(), &idle_hosts, world.now);
    world
}

/// Builds a request for 10 jobs for each core.
fn asking(id: i64, cores: u32, idle: u32) -> TestRequest {
    host(id).info("p_ncpus", cores).cpu(f64::from(cores) * 10.0 * 3000.0, idle)
}

#[test]
fn each_host_gets_a_share_by_its_devices_however_often_it_asks() {
    let mut world = lab(&[1, 1, 2], &[16]);
    assert_eq!(world.count(&asking(10, 1, 1)), 4);
    let again = asking(10, 1, 0).holding(&["j1_0", "j2_0", "j3_0", "j4_0"]);
    assert_mentions(&world.check(&again), &["idle computers"]);
    assert_eq!([asking(30, 2, 2), asking(20, 1, 1)].map(|request| world.count(&request)), [8, 4]);
}

#[test]
fn idle_devices_are_filled_but_a_busy_host_leaves_a_few_tasks_to_idle_ones() {
    let mut world = lab(&[4, 4, 4, 4], &[4]);
    assert_eq!([asking(90, 4, 0), asking(10, 4, 3)].map(|request| world.count(&request)), [0, 3]);
    world.now = world.now + Duration::from_secs(120);
    assert_eq!(world.count(&asking(90, 1, 0)), 1);
}

#[test]
fn a_host_that_has_taken_nothing_by_its_time_is_left_out() {
    let mut world = lab(&[1, 1, 1, 1], &[16]);
    assert_eq!([10, 20].map(|id| world.count(&asking(id, 1, 1))), [4, 4]);
    world.now = world.now + Duration::from_secs(120);
    let again = asking(10, 1, 0).holding(&["j1_0", "j2_0", "j3_0", "j4_0"]);
    assert_eq!(world.count(&again), 4);
}

#[test]
fn plentiful_work_fills_the_buffer_and_reads_nothing_more() {
    for work in [&[40][..], &[5; 8]] {
        let mut world = lab(&[1, 1, 1, 1], work);
        assert_eq!((world.count(&asking(10, 1, 1)), world.backlogs_read), (10, 0));
    }
}
