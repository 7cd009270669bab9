//! Tests how the host of a request is identified.

use super::*;

#[test]
fn a_host_is_known_by_id_then_by_its_own_id_then_by_its_hardware() {
    let original = host(10).set("rpc_seqno", 5);
    let known = [SchedulerCaller::new(&original.request(), user(1, UserSettings::default()), HostId(10), Time(0)).host];
    let check = |id, request: TestRequest| {
        let request = request.request();
        let user = user(id, UserSettings::default());
        let host =
            known.iter().find(|host| host.matches_id(&request, &user)).or(Host::recognise(&request, &user, &known));
        host.map_or(Recognition::New, |host| SchedulerCaller::known(&request, user.clone(), host, Time(0)).recognition)
    };
    let behind = original.clone().set("rpc_seqno", 4);
    let forgetful = original.clone().set("hostid", 0);
    assert_eq!(check(1, original.clone()), Recognition::ById);
    assert_eq!(check(2, original), Recognition::New);
    assert_eq!(check(1, behind.clone()), Recognition::ByFingerprint);
    assert_eq!(check(1, behind.info("domain_name", "copy")), Recognition::New);
    assert_eq!(check(1, forgetful.clone().info("domain_name", "renamed")), Recognition::Rejoined);
    assert_eq!(check(1, forgetful.clone().info("domain_name", "other").info("p_ncpus", 8)), Recognition::New);
    assert_eq!(check(1, forgetful.clone().info("host_cpid", "new")), Recognition::Rejoined);
    assert_eq!(check(1, forgetful.info("host_cpid", "new").set("allow_multiple_clients", 1)), Recognition::New);
}

#[test]
fn rejoining_abandons_tasks_but_an_old_request_does_not() {
    for (id, state) in [(0, InstanceState::Abandoned), (10, InstanceState::InProgress)] {
        let mut world = World::new("", &[""]).submit(jobs(1));
        let original = idle_host(1, 0).set("rpc_seqno", 5);
        let SchedulerCaller { user, host, .. } = world.caller(&original.request());
        world.serve(&original);
        let request = idle_host(0, 0).set("hostid", id).holding(&[]).request();
        world.round(&[(SchedulerCaller::known(&request, user, &host, world.now), request)]);
        assert_eq!(world.job(1).instances[0].state, state);
    }
}

#[test]
fn statistics_sites_know_a_user_by_a_digest_of_id_and_email() {
    let cross_project_id = "0123456789abcdef0123456789abcdef".into();
    let email = "a@example.org".into();
    let user = User { cross_project_id, email, ..user(1, UserSettings::default()) };
    assert_eq!(user.public_id(), "6816f3ebfe8ced4a8751754b036ffc49");
}
