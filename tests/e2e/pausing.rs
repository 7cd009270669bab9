//! Tests that a batch or version whose first results all fail is paused, and that every stalled batch is reported.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect};
use crate::support::visitor::Visitor;
use crate::support::{assert_mentions, eventually};

on_both_databases!(a_failing_batch_is_paused_until_it_has_a_new_version, a_broken_new_version_is_paused_in_every_batch);

const STDERR: &str = "libfold.so: cannot open shared object file";

/// Makes the hosts fail their tasks, a few at a time, until they get no more or `limit` have failed. Returns the count.
fn fail_up_to(hosts: &mut [Host], limit: usize) -> usize {
    let mut failed = 0;
    loop {
        let before = failed;
        for host in hosts.iter_mut() {
            host.call(3);
            for task in host.held.clone() {
                host.finish(&task, 127, STDERR);
                failed += 1;
            }
            host.call(0);
        }
        if failed == before || failed >= limit {
            return failed;
        }
    }
}

/// Makes the hosts return correct results until the batch has ended.
fn work_until_batch_ends(project: &Project, hosts: &mut [Host], batch: u32) {
    let summary = eventually("the batch to end", || {
        for host in hosts.iter_mut() {
            host.call(16);
            host.held.clone().iter().for_each(|task| host.finish(task, 0, ""));
            host.call(0);
        }
        Some(project.json(&format!("batch show {batch}"))).filter(|summary| summary["state"] != "running")
    });
    assert_eq!(summary["validated"], summary["tasks"]);
}

fn a_failing_batch_is_paused_until_it_has_a_new_version(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 50");
    let _server = project.serve();
    let mut hosts = Host::of_new_users::<4>(&project.url);
    let failed = fail_up_to(&mut hosts, 100);
    assert!((36..50).contains(&failed), "{failed} instances were spent");
    assert_mentions(&hosts[0].call(1), &["paused"]);

    let waited = expect(&mut project.command("batch wait 1"), 1).1;
    for report in [project.run("status"), project.run("batch show 1"), waited, Visitor::admin(&project).page("admin")] {
        assert_mentions(&report, &["paused for version 1.00", "results all failed", STDERR]);
    }
    assert_mentions(&project.run("explain --batch 1"), &["paused for version 1.00"]);
    assert_mentions(&project.run("explain --host 1"), &["paused"]);
    assert_eq!(project.json("batch show 1")["paused"], true);
    assert_eq!(project.json("status")["stalled_batches"][0]["batch"], 1);

    // Another batch of the same version is not paused, because the first batch's arguments may be at fault.
    project.run("submit --app app -n 1");
    work_until_batch_ends(&project, &mut hosts, 2);

    project.run("version add app app.sh --wrap");
    work_until_batch_ends(&project, &mut hosts, 1);
    assert!(!project.run("status").contains("paused"));
    project.run("audit");
}

#[test]
fn one_account_cannot_pause_a_batch_of_a_public_project() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 80");
    let _server = project.serve();
    let first = Host::of_user(&project.url, "careless");
    let mut hosts = [Host::with_key(&project.url, &first.key, "second"), first];
    assert!(fail_up_to(&mut hosts, 60) >= 60);
    assert_eq!(project.json("batch show 1")["paused"], false);
    assert!(!project.run("status").contains("paused"));
    Host::of_user(&project.url, "careful").take();
}

#[test]
fn one_computer_with_several_accounts_cannot_pause_a_batch() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 80");
    let _server = project.serve();
    let mut hosts = Host::of_new_users::<3>(&project.url).map(|host| Host { name: "shared".into(), ..host });
    assert!(fail_up_to(&mut hosts, 60) >= 60);
    assert_eq!(project.json("batch show 1")["paused"], false);
}

#[test]
fn one_host_that_claims_success_does_not_prevent_a_pause() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 80");
    let _server = project.serve();
    Host::of_user(&project.url, "liar").answer("");
    assert!((36..50).contains(&fail_up_to(&mut Host::of_new_users::<4>(&project.url), 100)));
    assert_eq!(project.json("batch show 1")["paused"], true);
}

#[test]
fn late_failures_of_the_old_version_do_not_pause_the_new_one() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 80");
    let _server = project.serve();
    let mut hosts = Host::of_new_users::<8>(&project.url);
    hosts.iter_mut().for_each(|host| drop(host.call(12)));
    let fail_all = |host: &mut Host| {
        host.held.clone().iter().for_each(|task| host.finish(task, 127, STDERR));
        host.call(0);
    };
    hosts[..4].iter_mut().for_each(fail_all);
    assert_eq!(project.json("batch show 1")["paused"], true);
    project.run("version add app app.sh --wrap");
    hosts[4..].iter_mut().for_each(fail_all);
    hosts[0].take();
    fail_all(&mut hosts[0]);
    assert_eq!(project.json("batch show 1")["paused"], false);
    hosts[1].take();
}

#[test]
fn a_lone_computer_of_a_lab_is_protected_and_a_retry_goes_on() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.add_app("app", "true");
    project.run("submit --app app -n 130");
    let _server = project.serve();
    let account = project.json("user add me@example.org");
    let mut hosts = [Host::with_key(&project.url, account["key"].as_str().unwrap(), "pc")];
    assert!((36..40).contains(&fail_up_to(&mut hosts, 100)));
    assert_mentions(&expect(&mut project.command("batch wait 1"), 1).1, &["paused for version 1.00", "on host 1"]);

    // The next pause takes twice as many failures, so that a batch can get past first tasks that rightly fail.
    assert_mentions(&project.run("batch retry 1"), &["no longer paused"]);
    assert!((72..76).contains(&fail_up_to(&mut hosts, 100)));

    // The fault may lie with that one computer. Another computer can try, and its success ends the pause.
    let mut other = Host::with_key(&project.url, &hosts[0].key, "laptop");
    other.answer("");
    hosts[0].take();
}

fn a_broken_new_version_is_paused_in_every_batch(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 40 --quorum 1");
    project.run("submit --app app -n 40 --quorum 1");
    let _server = project.serve();
    let mut hosts = Host::of_new_users::<3>(&project.url);
    hosts[0].answer("");
    eventually("an answer", || (project.json("batch show 1")["validated"] == 1).then_some(()));
    project.run("version add app app.sh --wrap");
    assert!((36..50).contains(&fail_up_to(&mut hosts, 100)));
    assert_mentions(
        &project.run("status"),
        &["Version 1.01", "of app is paused in every batch", "Batch 2 of app", STDERR],
    );
    assert_mentions(&expect(&mut project.command("batch wait 2"), 1).1, &["paused in every batch"]);

    project.run("version deprecate app 1.01");
    assert!(!project.run("status").contains("paused"));
    work_until_batch_ends(&project, &mut hosts, 2);
    project.run("audit");
}

#[test]
fn status_and_the_dashboard_name_every_stalled_batch() {
    let project = Project::with_app(Backend::Sqlite);
    for options in
        ["--quorum 1", "--quorum 1 --urgency 0", "--quorum 1 --mem 900G", "--quorum 2", "--quorum 1 --mem 900G"]
    {
        project.run(&format!("submit --app app {options}"));
    }
    assert_mentions(&project.run("status"), &["Batch 1 of app: No computer is active"]);
    let _server = project.serve();
    Host::of_user(&project.url, "user").call(0);
    let status = project.run("status");
    assert_mentions(
        &status,
        &[
            "Batch 2 of app: The batch is on hold",
            "Batch 3 of app: No active host",
            "Batch 4 of app: Quorum 2",
            "Batch 5 of app: No active host",
        ],
    );
    let dashboard = Visitor::admin(&project).page("admin");
    assert_mentions(&dashboard, &["Batch 2 of app", "The batch is on hold", "No active host", "Quorum 2 needs"]);
    assert!(!status.contains("Batch 1") && !dashboard.contains("Batch 1 of"));
}
