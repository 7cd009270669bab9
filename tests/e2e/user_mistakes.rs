//! Tests that a newcomer's mistakes are caught early, and that failed tasks are explained and can run again.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect};
use serde_json::json;

on_both_databases!(a_lone_computer_reruns_its_failed_tasks_after_a_fix);

fn trusted_project(backend: Backend) -> Project {
    let project = Project::init(backend, "--trusted");
    project.add_app("app", "true");
    ["a", "b", "c"].iter().for_each(|name| project.write(&format!("data/{name}.txt"), name));
    project
}

fn a_lone_computer_reruns_its_failed_tasks_after_a_fix(backend: Backend) {
    let project = trusted_project(backend);
    project.run("submit --app app --each data --output log --output out");
    let _server = project.serve();
    let mut host = Host::with_key(&project.url, project.json("user add me@example.org")["key"].as_str().unwrap(), "pc");
    let tasks = [(); 3].map(|()| host.take());
    host.finish(&tasks[0], 1, "Traceback\nValueError: 'NA'");
    host.finish(&tasks[1], 1, "Traceback\nZeroDivisionError: division by zero");
    host.finish(&tasks[2], 0, &format!("<file_name>{}</file_name><error_code>-161", tasks[2].outputs[1].name));
    host.reports[2].1 = host.reports[2].1.replace("<state>5", "<state>3");
    host.call(1);
    assert!(host.held.is_empty());
    assert_mentions(
        &project.run("batch show 1"),
        &[
            "has already had 3 tasks of it",
            "run `muster batch retry 1`",
            "1 attempt failed, such as task 0 (data/a.txt) on host 1 with version 1.00",
            "| ZeroDivisionError",
            "did not write the output out",
        ],
    );
    assert_mentions(&expect(&mut project.command("batch fetch 1 --to got"), 1).1, &["3 tasks", "got/failures"]);
    assert_mentions(&project.read("got/failures/1.txt"), &["status 1", "\nZeroDivisionError: division by zero\n"]);

    project.run("version add app app.sh --wrap");
    assert_eq!(project.json("batch retry 1"), json!({"batch": 1, "retried": 0, "reopened": 3, "left": 0}));
    project.run("audit");
    (0..3).for_each(|_| host.answer("right"));
    ["batch wait 1", "batch fetch 1 --to got", "audit"].iter().for_each(|line| _ = project.run(line));
    assert_eq!((project.read("got/2/out"), project.files("got/failures").len()), ("right".into(), 0));
}

#[test]
fn a_retry_lets_no_volunteer_form_a_quorum_alone() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app --output out");
    let _server = project.serve();
    let [mut failing, mut answering] = Host::of_new_users(&project.url);
    let task = failing.take();
    answering.answer("1");
    failing.finish(&task, 1, "");
    failing.call(0);
    assert_eq!(project.json("batch retry 1")["reopened"], 1);
    assert_mentions(&answering.call(1), &["they need another volunteer"]);
    failing.answer("1");
    project.await_states("failed valid valid");
}

#[test]
fn mistakes_in_a_submission_are_reported_before_any_task_runs() {
    let project = trusted_project(Backend::Sqlite);
    project.write("data/more/d.txt", "d");
    let said = |options: &str, status| expect(&mut project.command(&format!("submit --app app {options}")), status).1;
    assert_mentions(&said("--each data -- {input}", 0), &["nothing that the program writes", "1 folder"]);
    assert_mentions(&said("--output 'out_{}'", 1), &["not filled in"]);
    assert_mentions(&said("--each data/a.txt data/b.txt", 2), &["quote a pattern"]);
    assert_mentions(&said("--array 1-9", 2), &["-n N"]);
    assert_mentions(&expect(&mut project.command("app set app --beta false"), 2).1, &["--beta=false"]);

    let options = "submit --app app --each 'data/*.txt' --stdout out --cpus-per-task 1 --time 1-00:00:30";
    let preview = project.json(&format!("{options} --dry-run -- -i {{input}} {{}}"));
    assert_eq!(preview["example"], json!({"arguments": ["-i", "a.txt", "0"], "inputs": ["a.txt"], "outputs": ["out"]}));
    assert_eq!(preview["request"]["time_limit_seconds"], 86_430);
    project.run(&format!("{options} -- {{input}}"));
    project.run("batch fetch 2 --to got --partial");
    assert_mentions(&project.read("got/index.csv"), &["arguments,version", "\n2,unfinished,data/c.txt,c.txt,,"]);
}

#[test]
fn a_host_is_told_which_device_the_tasks_need_and_explanations_ignore_banned_hosts() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("version add app app.sh --wrap --plan-class cuda");
    project.run("submit --app app --gpu-type nvidia --output out");
    let _server = project.serve();
    let [mut host, mut banned] = Host::of_new_users(&project.url);
    assert_mentions(&host.call(1), &["NVIDIA GPU"]);
    banned.call(0);
    project.run("host set 2 --banned");
    assert_mentions(&project.run("batch show 1"), &["The nearest is host 1"]);
    let refusal = project.refusal("submit --app app --gpu-type intel_gpu --output out");
    assert!(refusal.contains("a device of that kind") && !refusal.contains("NVIDIA"), "{refusal}");
}
