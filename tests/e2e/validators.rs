//! Tests the built-in validators and adaptive replication.

use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, wait_until};
use std::io::Write;

on_both_databases!(
    numbers_agree_within_the_tolerance,
    the_substr_validator_checks_stderr,
    a_trusted_host_runs_jobs_alone_until_it_errs
);

fn numbers_agree_within_the_tolerance(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("app set app --validator numeric --rtol 1e-3");
    project.run("submit --app app --output out");
    let _server = project.serve();
    let mut hosts = Host::of_new_users::<3>(&project.url);
    hosts[0].answer("energy = 1.002\n");
    hosts[1].answer("energy = 1.0\n");
    project.await_states("inconclusive inconclusive unsent");
    hosts[2].answer("energy=1.0004e0\r\n");
    project.await_states("invalid valid valid");
    project.run("batch fetch 1 --to out");
    assert_eq!(project.read("out/0/out"), "energy = 1.0\n");
}

fn the_substr_validator_checks_stderr(backend: Backend) {
    let project = Project::with_app(backend);
    project.configure("<dont_store_success_stderr/>");
    project.run("app set app --quorum 1 --stderr-string 'all done'");
    project.run("submit --app app");
    let _server = project.serve();
    let mut hosts = Host::of_new_users::<2>(&project.url);
    for (host, (stderr, states)) in
        hosts.iter_mut().zip([("half done", "rejected unsent"), ("it is all done", "rejected valid")])
    {
        let task = host.take();
        host.finish(&task, 0, stderr);
        host.call(0);
        project.await_states(states);
    }
}

fn a_trusted_host_runs_jobs_alone_until_it_errs(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("app set app --adaptive-replication");
    project.run("submit --app app -n 40");
    let _server = project.serve();
    let [mut host, mut partner] = Host::of_new_users(&project.url);
    let instances_of = |job: &str| project.list("result list").iter().filter(|it| it["workunit_name"] == job).count();
    for round in 1..=10 {
        host.answer("");
        partner.answer("");
        wait_until("both to be valid", || project.json("status")["results"]["valid"] == 2 * round);
    }
    // One job in ten is still checked.
    let alone = (0..20).map(|_| host.take()).find(|task| instances_of(&task.job) == 1).unwrap();
    host.compute(&alone, "");
    host.call(0);
    wait_until("it to be valid alone", || project.json("status")["results"]["valid"] == 21);

    let failing = host.take();
    host.finish(&failing, 1, "");
    host.call(0);
    assert_eq!(instances_of(&host.take().job), 2);
}

#[test]
fn one_error_uses_up_a_hosts_daily_quota_in_a_punitive_app() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 5");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "user");
    let mut fail_and_ask = || {
        let task = host.take();
        host.finish(&task, 1, "");
        host.call(1)
    };
    assert_mentions(&fail_and_ask(), &["<result>"]);
    project.run("app set app --punitive");
    assert_mentions(&fail_and_ask(), &["quota"]);
}

fn gzipped(text: &str, time: u32) -> Vec<u8> {
    let mut encoder = flate2::GzBuilder::new().mtime(time).write(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzip_headers_are_ignored() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("app set app --gzip");
    project.run("submit --app app --replicas 4 --output out.gz");
    let _server = project.serve_without_workers();
    let answers = [b"not gzip at all".into(), gzipped("other", 1), gzipped("same", 2), gzipped("same", 3)];
    Host::of_new_users::<4>(&project.url).iter_mut().zip(answers).for_each(|(host, answer)| host.answer(answer));
    project.run("validate");
    assert_eq!(project.states(), "rejected invalid valid valid");
}

#[test]
fn a_log_may_differ_and_a_missing_optional_output_is_not_an_empty_one() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app --replicas 3 --output log --output extra --no-validate log --optional extra");
    let _server = project.serve_without_workers();
    for (host, writes_extra) in Host::of_new_users::<3>(&project.url).iter_mut().zip([true, false, false]) {
        assert_mentions(&host.call(1), &["<optional/>"]);
        let task = host.held[0].clone();
        host.upload(&task.outputs[0].upload(host.name.as_bytes(), 0));
        if writes_extra {
            host.upload(&task.outputs[1].upload(b"", 0));
        }
        host.finish(&task, 0, "");
        host.call(0);
    }
    project.run("validate");
    assert_eq!(project.states(), "invalid valid valid");
    assert_eq!(project.json("batch fetch 1 --to out")["files"], 1);
    project.run("audit");
}

#[test]
fn options_that_cannot_work_are_refused_and_change_nothing() {
    let project = Project::with_app(Backend::Sqlite);
    let before = project.run("app list --json");
    for (options, advice) in [
        ("--validator script", "--init-script"),
        ("--validator substr", "--stderr-string"),
        ("--validator bitwise --rtol 0.1", "for the numeric validator"),
        ("--rtol 5", "below 1"),
        ("--cushion 5", "--generator"),
        ("--assimilator \"'unclosed\"", "quote"),
    ] {
        assert_mentions(&project.refusal(&format!("app set app {options}")), &[advice]);
    }
    assert_mentions(&project.refusal("submit --app app --optional out"), &["with --output too"]);
    assert_eq!(project.run("app list --json"), before);
}
