//! Tests `submit` and `batch fetch`.

use crate::support::host::Host;
use crate::support::http::all;
use crate::support::project::{Backend, Project, expect, signal};
use crate::support::visitor::Visitor;
use crate::support::{assert_mentions, wait_until, without_runs};
use muster_project::operations;
use muster_protocol::BatchId;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::process::Stdio;

on_both_databases!(
    an_interrupted_submission_leaves_nothing,
    tasks_added_to_a_batch_continue_its_numbering,
    a_task_that_is_added_while_its_batch_is_retired_is_cancelled,
    a_batch_keeps_its_name,
);

#[test]
fn a_bad_submission_is_refused_with_the_reason_and_creates_nothing() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("in.txt", "x");
    project.write("native", "boinc_finish_called");
    project.run("app add native");
    project.run("version add native native");
    for (flags, messages) in [
        ("--app app --input in.txt --input absent.txt", &["absent.txt", "No such file"][..]),
        ("--app app --input project", &["secret key"]),
        ("--app app --input /dev/null", &["not a plain file"]),
        ("--app app --each *.none", &["*.none", "matches no file"]),
        ("--app ap", &["no app \"ap\"", "app, native"]),
        ("--app app --output ../out", &["a path inside the task"]),
        ("--app app --input stderr.txt=in.txt", &["keeps that name", "NAME=PATH"]),
        ("--app app --input in.txt --output IN.txt", &["two files"]),
        ("--app app --output app.sh", &["two files"]),
        ("--app app --quorum 3 --replicas 2", &["--quorum 3", "--replicas 2"]),
        ("--app app --input in.txt --disk 1B", &["--disk is below"]),
        ("--app app --app-version 2.00", &["no version 2.00"]),
        ("--app app --size-class 0", &["--size-classes"]),
        ("--app app --target-host 9", &["no host 9"]),
        ("--app app --target-team none", &["no team"]),
        ("--app app --fpops 10 --fpops-bound 5", &["--fpops-bound"]),
        ("--app app --batch 7", &["no batch 7"]),
        ("--app native --stdout out", &["--wrap"]),
        ("--app native -- a<b", &["a<b", "--wrap"]),
    ] {
        assert_mentions(&project.refusal(&format!("submit {flags}")), messages);
    }
    for (flags, word) in
        [("-n 0", "--ntasks"), ("--disk 100", "unit"), ("--deadline soon", "7d"), ("--fpops nan", "3.6e12")]
    {
        assert_mentions(&expect(&mut project.command(&format!("submit --app app {flags}")), 2).1, &[word]);
    }
    assert_eq!(project.sql("SELECT id FROM jobs UNION ALL SELECT id FROM batches"), 0);
    let (printed, notes) = expect(&mut project.command("submit --app app"), 0);
    assert_eq!((printed.as_str(), notes.lines().count()), ("1\n", 1));
    assert_mentions(&notes, &["no host is active"]);
}

fn an_interrupted_submission_leaves_nothing(backend: Backend) {
    let project = Project::with_app(backend);
    let interrupt = |stop_signal| {
        let mut submit = project.command("submit --app app -n 5000000").stderr(Stdio::null()).spawn().unwrap();
        wait_until("some jobs to be written", || project.sql("SELECT 1 FROM jobs LIMIT 1") == 1);
        signal(&submit, stop_signal);
        assert!(!submit.wait().unwrap().success());
    };
    let left = "SELECT id FROM jobs UNION SELECT id FROM batches UNION SELECT id FROM instances \
                UNION SELECT id FROM queues UNION SELECT job_id FROM queue_entries LIMIT 1";
    interrupt(Signal::INT);
    assert_eq!(project.sql(left), 0);

    interrupt(Signal::KILL);
    let server = project.serve();
    assert_eq!(all(&Host::of_user(&project.url, "ann").call(1), "result").len(), 0);
    let status = project.json("status");
    assert_eq!([&status["workunits"]["total"], &status["results"]["unsent"]], [0, 0]);
    assert!(project.list("batch list").is_empty() && project.list("result list").is_empty());
    project.run("audit");

    drop(server);
    project.sql("UPDATE submissions SET touched_at = 0");
    project.serve().await_log("never finished");
    assert_eq!(project.sql(left), 0);
}

#[test]
fn a_retired_batch_takes_no_more_tasks() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app --quorum 1 --output out");
    let _server = project.serve();
    Host::of_user(&project.url, "ann").answer("done");
    project.run("batch wait 1");
    project.run("batch retire 1 --force");
    assert_mentions(&project.refusal("submit --app app --quorum 1 --batch 1"), &["batch 1 is retired"]);
}

fn a_task_that_is_added_while_its_batch_is_retired_is_cancelled(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app --quorum 1 --output out");
    let _server = project.serve();
    Host::of_user(&project.url, "ann").answer("done");
    project.run("batch wait 1");
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let opened = muster_project::Project::open(&project.path("project"), |_| {}).await.unwrap();
        let finished = opened.database.read().await.unwrap().batch(BatchId(1)).await.unwrap().unwrap();
        project.run("submit --app app --quorum 1 --output out --batch 1");
        operations::retire(&opened, &finished).await.unwrap();
        opened.database.close().await;
    });
    assert_eq!((project.states(), &project.json("batch list")["retired"]), ("valid not_needed".into(), &true.into()));
    project.run("audit");
}

fn a_batch_keeps_its_name(backend: Backend) {
    let project = Project::with_app(backend);
    project.write("workflow.toml", "[[action]]\nname = 'relax'\napp = 'app'\n");
    for options in ["--app app --name '<b>été'", "--file workflow.toml", "--app app", "--file workflow.toml --batch 1"]
    {
        project.run(&format!("submit {options}"));
    }
    for name in ["' '", "'two\nlines'", &"x".repeat(255)] {
        assert_mentions(&project.refusal(&format!("submit --app app --name {name}")), &["one line of 1 to 254 bytes"]);
    }
    let names = Value::from_iter(project.list("batch list").iter().map(|batch| batch["name"].clone()));
    assert_eq!(names, json!(["<b>été", "relax", null]));
    assert_mentions(&project.run("batch show 1"), &["Batch 1 (<b>été) of app"]);
    let _server = project.serve();
    let mut admin = Visitor::admin(&project);
    for page in ["admin/batches", "admin/batches/1"].map(|route| admin.page(route)) {
        assert!(page.contains("&lt;b&gt;été") && !page.contains("<b>été"), "{page}");
    }
}

fn tasks_added_to_a_batch_continue_its_numbering(backend: Backend) {
    let project = Project::with_app(backend);
    project.write("=data/b.txt", "second");
    project.write("=data/a, 1.txt", "first");
    project.write("=data/.hidden", "");
    project.run("submit --app app --quorum 1 --each in==data --output out -- -x {}");
    assert_eq!(project.json("submit --app app --quorum 1 --batch 1 -- {}")["batch"], 1);
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let reply = host.call(3);
    assert_eq!(all(&reply, "wu_name"), ["app_1_0", "app_1_1", "app_1_2"]);
    assert_mentions(&reply, &[&muster_protocol::md5_hex("first"), "<open_name>in</open_name>"]);
    host.compute(&host.held[0].clone(), "answer");
    host.call(0);
    project.await_states("valid in_progress in_progress");

    project.run("batch fetch 1 --to out --partial");
    let index = "task,state,input,arguments\n0,validated,\"'=data/a, 1.txt\",'-x 0\n1,unfinished,'=data/b.txt,'-x 1\n2,unfinished,,2\n";
    assert_eq!(without_runs(&project.read("out/index.csv")), index);
    project.write("out/0/out", "edited");
    project.run("batch fetch 1 --to out --partial");
    assert_eq!(project.read("out/0/out"), "answer");
    assert_mentions(&project.refusal("batch wait 1 --timeout 1s"), &["--timeout"]);
}
