//! Tests targeted, broadcast and non-CPU-intensive jobs, and the anonymous platform.

use super::*;

const ASSIGNING: &str = "<enable_assignment/><enable_assignment_multi/>";

fn meant_for(target: JobTarget, count: usize) -> TestSubmission {
    let broadcast = (count == 0).then(Vec::new);
    TestSubmission {
        attributes: JobAttributes { target: Some(target), broadcast, ..JobAttributes::default() },
        ..jobs(count)
    }
}

#[test]
fn targeted_jobs_go_to_their_user_host_or_team_and_nothing_follows_them() {
    let targets = [JobTarget::Team(TeamId(1)), JobTarget::Host(HostId(10)), JobTarget::User(UserId(1))];
    let mut world = targets
        .into_iter()
        .fold(World::new(ASSIGNING, &[""]).submit(jobs(2)), |world, target| world.submit(meant_for(target, 1)));
    assert_eq!(world.clone().check(&idle_host(4, 0).with_id(20)), "j1_0 j2_0");
    assert_eq!(world.clone().check(&idle_host(4, 0).with_id(30)), "j3_0");
    assert_eq!(world.check(&idle_host(4, 0)), "j5_0 j4_0 j3_0");
}

#[test]
fn an_assigned_job_need_not_fit_but_must_be_enabled_and_chosen() {
    let work = || TestSubmission { cost: Cost { memory: 1 << 40, ..COST }, ..assigned(1) };
    assert_eq!(World::new(ASSIGNING, &[""]).submit(work()).count(&idle_host(1, 0)), 1);
    assert_eq!(World::new("", &[""]).submit(work()).count(&idle_host(1, 0)), 0);
    assert_eq!(World::new(ASSIGNING, &[""]).submit(work()).preferring("<app_id>7</app_id>").count(&idle_host(1, 0)), 0);
}

#[test]
fn a_job_for_one_user_reaches_its_quorum_on_that_users_hosts() {
    let mut world = World::new("<enable_assignment/><one_result_per_user_per_wu/>", &[""]);
    world = world.submit(TestSubmission { quorum: 2, ..meant_for(JobTarget::User(UserId(1)), 1) });
    assert_eq!([10, 10, 11].map(|id| world.count(&idle_host(4, 0).with_id(id))), [1, 0, 1]);
}

#[test]
fn a_broadcast_reaches_each_host_once() {
    let mut world = World::new(ASSIGNING, &[""]).submit(jobs(1)).submit(meant_for(JobTarget::Everyone, 0));
    assert_eq!([10, 20, 10].map(|id| world.check(&idle_host(4, 0).with_id(id))), ["j2_0", "j3_0", "j1_0"]);
    assert_eq!(world.check(&idle_host(4, 0).reporting("j2_0", 1)), "No tasks: the project has no tasks waiting.");
}

#[test]
fn an_account_for_its_own_jobs_gets_no_others() {
    let mut world =
        World::new(ASSIGNING, &[""]).submit(jobs(1)).submit(meant_for(JobTarget::Everyone, 0)).submit(assigned(1));
    world.user.own_jobs_only = true;
    assert_eq!(world.check(&idle_host(4, 0)), "j2_0");
    assert_mentions(&world.check(&idle_host(4, 0)), &["only tasks that are assigned to it"]);
}

#[test]
fn a_host_holds_one_task_of_a_light_app_even_without_asking() {
    let mut world = World::new("", &[""]).submit(jobs(9)).submit(TestSubmission { app: "b", ..jobs(9) });
    world.add_version("b", 100, "");
    world.app("a").settings.non_cpu_intensive = true;
    assert_eq!(world.count(&idle_host(0, 0).set("dont_send_work", 1)), 0);
    assert_mentions(&world.xml(&idle_host(0, 0)), &["<name>j1_0<", "<non_cpu_intensive/>"]);
    assert_eq!(world.check(&idle_host(2, 0)), "j10_0 j11_0");
    assert_eq!(world.check(&idle_host(1, 0).reporting("j1_0", 0)), "j2_0 j12_0");
    world.app("a").settings.beta = true;
    assert_eq!(world.check(&idle_host(0, 0).with_id(20)), "", "a host that asked for nothing is told nothing");
}

#[test]
fn a_whole_project_can_be_light() {
    let xml = World::new("<non_cpu_intensive/><strict_memory_bound/>", &[""]).submit(jobs(9)).xml(&idle_host(4, 0));
    assert_eq!(xml.matches("<result>").count(), 1);
    assert_mentions(&xml, &["<non_cpu_intensive/><strict_memory_bound/>"]);
}

#[test]
fn a_volunteers_own_program_runs_on_the_device_that_it_declares() {
    let on_fpga = "<plan_class>mine</plan_class><coproc><type>fpga</type><count>1</count></coproc>";
    let mut world = World::new("<max_wus_in_progress_gpu>1</max_wus_in_progress_gpu>", &[]).submit(jobs(9));
    assert_eq!(world.check(&idle_host(4, 0).device("fpga", 2, 1e6, 0).anonymous(on_fpga)), "j1_0:mine j2_0:mine");
    assert_eq!(world.held_by(HostId(10))[0].resource_use.resource.name(), "fpga");
}

#[test]
fn a_volunteers_own_program_meets_pinned_bounded_and_too_new_jobs_unharmed() {
    let pinned = |number| TestSubmission {
        attributes: JobAttributes { pinned_version: Some(VersionNumber(number)), ..JobAttributes::default() },
        ..jobs(1)
    };
    let mut world = World::new("", &["late"]).submit(pinned(100)).submit(pinned(7)).submit(jobs(2));
    assert_eq!(world.check(&idle_host(2, 0).anonymous("")), "j2_0 j3_0");
    world.app("a").settings.min_version = Some(VersionNumber(100));
    assert_mentions(&world.xml(&idle_host(1, 0).anonymous("")), &["a has no usable version in app_info.xml"]);
    assert_mentions(&world.xml(&idle_host(1, 0).anonymous("<app_name>typo</app_name>")), &["names the app \"typo\""]);
}
