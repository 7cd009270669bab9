//! Tests that instances go to hosts whose answers can be compared, and that no job waits for a host that is not there.

use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const CPU: VersionKind = VersionKind(VersionId(1));
const GPU: VersionKind = VersionKind(VersionId(2));
const RADEON: VersionKind = VersionKind(VersionId(3));

/// Builds a project in which the CPU and the NVIDIA GPU are known to differ. Each kind has the given active users.
fn diverging(count: usize, users: [&[i64]; 3]) -> World {
    let options = "<one_result_per_user_per_wu/><max_wus_to_send>1000</max_wus_to_send><ignore_delay_bound/>";
    let mut world = World::new(options, &["", "gpu", "radeon"]);
    (0..4).for_each(|_| world.app("a").divergences.record_pair(CPU, GPU, false));
    let partner = |&user: &i64| AlternativeHost {
        owner: InstanceOwner::User(UserId(user)),
        origin: HostOrigin::default(),
        is_proven: true,
    };
    world.partners = [CPU, GPU, RADEON].into_iter().zip(users.map(|it| it.iter().map(partner).collect())).collect();
    world.submit(TestSubmission { quorum: 2, cost: Cost { disk: 1, ..COST }, ..jobs(count) })
}

fn on_cpu(id: i64) -> TestRequest {
    host(id).cpu(0.0, 1)
}

fn on_gpu(id: i64) -> TestRequest {
    idle_host(0, 1).with_id(id)
}

fn hungry_gpu(id: i64) -> TestRequest {
    host(id).device("nvidia", 1, 1e9, 1)
}

#[test]
fn jobs_stay_in_their_queue_until_kinds_diverge_or_if_the_admin_chose_a_validator() {
    let changes: [fn(&mut App); 2] =
        [|app| app.divergences = Divergences::default(), |app| app.processing.exact = true];
    for change in changes {
        let mut world = diverging(1, [&[2, 3], &[1, 4], &[]]);
        change(world.app("a"));
        assert_eq!([world.check(&on_gpu(10)), world.check(&on_cpu(20))], ["j1_0:gpu", "j1_1"]);
        assert_eq!(world.job(1).progress.lane, Lane::default());
    }
}

#[test]
fn a_job_waits_for_its_kind_for_a_quarter_of_its_deadline() {
    let mut world = diverging(2, [&[2, 3], &[1, 4], &[]]);
    assert_eq!(world.count(&hungry_gpu(10)), 2);
    world.now = world.now + 5 * HOUR;
    assert_mentions(&world.check(&on_cpu(20)), &["another platform or device", "60.0 min"]);
    assert_eq!(world.check(&on_gpu(40)), "j1_1:gpu");
    world.now = world.now + HOUR;
    assert_eq!(world.check(&on_cpu(20)), "j2_1");
}

#[test]
fn a_job_without_a_partner_of_its_kind_goes_to_one_that_may_agree_and_else_to_anyone() {
    let mut world = diverging(2, [&[2, 3], &[1], &[5]]);
    assert_eq!(world.count(&hungry_gpu(10)), 2);
    assert_eq!(world.count(&on_cpu(20)), 0);
    assert_eq!(world.check(&host(50).device("amd", 1, 0.0, 1)), "j1_1:radeon");
    world.partners.remove(&RADEON);
    assert_eq!(world.check(&on_cpu(20)), "j2_1");
}

#[test]
fn a_host_takes_a_slower_version_whose_answer_can_be_compared() {
    let mut world = diverging(1, [&[2, 3], &[], &[]]);
    let faster = VersionKind(world.add_version("a", 100, "static_avx").id);
    world.partners.insert(faster, world.partners[&CPU].clone());
    world.version(4).deprecated = true;
    assert_eq!(world.check(&on_cpu(20)), "j1_0");
    world.version(4).deprecated = false;
    assert_eq!(world.check(&on_cpu(30)), "j1_1");
}

#[test]
fn a_lone_host_gets_a_few_jobs_a_day_unless_it_has_a_partner_or_is_needed() {
    let mut world = diverging(20, [&[2, 3], &[1], &[]]);
    assert_eq!(world.count(&hungry_gpu(10)), 4);
    assert_mentions(&world.check(&hungry_gpu(10)), &["no other active computer could confirm", "4 tasks a day"]);
    world.now = world.now + DAY;
    assert_eq!(world.count(&hungry_gpu(10)), 4);
    for users in [[&[2, 3][..], &[1, 4], &[]], [&[2, 3], &[1], &[5]], [&[2], &[1], &[]]] {
        assert_eq!(diverging(20, users).count(&hungry_gpu(10)), 20, "{users:?}");
    }
}

#[test]
fn a_second_account_on_the_same_network_is_no_partner_while_others_work() {
    let mut world = diverging(20, [&[2, 3], &[1, 4], &[]]);
    world.networks = [(HostId(10), 1), (HostId(40), 1)].into();
    world.partners.get_mut(&GPU).unwrap().iter_mut().for_each(|host| host.origin.network = Some(1));
    assert_eq!(world.count(&hungry_gpu(10)), 4);
    assert_eq!(world.check(&on_cpu(20)), "j1_1");
}

#[test]
fn an_account_with_many_unverified_answers_starts_few_jobs_but_may_join_its_kind() {
    let mut world = diverging(20, [&[2, 3], &[1, 4], &[]]);
    assert_eq!(world.count(&hungry_gpu(10)), 20);
    let sent = world.job(1).instances[0].assignment.clone().unwrap();
    for user in [UserId(1), UserId(4)] {
        let sent = Assignment { user, ..sent.clone() };
        (0..64).for_each(|_| world.app("a").divergences.record_unverified(&sent, Some(GPU), true, Time(0)));
    }
    let mut world = world.submit(TestSubmission { quorum: 2, ..jobs(5) });
    assert_mentions(&world.check(&hungry_gpu(10)), &["could not confirm this account's latest results"]);
    assert_eq!(world.count(&hungry_gpu(40)), 20);
}

#[test]
fn a_long_run_of_jobs_that_wait_for_another_kind_is_read_once() {
    let mut world = diverging(300, [&[2, 3], &[1, 4], &[]]);
    assert_eq!(world.count(&hungry_gpu(10)), 300);
    assert_eq!(world.count(&on_cpu(20)), 0);
    world.pages_read = 0;
    assert_eq!(world.count(&on_cpu(20)), 0);
    assert!(world.pages_read <= 2, "{} pages", world.pages_read);
    assert_eq!(world.count(&hungry_gpu(40)), 300);
}
