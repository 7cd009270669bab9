//! Tests scheduler rounds that pipeline their statements, and that run side by side on PostgreSQL.

use crate::support::host::Host;
use crate::support::load::Load;
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, wait_until};
use muster_protocol::JobId;
use std::time::Duration;

on_both_databases!(a_write_that_fails_just_before_the_commit_fails_the_request_and_stores_nothing);

fn a_write_that_fails_just_before_the_commit_fails_the_request_and_stores_nothing(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app");
    let server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    host.call(0);
    // The first of these writes is followed by a read, and the second only by the commit.
    for (statement, table) in [("UPDATE", "instances"), ("INSERT", "account_records")] {
        project.forbid(statement, table);
        assert_mentions(&host.call(1), &["project_is_down"]);
        project.allow();
        assert_eq!((host.held.len(), project.states()), (0, "unsent unsent".into()));
    }
    let log = server.log();
    assert!(log.matches("forbidden").count() >= 2 && !log.contains("transaction is aborted"), "{log}");
    host.take();
}

#[test]
fn a_round_passes_over_locked_jobs_and_their_turn_comes_later() {
    let project = Project::with_app(Backend::Postgres);
    project.run("submit --app app -n 70");
    project.configure("<max_wus_new_account>0</max_wus_new_account>");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    host.cores = 64;
    let held_jobs = |host: &Host| Vec::from_iter(host.held.iter().map(|task| task.job.clone()));
    let names = |tasks: std::ops::Range<u32>| Vec::from_iter(tasks.map(|task| format!("app_1_{task}")));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _entered = runtime.enter();
    let opened = runtime.block_on(muster_project::Project::open(&project.path("project"), |_| {})).unwrap();
    let mut other_round = runtime.block_on(opened.database.write()).unwrap();
    runtime.block_on(other_round.lock_jobs(&Vec::from_iter((1..=40).map(JobId)))).unwrap();

    host.call(30);
    assert_eq!(held_jobs(&host), names(40..70));
    // This request skips enough of the user's own jobs to move a cursor, which must not pass the locked ones.
    assert_mentions(&host.call(1), &["being handed out"]);
    runtime.block_on(other_round.commit()).unwrap();
    host.call(2);
    assert_eq!(held_jobs(&host)[30..], names(0..2));
}

#[test]
fn a_writer_that_waits_for_a_round_neither_blocks_it_nor_commits_after_giving_up() {
    let project = Project::with_app(Backend::Postgres);
    project.run("submitter add ada --max-running-jobs 5");
    project.run("submit --app app --as ada");
    let _server = project.serve_without_workers();
    Host::of_user(&project.url, "ann").take();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _entered = runtime.enter();
    let opened = runtime.block_on(muster_project::Project::open(&project.path("project"), |_| {})).unwrap();
    let [round, mut expiry, mut impatient] = [(); 3].map(|()| runtime.block_on(opened.database.write()).unwrap());
    runtime.block_on(round.share_tree(true)).unwrap();
    let mut jobs = runtime.block_on(expiry.lock_jobs(&[JobId(1)])).unwrap();
    let config = opened.config();
    let later = muster_project::now() + Duration::from_secs(365 * 86_400);
    jobs[0].expire(&config, later);
    let storing = runtime.spawn(async move { expiry.store_jobs(&jobs, &config, later).await });
    let waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    wait_until("the expiry to wait for the associations", || project.sql(waiting) > 0);
    // The round locks the batch next, so it would deadlock if the expiry held that.
    assert_eq!(project.sql("SELECT 1 FROM batches FOR UPDATE NOWAIT"), 1);

    let attempt = runtime.block_on(tokio::time::timeout(Duration::from_millis(50), impatient.lock_jobs(&[JobId(1)])));
    assert!(attempt.is_err());
    assert_mentions(&runtime.block_on(impatient.commit()).unwrap_err().to_string(), &["given up"]);
    runtime.block_on(round.commit()).unwrap();
    runtime.block_on(storing).unwrap().unwrap();
}

#[test]
fn a_crowd_on_one_server_finishes_competing_batches_with_nothing_sent_twice() {
    let project = Project::with_app(Backend::Postgres);
    for submitter in ["a", "b", "c"] {
        project.run(&format!("submitter add {submitter}"));
        project.run(&format!("submit --app app -n 100 --output out --as {submitter}"));
    }
    let server = project.serve();
    let load =
        Load::start(&project, "--hosts 64 --users 16 --connections 64 --jobs 2 --hold 0 --upload --duration 3600");
    wait_until("all tasks to be validated", || project.column("SELECT sum(validated) FROM batches") == ["300"]);
    load.finish();
    assert_eq!(project.sql("SELECT 1 FROM instances"), 600);
    project.run("audit");
    assert!(!server.log().contains("ERROR"), "{}", server.log());
}
