//! Short jobs, which are sent and reported in groups.

use super::*;
use muster_protocol::files::Package;
use muster_protocol::group::{Ending, TaskResult};
use muster_protocol::names::instance_name;
use muster_protocol::reply::SentInstance;

const OPTIONS: &str = "<max_wus_to_send>50</max_wus_to_send><daily_result_quota>500</daily_result_quota>
    <resend_lost_results/><send_result_abort/><one_result_per_host_per_wu/>";

fn grouped(count: usize, grouping: Grouping) -> TestSubmission {
    TestSubmission { attributes: JobAttributes { group: Some(grouping), ..JobAttributes::default() }, ..jobs(count) }
}

/// Builds a project whose version has the current wrapper.
fn world(options: &str, work: TestSubmission) -> World {
    let mut world = World::new(options, &[""]).submit(work);
    let package = &mut world.version(1).package;
    *package =
        Package { wrapper: Some(package.program.clone()), wrapper_revision: 1, ..Package::clone(package) }.into();
    world
}

fn measured_at(seconds: f64, count: usize) -> World {
    let mut world = world(OPTIONS, grouped(count, Grouping::Auto));
    world.task_seconds = Some(seconds);
    world
}

/// Builds a request for half a day of work on each of four idle cores.
fn hungry(id: i64) -> TestRequest {
    host(id).cpu(172_800.0, 4)
}

fn size(sent: &SentInstance) -> usize {
    sent.group.as_ref().map_or(1, |group| group.members.len())
}

fn sizes(world: &mut World, request: &TestRequest) -> Vec<usize> {
    world.serve(request).reply.instances.iter().map(size).collect()
}

fn name(sent: &SentInstance) -> String {
    instance_name(&sent.job_name, sent.number)
}

fn result(ending: Ending, elapsed_seconds: f64) -> TaskResult {
    let mut result = TaskResult { ending, usage: Default::default(), stderr: String::new() };
    result.usage.elapsed_seconds = elapsed_seconds;
    result
}

fn states(world: &World, job: i64) -> String {
    Vec::from_iter(world.job(job).instances.iter().map(|instance| instance.state.name())).join(" ")
}

#[test]
fn an_unmeasured_batch_gives_one_job_a_core_until_it_proves_long() {
    let mut world = world(OPTIONS, grouped(200, Grouping::Auto)).submit(jobs(50));
    assert_eq!(world.check(&hungry(10)), "j1_0 j2_0 j3_0 j4_0");
    assert_eq!(sizes(&mut world, &hungry(10)), [1; 4]);
    world.now = world.now + Duration::from_secs(60);
    assert_eq!(sizes(&mut world, &hungry(10)), [1; 58]);
    assert_eq!(sizes(&mut measured_at(21.0, 200), &hungry(10)), [1; 58]);
}

#[test]
fn groups_shrink_so_that_a_hosts_cores_finish_together() {
    let mut world = measured_at(0.25, 2000);
    let mut cores = [0; 4];
    let mut running = Vec::<(usize, String)>::new();
    let mut sent_sizes = Vec::new();
    world.group_results = vec![result(Ending::Succeeded(Vec::new()), 0.25); 1000];
    let mut request = hungry(10);
    loop {
        for sent in world.serve(&request).reply.instances {
            assert_eq!((sent.fpops_estimate / sent.version.flops * 4.0).round() as usize, size(&sent));
            let core = cores.iter_mut().min().unwrap();
            *core += size(&sent);
            running.push((*core, name(&sent)));
            sent_sizes.push(size(&sent));
        }
        running.sort_by(|one, other| other.cmp(one));
        let Some((_, done)) = running.pop() else { break };
        request = host(10).cpu(172_800.0, 0).reporting(&done, 0);
    }
    assert_eq!((sent_sizes[0], cores.iter().sum::<usize>()), (180, 2000), "{sent_sizes:?}");
    assert!(sent_sizes.len() < 30 && cores.iter().all(|&tasks| tasks <= 532), "{sent_sizes:?} {cores:?}");
    assert_eq!(sizes(&mut measured_at(0.25, 10), &hungry(10)), [3, 3, 3, 1]);
    let large_host = host(10).cpu(0.0, 1).info("p_ncpus", 32);
    assert_eq!(sizes(&mut measured_at(1.0, 3000), &large_host), [64]);
}

#[test]
fn a_host_leaves_other_hosts_their_part_and_takes_no_other_work_meanwhile() {
    let mut world = measured_at(0.25, 2000).submit(jobs(50));
    world.active_hosts = 10;
    assert_eq!(sizes(&mut world, &hungry(10)), [32; 15]);
    assert_mentions(&world.check(&host(10).cpu(172_800.0, 0)), &["a has sent this computer enough of its short tasks"]);
    assert_eq!(sizes(&mut world, &hungry(20)), [32; 15]);
}

#[test]
fn only_a_version_with_the_current_wrapper_gets_groups() {
    let mut world = World::new(OPTIONS, &[""]).submit(grouped(3, Grouping::Size(3)));
    assert_eq!(sizes(&mut world, &hungry(10)), [1; 3]);
}

#[test]
fn a_group_counts_once_against_limits_and_fits_its_deadline() {
    let work = || grouped(100, Grouping::Size(5));
    let mut limited = world(&format!("<max_wus_in_progress>1</max_wus_in_progress>{OPTIONS}"), work());
    assert_eq!(sizes(&mut limited, &hungry(10)), [5; 4]);
    assert_eq!((limited.count(&hungry(10)), limited.record(1, "cpu").sent_today), (0, 4));

    let mut record = AccountRecord::default();
    for job in limited.jobs.values().filter(|job| job.was_sent()) {
        record.count_change(job, &Instance::unsent(0), &job.instances[0]);
    }
    assert_eq!((record.in_progress, record.sent_today), (4, 4));

    let cost = Cost { time_allowed: Duration::from_secs(10_000), ..COST };
    assert_eq!(sizes(&mut world(OPTIONS, TestSubmission { cost, ..work() }), &idle_host(1, 0)), [3]);
}

#[test]
fn the_replicas_of_a_job_are_in_different_groups() {
    let work = || TestSubmission { quorum: 2, ..grouped(6, Grouping::Size(4)) };
    let mut separated = world(OPTIONS, work());
    assert_eq!(sizes(&mut separated, &idle_host(1, 0)), [4]);
    assert_eq!(sizes(&mut separated, &hungry(20)), [4, 2]);
    assert_eq!(sizes(&mut separated, &hungry(10)), [2]);

    let mut unrestricted = world("", work());
    assert_eq!(sizes(&mut unrestricted, &idle_host(1, 0)), [4]);
    assert_eq!(states(&unrestricted, 1), "in_progress unsent");
}

#[test]
fn each_member_has_its_own_fate_and_together_they_claim_no_more_than_the_group_took() {
    let mut world = world(OPTIONS, grouped(6, Grouping::Size(6)));
    let group = name(&world.first_instance(&hungry(10)));
    world.now = world.now + Duration::from_secs(100);
    let success = Ending::Succeeded(Vec::new());
    let endings = [success, Ending::Exited(3), Ending::TimeLimit, Ending::Outgrown];
    world.group_results = endings.map(|ending| result(ending, 100.0)).into();

    world.serve(&host(10).reporting("j5_0", 0));
    world.serve(&host(20).reporting(&group, 0));
    assert_eq!([1, 5].map(|job| states(&world, job)), ["in_progress"; 2]);

    assert_eq!(sizes(&mut world, &hungry(10).reporting(&group, 0)), [1, 2]);
    assert_eq!([1, 2, 3].map(|job| states(&world, job)), ["unchecked", "failed unsent", "failed unsent"]);
    assert_eq!([4, 5, 6].map(|job| states(&world, job)), ["not_needed in_progress"; 3]);
    assert_eq!(world.job(1).instances[0].returned.unwrap().elapsed_seconds, 25.0);
    assert_eq!(world.record(1, "cpu").daily_quota, 499);
}

#[test]
fn the_jobs_of_failed_groups_go_into_smaller_ones_and_then_alone() {
    let mut world = world(OPTIONS, grouped(100, Grouping::Size(100)));
    world.task_seconds = Some(1.0);
    let first = world.first_instance(&hungry(10));
    let second = world.serve(&hungry(10).reporting(&name(&first), 1)).reply.instances;
    assert_eq!(Vec::from_iter([&first].into_iter().chain(&second).map(size)), [100, 64, 36]);
    assert_eq!(sizes(&mut world, &hungry(10).reporting(&name(&second[1]), 1)), [1; 36]);
    assert_eq!(states(&world, 100), "not_needed not_needed in_progress");
    assert_eq!(world.record(1, "cpu").daily_quota, 498);
}

#[test]
fn a_lost_group_is_sent_again_and_an_unwanted_one_is_aborted() {
    let mut world = world(OPTIONS, grouped(3, Grouping::Size(3)));
    let group = name(&world.first_instance(&hungry(10)));
    let again = world.first_instance(&hungry(10).holding(&[]));
    assert_eq!((name(&again), size(&again), states(&world, 3)), (group.clone(), 3, "in_progress".into()));

    let aborts = |world: &mut World| {
        let reply = world.serve(&hungry(10).holding(&[&group])).reply;
        assert!(reply.instances.is_empty());
        Vec::from_iter(reply.aborts.iter().map(|abort| abort.even_if_started))
    };
    world.change_job(1, Job::cancel);
    assert!(aborts(&mut world).is_empty());
    [2, 3].into_iter().for_each(|job| world.change_job(job, Job::cancel));
    assert_eq!(aborts(&mut world), [true]);
}

#[test]
fn a_group_that_lost_a_member_is_neither_sent_again_nor_held_against_its_host() {
    for restarted in [1, 3] {
        let broken = || {
            let mut world = world(OPTIONS, grouped(3, Grouping::Size(3)));
            let group = name(&world.first_instance(&hungry(10)));
            world.change_job(restarted, |job, config, now| assert!(job.restart(config, now)));
            (world, group)
        };
        let (mut failed, group) = broken();
        failed.serve(&host(10).reporting(&group, 1));
        assert_eq!(states(&failed, 2), "not_needed unsent");
        // A quota that was never lowered is stored as 0.
        assert_eq!(failed.record(1, "cpu").daily_quota, 0);
        let (mut lost, _) = broken();
        lost.serve(&hungry(10).holding(&[]));
        assert_eq!(states(&lost, 2), "not_needed in_progress");
    }
}

#[test]
fn a_host_that_passed_over_its_members_spares_gets_them_once_those_are_put_back() {
    let mut world = world(OPTIONS, grouped(20, Grouping::Size(20)));
    let group = name(&world.first_instance(&hungry(10)));
    for id in 1..=20 {
        world.change_job(id, |job, _, now| assert!(job.add_spare_for_stalled(now + DAY)));
    }
    assert_eq!(world.count(&hungry(10)), 0);
    world.group_results = vec![result(Ending::Outgrown, 0.0)];
    world.serve(&host(10).reporting(&group, 0));
    assert_eq!(sizes(&mut world, &hungry(10)), [1, 19]);
}

#[test]
fn a_late_group_times_out_once_and_may_still_be_reported() {
    let mut world = world(OPTIONS, grouped(3, Grouping::Size(3)));
    let group = name(&world.first_instance(&hungry(10)));
    world.now = world.now + DAY + DAY / 2;
    let mut events = 0;
    for id in 1..=3 {
        world.change_job(id, |job, config, now| {
            job.expire(config, now);
            events += job.effects.events.len();
        });
    }
    assert_eq!((events, world.job(2).max_group_size()), (1, 64));
    assert!(!world.serve(&host(10).holding(&[&group])).reply.aborts[0].even_if_started);
    world.group_results = vec![result(Ending::Succeeded(Vec::new()), 1.0); 2];
    world.serve(&host(10).reporting(&group, 0));
    assert_eq!([2, 3].map(|job| states(&world, job)), ["unchecked unsent", "no_reply unsent"]);
}
