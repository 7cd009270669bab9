//! Tests the life cycle of jobs from submission to credit, with scripted hosts.

use crate::support::host::Host;
use crate::support::http::{all, first};
use crate::support::project::{Backend, Project, expect};
use crate::support::{assert_mentions, without_runs};
use serde_json::json;

on_both_databases!(
    a_wrong_answer_is_outvoted_and_unpaid,
    an_overdue_instance_is_replaced_and_still_paid_if_it_comes,
    a_task_that_keeps_failing_fails_its_batch_but_not_the_other_tasks,
    cancelling_aborts_what_runs_and_keeps_what_is_done,
    a_task_whose_reply_was_lost_is_sent_again,
    workers_left_out_of_serve_run_as_commands,
    a_user_skips_many_replicas_of_their_own_jobs_and_another_user_gets_them_all,
);

fn a_wrong_answer_is_outvoted_and_unpaid(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app --output out");
    let _server = project.serve();
    let [mut liar, mut first_honest, mut second_honest] = Host::of_new_users(&project.url);
    liar.answer("wrong");
    assert_mentions(&liar.call(1), &["need another volunteer"]);
    first_honest.answer("right");
    project.await_states("inconclusive inconclusive unsent");
    let task = second_honest.take();
    second_honest.compute(&task, "right");
    let mut replay = second_honest.clone();
    second_honest.call(0);
    project.run("batch wait 1");
    assert_eq!(all(&replay.call(0), "result_ack").len(), 1);

    project.run("batch fetch 1 --to out");
    assert_eq!(project.read("out/0/out"), "right");
    let results = project.list("result list --batch 1");
    let credit = results[1]["granted_credit"].as_f64().unwrap();
    let codes = |index: usize| {
        json!(["server_state", "outcome", "validate_state", "granted_credit"].map(|key| &results[index][key]))
    };
    assert_eq!([codes(0), codes(2)], [json!([5, 1, 2, 0.0]), json!([5, 1, 1, credit])]);
    for listing in ["user list", "host list"] {
        assert_eq!(
            project.list(listing).iter().map(|it| &it["total_credit"]).collect::<Vec<_>>(),
            [0.0, credit, credit]
        );
    }
    assert!(credit > 0.0 && first(&first_honest.call(0), "user_total_credit") == format!("{credit:.6}"));
    let expected = json!({
        "workunits": {"total": 1, "validated": 1, "assimilated": 1, "failed": 0, "cancelled": 0},
        "results": {"unsent": 0, "in_progress": 0, "pending": 0, "disagreed": 0, "valid": 2, "invalid": 1, "error": 0, "no_reply": 0},
        "purged": 0, "troubles": [], "held_apps": [], "stalled_batches": [], "paused_versions": [], "suspects": [],
        "users": 3, "hosts": 3, "credit": 2.0 * credit,
        "resources": {"cpu": true, "nvidia": false, "amd": false, "intel_gpu": false, "apple_gpu": false},
    });
    let mut status = project.json("status --app app");
    // The deleter may not have deleted the redundant outputs yet, so the space in use varies.
    status.as_object_mut().unwrap().remove("space");
    assert_eq!(status, expected);
    assert_eq!(project.list("result list --host 3").len(), 1);
    project.run("audit");
}

fn an_overdue_instance_is_replaced_and_still_paid_if_it_comes(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app --quorum 1 --output out --deadline 1s");
    let _server = project.serve();
    let [mut slow, mut prompt] = Host::of_new_users(&project.url);
    let task = slow.take();
    project.await_states("no_reply unsent");
    prompt.answer("42");
    project.run("batch wait 1");
    assert_mentions(&slow.call(0), &["<result_abort_if_not_started>"]);
    slow.compute(&task, "42");
    slow.call(0);
    crate::support::wait_until("both to be valid", || project.states().starts_with("valid valid"));
    let users = project.list("user list");
    assert_eq!(users[0]["total_credit"], users[1]["total_credit"]);
    project.run("audit");
}

fn a_task_that_keeps_failing_fails_its_batch_but_not_the_other_tasks(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 2 --quorum 1 --output out -- {}");
    let _server = project.serve();
    let mut hosts = Host::of_new_users::<4>(&project.url);
    for host in &mut hosts {
        let task = host.take();
        assert_eq!(task.job, "app_1_0", "a retry goes before new tasks");
        host.finish(&task, 196, "");
        host.call(0);
    }
    hosts[0].answer("fine");
    assert_mentions(&expect(&mut project.command("batch wait 1"), 1).0, &["1 of 2 tasks validated, 1 failed"]);
    assert_mentions(&project.run("batch show 1"), &["4 attempts failed", "too much disk; --disk was"]);
    project.run("batch fetch 1 --to out --partial");
    assert_eq!(
        without_runs(&project.read("out/index.csv")),
        "task,state,input,arguments\n0,failed,,0\n1,validated,,1\n"
    );
    assert!(!project.path("out/0").exists());
    project.run("audit");
}

fn cancelling_aborts_what_runs_and_keeps_what_is_done(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 3 --quorum 1 --output out");
    let _server = project.serve();
    let [mut host] = Host::of_new_users(&project.url);
    host.answer("kept");
    let running = host.take();
    project.await_states("valid in_progress unsent");
    assert_eq!(project.json("batch cancel 1")["cancelled"], 2);

    let reply = host.call(1);
    assert_eq!((first(first(&reply, "result_abort"), "name"), all(&reply, "result").len()), (running.name.as_str(), 0));
    host.finish(&running, 202, "");
    host.call(0);
    assert_eq!((project.states().as_str(), project.sql("SELECT 1 FROM queue_entries")), ("valid failed not_needed", 0));
    let said = expect(&mut project.command("batch wait 1"), 1).0;
    assert_mentions(&said, &["1 of 3 tasks validated, 0 failed, 2 cancelled"]);
    for counts in [&project.json("batch list"), &project.json("status")["workunits"]] {
        assert_eq!([&counts["failed"], &counts["cancelled"]], [0, 2]);
    }
    assert_mentions(&project.refusal("submit --app app --batch 1"), &["cancelled"]);
    project.run("batch fetch 1 --to out --partial");
    assert_eq!(project.read("out/0/out"), "kept");
    project.run("audit");
}

fn a_task_whose_reply_was_lost_is_sent_again(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 2 --quorum 1 --output out");
    let _server = project.serve();
    let [mut host] = Host::of_new_users(&project.url);
    let lost = host.take();
    host.held.clear();
    let again = host.take();
    assert_eq!((&again.name, &again.outputs[0].name), (&lost.name, &lost.outputs[0].name));
    assert_eq!(project.states(), "in_progress unsent");
}

fn workers_left_out_of_serve_run_as_commands(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("app set app --validator trivial");
    project.run("submit --app app --output out");
    project.run("submit --app app --quorum 1 --deadline 1s");
    let _server = project.serve_with("--without transition,validate,assimilate");
    let [mut one, mut other] = Host::of_new_users(&project.url);
    one.answer("this");
    other.answer("that");
    one.take();
    crate::support::wait_until("the deadline to pass", || project.json("transition")["workunits"] == 1);
    assert_eq!(project.states(), "unchecked unchecked no_reply unsent");
    assert_eq!(
        ["validate", "validate", "assimilate"].map(|worker| project.json(worker)["workunits"].clone()),
        [1, 0, 1]
    );
    assert_eq!(project.states(), "valid valid no_reply unsent");
    project.run("batch wait 1");
}

fn a_user_skips_many_replicas_of_their_own_jobs_and_another_user_gets_them_all(backend: Backend) {
    let project = Project::with_app(backend);
    project.configure("<max_wus_new_account>0</max_wus_new_account>");
    project.run("submit --app app -n 100");
    let _server = project.serve();
    let mut hosts = Host::of_new_users::<2>(&project.url);
    for (host, cursors) in hosts.iter_mut().zip([1, 0]) {
        (0..8).for_each(|_| _ = host.call(16));
        assert_eq!((host.held.len(), project.sql("SELECT 1 FROM queue_cursors")), (100, cursors));
    }
    assert_eq!(project.sql("SELECT 1 FROM queues WHERE open"), 0);
}
