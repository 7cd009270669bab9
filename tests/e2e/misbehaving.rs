//! Tests the default defences against volunteers who hoard tasks, return junk or check their own results.

use crate::support::assert_mentions;
use crate::support::boinc_project::{BoincInstance, BoincProject, STOCK_DAEMONS};
use crate::support::host::{Host, sign_up};
use crate::support::http::all;
use crate::support::project::{Backend, Project};

on_both_databases!(
    a_new_account_gets_few_tasks_and_an_honest_host_is_full_in_three_rounds,
    many_new_accounts_do_not_hold_a_batch_up,
    a_proven_host_that_takes_every_task_and_vanishes_is_replaced,
    replicas_go_to_another_network_while_an_able_host_is_active_there,
    two_accounts_on_one_computer_do_not_check_each_other,
    the_daily_quota_is_per_account_and_status_names_the_suspect,
    an_imported_account_starts_with_its_history,
);

/// Makes the host ask for as much work as it can get, and returns how many tasks it was sent.
fn take_all(host: &mut Host) -> usize {
    let mut greedy = Host { extra: "<cpu_req_secs>1e7</cpu_req_secs>".into(), ..host.clone() };
    let sent = all(&greedy.call(1), "result").len();
    *host = Host { extra: host.extra.clone(), ..greedy };
    sent
}

/// Computes all tasks that the host holds. Its next call reports them.
fn compute_all(host: &mut Host, answer: &str) {
    host.held.clone().iter().for_each(|task| host.compute(task, answer));
}

/// Makes the host take and compute tasks until it is sent no more, and returns how many it computed.
fn take_and_compute_all(host: &mut Host, answer: &str) -> usize {
    let mut done = 0;
    while let sent @ 1.. = take_all(host) {
        compute_all(host, answer);
        done += sent;
    }
    done
}

/// Gives each host's account `results` valid results.
fn grant_valid_results(project: &Project, hosts: &mut [Host], results: usize) {
    for host in hosts {
        project.run(&format!("submit --app app -n {results} --quorum 1"));
        assert_eq!(take_and_compute_all(host, ""), results);
    }
    project.run("validate");
}

fn let_hours_pass(project: &Project, hours: u32) {
    let millis = format!("{hours} * 3600000");
    project.sql(&format!("UPDATE instances SET sent_at = sent_at - {millis}, returned_at = returned_at - {millis}"));
}

fn validated(project: &Project, batch: u32) -> u64 {
    project.json(&format!("batch show {batch}"))["validated"].as_u64().unwrap()
}

/// Returns a host that calls from `address` through a proxy, which `project` must trust.
fn host_at_address(project: &Project, user: &str, address: &str) -> Host {
    Host { headers: format!("X-Forwarded-For: {address}\r\n"), ..Host::of_user(&project.url, user) }
}

fn a_new_account_gets_few_tasks_and_an_honest_host_is_full_in_three_rounds(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 400 --group 1");
    let _server = project.serve_without_workers();
    let mut boaster = Host { cores: 1000, ..Host::of_user(&project.url, "boaster") };
    assert_eq!(take_all(&mut boaster), 16);
    assert_mentions(
        &boaster.call(1),
        &["this account has reached its limit of tasks in progress (16)", "0 valid so far"],
    );
    assert_eq!(take_all(&mut Host::with_key(&project.url, &boaster.key, "another")), 0);
    assert_mentions(
        &project.run("explain --host 1"),
        &["this account has reached its limit of tasks in progress (16)"],
    );

    let [mut honest, mut partner] =
        ["honest", "partner"].map(|user| Host { cores: 64, ..Host::of_user(&project.url, user) });
    let round = |host: &mut Host| {
        compute_all(host, "");
        take_all(host)
    };
    assert_eq!([0; 4].map(|_| round(&mut honest)), [16, 32, 64, 64], "before any result is valid");
    assert_eq!([0; 3].map(|_| round(&mut partner)), [16, 32, 64]);
    project.run("validate");
    assert_eq!(round(&mut honest), 64 + 48);
    project.run("audit");
}

#[test]
fn a_trusted_project_limits_nobody_and_lets_one_machine_check_itself() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.add_app("app", "true");
    project.run("submit --app app -n 100 --quorum 2 --group 1");
    let _server = project.serve_without_workers();
    for user in ["ann", "bob"] {
        let key = project.json(&format!("user add {user}@example.org"))["key"].take();
        assert_eq!(take_all(&mut Host::with_key(&project.url, key.as_str().unwrap(), "node")), 100);
    }
}

fn many_new_accounts_do_not_hold_a_batch_up(backend: Backend) {
    let project = Project::with_app(backend);
    let _server = project.serve_without_workers();
    let mut honest = ["ann", "bob"].map(|user| Host::of_user(&project.url, user));
    grant_valid_results(&project, &mut honest, 1);
    project.run("submit --app app -n 32");
    let mut sitters = Host::of_new_users::<6>(&project.url);
    assert_eq!(sitters.each_mut().map(take_all), [16, 16, 16, 16, 0, 0]);
    project.run("transition");
    assert_eq!(honest.each_mut().map(take_all), [0, 0]);

    let_hours_pass(&project, 1);
    project.run("transition");
    assert_mentions(&sitters[5].call(16), &["go first to accounts that have valid results"]);
    assert_eq!(take_and_compute_all(&mut honest[0], ""), 4, "a few tasks are enough to learn how long they take");
    for _ in 0..2 {
        project.run("transition");
        assert_eq!(sitters.each_mut().map(take_all), [0; 6]);
        honest.iter_mut().for_each(|host| _ = take_and_compute_all(host, ""));
    }
    project.run("validate");
    assert_eq!(validated(&project, 3), 32);
    project.run("audit");
}

fn a_proven_host_that_takes_every_task_and_vanishes_is_replaced(backend: Backend) {
    let project = Project::with_app(backend);
    let _server = project.serve_without_workers();
    let mut hosts = Host::of_new_users::<3>(&project.url);
    grant_valid_results(&project, &mut hosts[..1], 30);
    let [hoarder, first, second] = &mut hosts;
    first.call(0);
    project.run("submit --app app -n 40");
    assert_eq!(take_all(hoarder), 40);
    assert_eq!(take_and_compute_all(first, ""), 40);
    project.run("transition");
    assert_eq!(take_all(second), 0);
    assert_mentions(
        &project.run("explain --batch 2"),
        &["Host 1 of user 1 holds 40 of its 40", "returned nothing since"],
    );

    let_hours_pass(&project, 1);
    project.run("transition");
    assert_eq!(take_and_compute_all(second, ""), 40);
    project.run("validate");
    assert_eq!(validated(&project, 2), 40);
    project.run("audit");
}

#[test]
fn the_tasks_of_a_proven_host_that_is_still_working_get_no_spares() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let mut hosts = Host::of_new_users::<1>(&project.url);
    grant_valid_results(&project, &mut hosts, 30);
    project.run("submit --app app -n 40 --quorum 1");
    let [host] = &mut hosts;
    assert_eq!(take_all(host), 40);
    let_hours_pass(&project, 1);
    project.run("transition");
    // The host returns one task quickly, so its turnaround is far below the hour for which it has held the others.
    project.sql("UPDATE instances SET sent_at = sent_at + 3600000 WHERE job_id = 31");
    let task = host.held[0].clone();
    host.compute(&task, "");
    host.call(0);
    project.run("transition");
    assert!(!project.states().contains("unsent"));
}

fn replicas_go_to_another_network_while_an_able_host_is_active_there(backend: Backend) {
    let project = Project::with_app(backend);
    project.configure("<trusted_proxy>127.0.0.1</trusted_proxy>");
    let _server = project.serve_without_workers();
    let mut ann = host_at_address(&project, "ann", "2001:db8::1");
    let mut bob = host_at_address(&project, "bob", "2001:db8::2");
    let mut outsider = host_at_address(&project, "cid", "203.0.113.7");
    let mut lab_gets = |tasks: u32, options: &str| {
        project.run(&format!("submit --app app -n {tasks} {options}"));
        [take_and_compute_all(&mut ann, ""), take_and_compute_all(&mut bob, "")]
    };
    assert_eq!(lab_gets(2, ""), [2, 2], "a lab by itself");

    outsider.cores = 1;
    outsider.call(0);
    assert_eq!(lab_gets(2, "-c 2"), [2, 2], "the outsider cannot run these");
    assert_eq!(lab_gets(20, ""), [20, 0]);
    assert_mentions(&bob.call(1), &["sent to this network before", "for a computer elsewhere"]);
    outsider.answer("");

    let_hours_pass(&project, 7);
    assert_eq!(take_and_compute_all(&mut bob, ""), 19, "the outsider has not taken them");
    project.run("submit --app app");
    assert_eq!([take_and_compute_all(&mut ann, ""), take_and_compute_all(&mut bob, "")], [1, 0]);
    project.sql("UPDATE hosts SET contacted_at = contacted_at - 7200000 WHERE id = 3");
    assert_eq!(take_and_compute_all(&mut bob, ""), 1, "the outsider is gone");

    assert_eq!(project.sql("SELECT 1 FROM hosts WHERE network <> 0 AND computer <> 0"), 3);
    for user in ["ann", "cid"] {
        project.run(&format!("user delete {user}@example.org"));
    }
    assert_eq!(project.column("SELECT id FROM hosts WHERE network <> 0 OR computer <> 0"), ["2"]);
    project.run("audit");
}

fn two_accounts_on_one_computer_do_not_check_each_other(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 20 --output out");
    let _server = project.serve_without_workers();
    let keys = ["ann", "bob"].map(|user| sign_up(&project.url, user));
    let mut twins = keys.each_ref().map(|key| Host::with_key(&project.url, key, "pc"));
    assert_eq!(twins.each_mut().map(|host| take_and_compute_all(host, "WRONG")), [20, 0]);
    assert_mentions(&twins[1].call(1), &["possibly under another account; they need another computer"]);
    assert_mentions(&project.run("explain --batch 1"), &["Accounts that share a computer count as one"]);
    assert_eq!(take_and_compute_all(&mut Host::with_key(&project.url, &keys[1], "laptop"), "right"), 20);
    project.run("validate");
    assert_eq!(validated(&project, 1), 0);
}

fn the_daily_quota_is_per_account_and_status_names_the_suspect(backend: Backend) {
    let project = Project::with_app(backend);
    project.configure("<daily_result_quota>3</daily_result_quota>");
    project.run("submit --app app -n 12 --output out");
    let _server = project.serve_without_workers();
    let [mut junk, mut first, mut second] = Host::of_new_users(&project.url);
    junk.cores = 4;
    first.call(0);
    assert_eq!(take_and_compute_all(&mut junk, "junk"), 12);
    project.run("submit --app app -n 5");
    let mut renamed = Host { cores: 4, ..Host::with_key(&project.url, &junk.key, "renamed") };
    assert_mentions(&renamed.call(1), &["this account has been sent its quota of 12 for today"]);

    for host in [&mut first, &mut second] {
        take_and_compute_all(host, "right");
        project.run("validate");
    }
    assert_mentions(&project.run("status"), &["User 1 (user0@example.org) has 12 invalid results and 0 valid"]);
    let suspects = || project.json("status")["suspects"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(suspects().iter().map(|it| it["worst_host"].as_i64())), [Some(junk.id)]);
    project.run(&format!("host set {} --banned", junk.id));
    assert!(suspects().is_empty());
    project.sql("UPDATE account_records SET day = day - 1");
    project.run("submit --app app -n 20");
    assert_eq!(
        take_and_compute_all(&mut renamed, "junk"),
        4,
        "invalid results have cut the next day's quota to one for each core"
    );
}

#[test]
fn claiming_more_cores_does_not_raise_a_new_accounts_daily_quota() {
    let project = Project::with_app(Backend::Sqlite);
    project.configure("<daily_result_quota>3</daily_result_quota>");
    project.run("submit --app app -n 60");
    let _server = project.serve_without_workers();
    assert_eq!(take_and_compute_all(&mut Host { cores: 1000, ..Host::of_user(&project.url, "junk") }, ""), 12);
}

#[test]
fn accounts_with_one_valid_result_do_not_hold_a_batch_up_by_taking_its_spares_too() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let mut hosts = Host::of_new_users::<3>(&project.url).map(|host| Host { flops: "2e7", ..host });
    grant_valid_results(&project, &mut hosts, 1);
    // No host is expected to call, so the batch is not split among them.
    project.sql("UPDATE hosts SET expected_by = 0");
    project.run("submit --app app -n 4 --quorum 1");
    for host in &mut hosts {
        assert_eq!(take_all(host), 4);
        let_hours_pass(&project, 1);
        project.run("transition");
    }
}

#[test]
fn a_class_for_later_ids_gets_its_tasks_from_a_queue_with_gaps() {
    let project = Project::init(Backend::Sqlite, "");
    let class = "<plan_class><name>late</name><min_wu_id>20</min_wu_id></plan_class>";
    project.write("project/plan_class_spec.xml", format!("<plan_classes>{class}</plan_classes>"));
    project.write("app.sh", "#!/bin/sh\n");
    for line in ["app add app", "version add app app.sh --plan-class late"] {
        project.run(line);
    }
    project.add_app("filler", "true");
    project.write_templates("app", &[], "", &[]);
    for id in [1, 7, 13, 19, 25, 31] {
        project.run(&format!("create-work --appname app --wu_name job{id}"));
        project.run("submit --app filler -n 5");
    }
    project.run("app set filler --deprecated");
    let _server = project.serve_without_workers();
    assert_eq!(all(&Host::of_user(&project.url, "ann").call(9), "wu_name"), ["job25", "job31"]);
}

#[test]
fn a_targeted_task_runs_once_if_the_template_of_an_adaptive_app_says_so() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("app set app --adaptive-replication");
    project.write_templates("app", &[], "<min_quorum>1</min_quorum>", &[]);
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    host.call(0);
    project.run("submit --app app --target-user ann@example.org");
    host.answer("");
    project.run("validate");
    assert_eq!(project.states(), "valid");
}

#[test]
fn hosts_on_a_private_network_or_behind_an_unnamed_proxy_do_not_count_as_one_network() {
    let project = Project::with_app(Backend::Sqlite);
    project.configure("<trusted_proxy>127.0.0.1</trusted_proxy>");
    project.run("submit --app app -n 3 --quorum 4");
    let _server = project.serve_without_workers();
    host_at_address(&project, "outsider", "203.0.113.7").call(0);
    for (user, address) in [("ann", "10.0.0.1"), ("bob", "10.0.0.1"), ("cid", "127.0.0.1"), ("dan", "127.0.0.1")] {
        assert_eq!(take_all(&mut host_at_address(&project, user, address)), 3, "{user}");
    }
}

fn an_imported_account_starts_with_its_history(backend: Backend) {
    let old = BoincProject::new(STOCK_DAEMONS);
    old.add_workunit("running", &[BoincInstance::returned("bob", "1"), BoincInstance::held_by("ada")]);
    let (project, _) = old.import(backend);
    project.run("audit");
    project.run("submit --app sum -n 100 --quorum 1 --allow-infeasible");
    let _server = project.serve_without_workers();
    assert_eq!(take_all(&mut Host::of_user(&project.url, "newcomer")), 16);
    assert_eq!(take_all(&mut old.host("ada")), 84);
}
