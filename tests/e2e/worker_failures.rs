//! Tests failing scripts and unreadable files: the job waits, `status` gives the cause, and nothing is lost.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, Server};
use crate::support::{assert_mentions, postgres, wait_until};
use serde_json::json;
use std::fs;

on_both_databases!(
    exit_status_3_means_retry_and_any_other_failure_rejects_the_instance,
    a_job_that_keeps_failing_is_set_aside_until_it_is_retried,
    a_hanging_script_holds_back_only_its_own_job,
    an_unreadable_output_marks_no_instance_invalid,
    an_output_that_crashes_the_script_does_not_hold_up_its_task,
    a_worker_that_breaks_down_in_a_server_is_shown_until_it_recovers,
    a_job_that_the_database_refuses_holds_up_no_other,
);

/// Starts a server, and returns each answer for a job of its own. The jobs are not yet validated.
fn serve_returned_jobs(project: &Project, answers: &[&str]) -> Server {
    project.run(&format!("submit --app app --quorum 1 --output out -n {}", answers.len()));
    let server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    answers.iter().for_each(|answer| host.answer(answer));
    server
}

fn exit_status_3_means_retry_and_any_other_failure_rejects_the_instance(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.write_script("check.sh", r#"grep -q fine "$1" && exit; echo run >> ../runs; exit $(cat ../status)"#);
    project.run("app set app --init-script check.sh");
    let _server = serve_returned_jobs(&project, &["odd", "fine"]);
    for (status, states) in [("3", "unchecked valid"), ("42", "rejected unsent valid"), ("0", "rejected unsent valid")]
    {
        project.write("project/status", status);
        project.run("validate");
        assert_eq!(
            (project.states().as_str(), project.run("status").contains("said to try later")),
            (states, status == "3")
        );
    }
    Host::of_user(&project.url, "other").answer("odd");
    project.run("validate");
    assert_eq!((project.states().as_str(), project.read("project/runs").lines().count()), ("rejected valid valid", 3));
    project.run("audit");
}

#[test]
fn a_script_that_cannot_run_marks_nothing_invalid() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    project.run("app set app --init-script ./check.sh --script-timeout 1s");
    let _server = serve_returned_jobs(&project, &["right"]);
    let check = |cause: &str| {
        project.run("validate");
        assert_mentions(&project.run("status"), &["app_1_0", "check.sh", cause]);
        assert_eq!(project.states(), "unchecked");
    };
    check("cannot be started");
    for (script, cause) in [
        ("no-such-command", "could not start a command"),
        ("kill -SEGV $$", "crashed, with signal 11"),
        ("sh -c 'kill -KILL $$'; exit $?", "crashed, with signal 9"),
        ("echo 'ModuleNotFoundError: numpy' >&2; exit 1", "numpy"),
        ("printf 'Traceback (most recent call last):\\nKeyError: 1\\n' >&2; exit 1", "with an exception"),
        ("if then fi (", "has a syntax error"),
        ("cp \"$1\" /dev/full", "No space left"),
        ("sleep 600 & echo $! > ../child; yes", "--script-timeout"),
    ] {
        project.write_script("check.sh", script);
        check(cause);
    }
    let child = format!("/proc/{}/stat", project.read("project/child").trim());
    wait_until("the script's child to be killed", || {
        fs::read_to_string(&child).map_or(true, |stat| stat.contains(") Z"))
    });

    project.write_script("check.sh", "true");
    fs::remove_dir(project.path("project/tmp")).unwrap();
    project.write("project/tmp", "in the way");
    project.run("validate");
    assert_mentions(&project.run("status"), &["cannot be written"]);
    fs::remove_file(project.path("project/tmp")).unwrap();
    project.run("validate");
    assert_eq!((project.states(), project.json("status")["troubles"].clone()), ("valid".into(), json!([])));
}

fn a_job_that_keeps_failing_is_set_aside_until_it_is_retried(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.write_script("take.sh", r#"grep -q fine "$2" || [ -e ../mended ] || { echo "cannot parse" >&2; exit 1; }"#);
    project.run("app set app --assimilator take.sh");
    let _server = serve_returned_jobs(&project, &["odd", "fine"]);
    project.run("validate");
    let waiting: Vec<_> = (0..7).map(|_| project.json("assimilate")["waiting"].clone()).collect();
    assert_eq!(waiting, [1, 1, 1, 1, 1, 1, 0]);
    let status = project.json("status --app app");
    assert_eq!(json!([status["workunits"]["assimilated"], status["troubles"][0]["set_aside"]]), json!([1, true]));
    assert_mentions(
        &project.run("status"),
        &["set aside app_1_0", "muster retry", "exited with status 1", "cannot parse"],
    );
    assert_mentions(&project.refusal("batch wait 1"), &["all remaining tasks", "retry"]);
    ["batch show 1", "explain --batch 1"]
        .iter()
        .for_each(|line| assert_mentions(&project.run(line), &["cannot parse"]));
    project.run("delete-files");
    assert_eq!(project.files("project/files/upload").len(), 1);

    project.write("project/mended", "");
    assert_eq!(["retry --wu-id 2", "retry --dry-run"].map(|line| project.json(line)["retried"].clone()), [0, 1]);
    assert_eq!(project.json("assimilate")["workunits"], 0);
    project.run("retry --app app");
    assert_eq!(project.json("assimilate")["workunits"], 1);
    project.run("batch wait 1");
    project.run("audit");
}

fn a_hanging_script_holds_back_only_its_own_job(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.write_script("check.sh", r#"grep -q fine "$1" || [ -e ../hung ] || { touch ../hung; sleep 600; }"#);
    project.run("app set app --init-script check.sh --script-timeout 10m");
    drop(serve_returned_jobs(&project, &["odd", "fine", "fine", "fine", "fine", "fine"]));
    let mut server = project.serve();
    project.await_states("unchecked valid valid valid valid valid");
    wait_until("the script to hang", || project.path("project/hung").exists());
    assert_eq!(project.json("validate")["workunits"], 0, "the server has it in hand");
    assert!(server.terminate().success());
    assert_eq!(project.json("validate")["workunits"], 1, "the server gave it back");
}

fn an_unreadable_output_marks_no_instance_invalid(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.run("submit --app app --output out");
    let server = project.serve_without_workers();
    Host::of_new_users::<2>(&project.url)
        .iter_mut()
        .zip(["1.5", "1.50"])
        .for_each(|(host, answer)| host.answer(answer));
    drop(server);
    let file = project.files("project/files/upload").remove(0);
    for (validator, damage, said) in
        [("bitwise", None, "is missing"), ("trivial", Some("1"), "bytes"), ("numeric", Some("7.5"), "is damaged")]
    {
        damage.map_or_else(|| fs::remove_file(&file), |content| fs::write(&file, content)).unwrap();
        project.run(&format!("app set app --validator {validator}"));
        project.run("validate");
        assert_mentions(&project.run("status"), &["cannot be read", said]);
        assert!(project.states().split(' ').all(|state| ["unchecked", "inconclusive"].contains(&state)));
        assert_mentions(&project.refusal("audit --contents"), &["audit failed"]);
    }
    fs::write(&file, "1.5").unwrap();
    let _server = project.serve();
    project.await_states("valid valid");
    project.run("audit");
}

fn an_output_that_crashes_the_script_does_not_hold_up_its_task(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.write_script("check.sh", r#"grep -q fine "$1" || kill -SEGV $$"#);
    project.run("app set app --init-script check.sh");
    project.run("submit --app app --output out");
    let _server = project.serve_without_workers();
    let [mut odd, mut honest, mut third] = Host::of_new_users(&project.url);
    odd.answer("odd");
    honest.answer("fine");
    (0..6).for_each(|_| _ = project.run("validate"));
    assert_eq!(project.states(), "unchecked inconclusive unsent");
    assert_mentions(&project.run("result credit app_1_0_1"), &["set aside", "crashed"]);
    third.answer("fine");
    ["validate", "assimilate", "batch wait 1", "audit"].iter().for_each(|line| _ = project.run(line));
    assert_eq!(project.states(), "unchecked valid valid");
}

#[test]
fn a_script_behind_an_interpreter_and_the_inputs_are_looked_for_first() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    project.write("data", "content");
    project.run("submit --app app --quorum 1 --input data --output out");
    let _server = project.serve_without_workers();
    Host::of_user(&project.url, "user").answer("right");
    let input =
        project.files("project/files/download").into_iter().find(|it| fs::read(it).unwrap() == b"content").unwrap();
    let check = |cause: &str| {
        project.run("validate");
        assert_mentions(&project.run("status"), &[cause]);
        assert_eq!(project.states(), "unchecked");
    };
    project.run("app set app --init-script 'sh check.sh files'");
    check("check.sh cannot be started");
    project.write("project/bin/check.sh", "grep -q right $1");
    fs::remove_file(&input).unwrap();
    check("an input is missing");
    fs::write(&input, "content").unwrap();
    project.run("validate");
    assert_eq!(project.states(), "valid");
}

fn a_worker_that_breaks_down_in_a_server_is_shown_until_it_recovers(backend: Backend) {
    let project = Project::with_app(backend);
    drop(serve_returned_jobs(&project, &["right"]));
    project.forbid("UPDATE", "batches");
    let _server = project.serve();
    wait_until("the failure to be shown", || project.run("status").contains("validate failed"));
    assert_mentions(&project.run("status"), &["forbidden"]);
    project.allow();
    project.await_states("valid");
    wait_until("the failure to go", || project.json("status")["troubles"] == json!([]));
}

fn a_job_that_the_database_refuses_holds_up_no_other(backend: Backend) {
    // A job with inline outputs is validated at once, and a job with stored outputs in a separate step.
    for project in [Project::with_app(backend), Project::with_stored_outputs(backend)] {
        drop(serve_returned_jobs(&project, &["1", "2", "3", "4", "5"]));
        project.forbid_when("INSERT", "ledger", "NEW.job_id = 2");
        assert_mentions(&project.refusal("validate"), &["workunit 2", "forbidden"]);
        assert_eq!(project.states(), "valid unchecked valid valid valid");

        project.sql("UPDATE jobs SET validate_at = 1 WHERE id = 2");
        let _server = project.serve();
        wait_until("the failure to be shown", || project.run("status").contains("workunit 2"));
        project.run("submit --app app --quorum 1 --output out");
        Host::of_user(&project.url, "other").answer("6");
        project.await_states("valid unchecked valid valid valid valid");
        project.run("audit");
    }
}

#[test]
fn a_single_pass_waits_for_a_job_that_another_transaction_has_locked() {
    let project = Project::with_app(Backend::Postgres);
    drop(serve_returned_jobs(&project, &["1", "2"]));
    let hold_until_awaited = "DO $$ BEGIN PERFORM 1 FROM jobs WHERE id = 1 FOR UPDATE;
        WHILE NOT EXISTS (SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid)))
        LOOP PERFORM pg_sleep(0.02); END LOOP; END $$";
    let url = project.database_url.clone();
    let holder = std::thread::spawn(move || postgres::try_sql(&url, hold_until_awaited).unwrap());
    wait_until("the lock", || project.sql("SELECT name FROM jobs FOR UPDATE SKIP LOCKED") == 1);
    project.run("validate");
    assert_eq!(project.states(), "valid valid");
    holder.join().unwrap();
}

#[test]
fn a_stored_failure_is_cleared_when_its_job_is_validated_at_once() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = serve_returned_jobs(&project, &["right"]);
    let digest = project.column("SELECT sha256 FROM outputs").remove(0);
    project.sql("UPDATE outputs SET sha256 = NULL");
    project.run("validate");
    assert_mentions(&project.run("status"), &["no record of an output"]);
    project.sql(&format!("UPDATE outputs SET sha256 = '{digest}'"));
    project.run("validate");
    assert_eq!((project.states(), project.json("status")["troubles"].clone()), ("valid".into(), json!([])));
}
