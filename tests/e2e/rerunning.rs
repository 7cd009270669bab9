//! Tests running validated tasks again, and finishing an interrupted cancellation, retirement or retry.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect};
use crate::support::{assert_mentions, http, wait_until};
use serde_json::{Value, json};
use std::fs;

on_both_databases!(
    the_tasks_of_a_cheat_run_again,
    a_retry_finds_errors_and_disagreements_among_healthy_tasks,
    a_server_finishes_an_interrupted_cancel_and_retirement
);

fn counts(project: &Project, batch: u32, keys: &[&str]) -> Vec<Value> {
    let details = project.json(&format!("batch show {batch}"));
    keys.iter().map(|key| details[key].clone()).collect()
}

fn the_tasks_of_a_cheat_run_again(backend: Backend) {
    let project = Project::with_app(backend);
    project.write("in", "data");
    project.run("submit --app app -n 3 --input in --output out");
    let _server = project.serve();
    let [mut cheat, mut partner, mut honest, mut other] = Host::of_new_users(&project.url);
    cheat.answer("WRONG");
    partner.answer("WRONG");
    honest.answer("right");
    other.answer("right");
    cheat.answer("WRONG");
    let running = honest.take();
    project.await_states("valid valid valid valid unchecked in_progress");
    project.run("batch fetch 1 --to got --partial");
    assert_eq!(project.read("got/0/out"), "WRONG");
    project.run("delete-files");
    let credit = project.json("status")["credit"].clone();

    assert_eq!(project.json("batch retry 1 --user 1"), json!({"batch": 1, "retried": 2, "reopened": 0, "left": 0}));
    assert_eq!(project.states(), "valid valid unsent unsent valid valid never_checked in_progress unsent");
    assert_eq!(counts(&project, 1, &["state", "validated"]), [json!("running"), json!(1)]);
    assert_eq!(project.json("status")["credit"], credit);
    assert_eq!(project.json(&format!("batch retry 1 --host {}", partner.id))["retried"], 0);
    project.run("audit");

    honest.compute(&running, "right");
    honest.answer("right");
    (0..2).for_each(|_| other.answer("right"));
    project.run("batch wait 1");
    project.run("batch fetch 1 --to got");
    assert_eq!([0, 1, 2].map(|task| project.read(&format!("got/{task}/out"))), ["right"; 3]);
    assert_eq!(project.json(&format!("batch retry 1 --host {}", honest.id))["retried"], 3);
    project.run("audit");
}

fn a_retry_finds_errors_and_disagreements_among_healthy_tasks(backend: Backend) {
    let project = Project::with_app(backend);
    // A third replica is waiting already, so the disagreement makes no new instance.
    project.run("submit --app app --output out --replicas 3 --quorum 2");
    project.run("submit --app app --output out -n 2 --batch 1");
    let _server = project.serve_without_workers();
    let [mut one, mut other] = Host::of_new_users(&project.url);
    one.answer("one");
    other.answer("other");
    let task = one.take();
    one.finish(&task, 1, "");
    one.call(0);
    project.run("validate");
    assert_eq!(project.states(), "inconclusive inconclusive unsent failed unsent unsent unsent unsent");
    assert_eq!(project.json("batch retry 1")["reopened"], 2);
    project.run("audit");
}

#[test]
fn a_large_batch_is_retired_before_all_its_files_are_released() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 2100 --quorum 1");
    project.run("batch retire 1");
    let unreleased = || project.sql("SELECT 1 FROM jobs WHERE NOT outputs_released");
    assert_eq!((counts(&project, 1, &["cancelled", "retired"]), unreleased()), (vec![json!(2100), json!(true)], 2100));
    for line in ["status", "batch remove 1", "audit", "delete-files"] {
        project.run(line);
    }
    assert_eq!(unreleased(), 0);
}

fn trusted_project_with_answers(submit: &str, answers: &[&str]) -> (Project, crate::support::project::Server, Host) {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.configure("<max_inline_output>0</max_inline_output>");
    project.add_app("app", "true");
    project.run("submitter add ada");
    project.run(submit);
    let server = project.serve();
    let mut host = Host::with_key(&project.url, project.json("user add me@example.org")["key"].as_str().unwrap(), "pc");
    answers.iter().for_each(|answer| host.answer(answer));
    (project, server, host)
}

#[test]
fn a_task_whose_output_is_lost_runs_again() {
    let (project, _server, mut host) =
        trusted_project_with_answers("submit --app app -n 2 --output out", &["kept", "lost"]);
    project.run("batch wait 1");
    let stored = project.files("project/files/upload");
    fs::remove_file(stored.iter().find(|path| fs::read(path).unwrap() == b"lost").unwrap()).unwrap();
    project.refusal("audit");
    assert_mentions(&project.refusal("batch retry 1 --task 2"), &["has no task 2"]);
    assert_eq!(project.json("batch retry 1 --task 1")["retried"], 1);
    project.run("audit");
    host.answer("found");
    ["batch wait 1", "batch fetch 1 --to got", "audit --contents"].iter().for_each(|line| _ = project.run(line));
    assert_eq!([project.read("got/0/out"), project.read("got/1/out")], ["kept", "found"]);
}

#[test]
fn a_submitter_runs_a_bad_versions_tasks_again_through_the_api() {
    let (project, _server, mut host) =
        trusted_project_with_answers("submit --app app -n 2 --output out --as ada", &["bad"]);
    project.run("version add app app.sh --wrap");
    host.answer("good");
    project.run("batch wait 1");
    project.run("submitter add bob");
    let [ada, bob] =
        ["ada", "bob"].map(|name| project.run(&format!("token create --submitter {name}")).trim().to_owned());
    let remote = |token: &str, options: &str, status| {
        let mut command = project.command(&format!("--server {} batch retry 1 {options}", project.url));
        let (printed, said) = expect(command.env("MUSTER_TOKEN", token), status);
        printed + &said
    };
    assert_mentions(&remote(&bob, "--task 0", 1), &["there is no batch 1"]);
    assert_mentions(&remote(&ada, "--host 1", 1), &["only operators"]);
    assert_mentions(&remote(&ada, "--user 1", 1), &["only operators"]);
    assert_mentions(&remote(&ada, "--version 3.00", 1), &["has no version 3.00"]);

    // A call with no body retries the failed tasks, and a call with a mistyped key is refused.
    let post = |body: &str| {
        let headers = format!("Authorization: Bearer {ada}\r\n");
        http::try_send(&format!("{}api/v1/batches/1/retry", project.url), &headers, Some(body.as_bytes()))
            .unwrap()
            .status
    };
    assert_eq!(
        ["", "null", r#"{"task": [0]}"#, r#"{"tasks": [0], "version": "1.00"}"#].map(post),
        [200, 200, 400, 400]
    );

    assert_mentions(&remote(&ada, "--version 1.00", 0), &["1 task of batch 1 will run again"]);
    host.answer("good");
    ["batch wait 1", "batch fetch 1 --to got", "audit"].iter().for_each(|line| _ = project.run(line));
    assert_eq!([project.read("got/0/out"), project.read("got/1/out")], ["good"; 2]);
}

/// Runs a command and makes it fail once it has changed the batch's first 2,048 tasks.
fn interrupt(project: &Project, batch: u32, line: &str) {
    project.forbid_when("UPDATE", "jobs", &format!("NEW.batch_id = {batch} AND NEW.task = 2050"));
    project.refusal(line);
    project.allow();
}

fn a_server_finishes_an_interrupted_cancel_and_retirement(backend: Backend) {
    let project = Project::with_app(backend);
    for (batch, verb) in [(1, "cancel"), (2, "retire")] {
        project.run("submit --app app -n 2100 --quorum 1");
        interrupt(&project, batch, &format!("batch {verb} {batch}"));
        assert_eq!(counts(&project, batch, &["cancelled", "retired"]), [json!(2048), json!(false)]);
    }
    let _server = project.serve_without_workers();
    wait_until("the cancel to end", || counts(&project, 1, &["cancelled"]) == [2100]);
    wait_until("the retirement to end", || {
        counts(&project, 2, &["cancelled", "retired"]) == [json!(2100), json!(true)]
    });
    assert_eq!(project.sql("SELECT 1 FROM queue_entries"), 0);
    project.run("audit");
}

#[test]
fn a_server_finishes_an_interrupted_retry() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 2100 --quorum 1");
    project.sql("UPDATE jobs SET failures = 2, assimilated = TRUE");
    project.sql("UPDATE instances SET state = 'not_needed'");
    project.sql("UPDATE batches SET failed = tasks, assimilated = tasks, unsent = 0");
    interrupt(&project, 1, "batch retry 1");
    assert_eq!(counts(&project, 1, &["failed"]), [52]);
    let _server = project.serve_without_workers();
    wait_until("the retry to end", || counts(&project, 1, &["failed"]) == [0]);
    assert_eq!(project.json("status")["results"]["unsent"], 2100);
    project.run("audit");
}

#[test]
fn an_optional_output_that_the_new_answer_lacks_leaves_the_fetched_folder() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app --quorum 1 --output out --output extra --optional extra");
    let _server = project.serve();
    let [mut cheat, mut honest] = Host::of_new_users(&project.url);
    cheat.answer("wrong");
    project.run("batch wait 1");
    project.run("batch fetch 1 --to results");
    project.run("batch retry 1 --host 1");
    let mut task = honest.take();
    task.outputs.truncate(1);
    honest.compute(&task, "right");
    honest.call(0);
    project.run("batch wait 1");
    project.run("batch fetch 1 --to results");
    assert_eq!([project.read("results/0/out"), project.read("results/0/extra.~1~")], ["right", "wrong"]);
    assert!(!project.path("results/0/extra").exists());
}
