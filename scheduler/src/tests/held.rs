//! Tests reports, lost instances and aborts.

use super::*;

const RESENDING: &str = "<resend_lost_results/>";

#[test]
fn a_lost_task_is_sent_again_as_it_was_and_nothing_new_with_it() {
    let mut world = World::new(RESENDING, &[""]).submit(jobs(9));
    let first = world.serve(&idle_host(2, 0)).reply.instances.remove(1);
    world.now = world.now + DAY / 2;
    let again = world.serve(&idle_host(2, 0).holding(&["j1_0"]));
    assert_eq!(summary(&again), "j2_0");
    assert_eq!(
        (again.reply.instances[0].upload_token, again.reply.instances[0].deadline),
        (first.upload_token, first.deadline)
    );
    assert_eq!(world.record(1, "cpu").sent_today, 2);
}

#[test]
fn a_lost_task_that_could_not_be_back_in_time_gets_a_new_deadline() {
    let mut world = World::new(RESENDING, &[""]).submit(jobs(1));
    world.serve(&idle_host(1, 0));
    world.now = world.now + DAY - Duration::from_secs(1000);
    assert_eq!(world.first_instance(&idle_host(1, 0).holding(&[]).set("estimated_delay", 1)).deadline, world.now + DAY);
}

#[test]
fn a_lost_task_that_is_no_longer_wanted_is_written_off() {
    let changes: [fn(&mut World); 4] = [
        |world| world.change_job(1, Job::cancel),
        |world| world.app("a").settings.deprecated = true,
        |world| world.version(1).deprecated = true,
        |world| world.now = world.now + 2 * DAY,
    ];
    for change in changes {
        let mut world = World::new("<resend_lost_results/><one_result_per_host_per_wu/>", &[""]).submit(jobs(1));
        world.serve(&idle_host(1, 0));
        change(&mut world);
        assert_mentions(&world.xml(&idle_host(1, 0).holding(&[])), &["The lost task j1_0 will not be sent again: "]);
        assert_eq!(world.job(1).instances[0].state, InstanceState::NoReply);
    }
}

#[test]
fn a_lost_task_whose_memory_is_set_aside_still_needs_its_disk() {
    let attributes = JobAttributes { memory: Some(MemoryRequest::PerTask(5 << 30)), ..JobAttributes::default() };
    let mut world = World::new(RESENDING, &[""]).submit(TestSubmission { attributes, ..jobs(1) });
    world.serve(&idle_host(1, 0));
    let lost = idle_host(1, 0).holding(&[]);
    assert_eq!(world.check(&lost), "j1_0");
    assert_mentions(
        &world.xml(&lost.info("d_free", 1)),
        &["The lost task j1_0 will not be sent again: a needs 1.0 GiB of disk"],
    );
}

#[test]
fn a_repeated_success_shows_a_lost_reply_even_with_resending_off() {
    let mut world = World::new("", &[""]).submit(jobs(9));
    world.serve(&idle_host(1, 0));
    let reporting = idle_host(1, 0).reporting("j1_0", 0).holding(&[]);
    assert_eq!([world.check(&reporting), world.check(&reporting)], ["j2_0", "j2_0"]);
    assert_eq!(world.check(&idle_host(1, 0).holding(&[])), "j3_0");
}

#[test]
fn every_report_is_acknowledged_up_to_the_limit() {
    let mut world = World::new("<report_max>3</report_max>", &[""]).submit(jobs(1));
    world.serve(&idle_host(1, 0));
    let request = ["later", "unknown", "j1_0", "j1_0"]
        .into_iter()
        .fold(idle_host(0, 0), |request, name| request.reporting(name, 0));
    assert_eq!(world.serve(&request).reply.acks, ["j1_0", "j1_0", "unknown"]);
    assert_eq!(world.job(1).instances[0].state, InstanceState::Unchecked);
}

#[test]
fn only_tasks_that_can_earn_nothing_are_aborted_once_started() {
    let mut world = World::new("<send_result_abort/>", &[""]).submit(jobs(4));
    world.serve(&idle_host(4, 0));
    world.change_job(2, Job::cancel);
    world.change_job(3, |job, _, _| job.progress.canonical = Some(1));
    world.change_job(4, |job, config, now| job.expire(config, now + 2 * DAY));
    let aborts = world.serve(&idle_host(0, 0).holding(&["j1_0", "j2_0", "j3_0", "j4_0", "other_0"])).reply.aborts;
    let aborts: Vec<_> = aborts.iter().map(|abort| (abort.name.as_str(), abort.even_if_started)).collect();
    assert_eq!(aborts, [("j2_0", true), ("j3_0", false), ("j4_0", false), ("other_0", true)]);
}

#[test]
fn a_task_that_is_long_overdue_is_aborted_even_if_started() {
    let mut world = World::new("<send_result_abort/>", &[""]).submit(jobs(1));
    world.serve(&idle_host(1, 0));
    world.now = world.now + 3 * DAY;
    world.change_job(1, Job::expire);
    assert!(world.serve(&idle_host(0, 0).holding(&["j1_0"])).reply.aborts[0].even_if_started);
}

#[test]
fn the_grace_period_is_not_told_to_the_client() {
    let mut world = World::new("<grace_period_hours>24</grace_period_hours>", &[""]).submit(jobs(1));
    assert_eq!(world.first_instance(&idle_host(1, 0)).deadline, world.now + DAY);
    assert_eq!(world.job(1).instances[0].assignment.as_ref().unwrap().expires_at, world.now + 2 * DAY);
}
