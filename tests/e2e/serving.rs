//! Tests the `serve` process: starting, rereading its configuration, losing its database, and stopping.

use crate::support::host::Host;
use crate::support::http::{all, first, get};
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, postgres, taken_port, wait_until};
use std::collections::BTreeSet;
use std::sync::Mutex;

on_both_databases!(sigterm_answers_every_request_that_it_stored);

#[test]
fn a_port_in_use_is_named() {
    let project = Project::init(Backend::Sqlite, "");
    let (_listener, port) = taken_port();
    let refusal = project.refusal(&format!("serve --listen 127.0.0.1:{port}"));
    assert_mentions(&refusal, &[&format!("port {port} is in use"), "--listen"]);
}

#[test]
fn config_is_reread_and_a_broken_edit_leaves_the_last_good_one() {
    let project = Project::init(Backend::Sqlite, "");
    let server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    project.configure("<next_rpc_delay>77</next_rpc_delay><max_wu_to_send>1</max_wu_to_send>");
    server.await_log("reread the configuration file=config.xml");
    assert_mentions(&server.log(), &["did you mean <max_wus_to_send>?"]);
    project.configure("<next_rpc_delay>soon</next_rpc_delay>");
    server.await_log("keeping the last good configuration file=config.xml");
    assert_eq!(first(&host.call(0), "next_rpc_delay"), "77");
}

#[test]
fn without_its_database_the_server_asks_hosts_to_retry_and_then_recovers() {
    let project = Project::with_app(Backend::Postgres);
    project.run("submit --app app --quorum 1 --output out");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let task = host.take();
    host.compute(&task, "x");
    let probes = || ["healthz", "readyz"].map(|probe| get(&format!("{}{probe}", project.url)).status);

    postgres::set_reachable(&project.database_url, false);
    let reply = host.call(0);
    assert_mentions(&reply, &["<project_is_down/>", "<request_delay>60<"]);
    assert!(all(&reply, "result_ack").is_empty());
    assert_eq!((probes(), host.upload(&task.outputs[0].upload(b"x", 0)).0), ([200, 503], 1));

    postgres::set_reachable(&project.database_url, true);
    assert_eq!((probes(), all(&host.call(0), "result_ack").len()), ([200, 200], 1));
    project.run("batch wait 1");
}

#[test]
fn a_server_that_is_started_before_its_database_waits_for_it() {
    let project = Project::init(Backend::Postgres, "");
    postgres::set_reachable(&project.database_url, false);
    std::thread::scope(|scope| {
        let starting = scope.spawn(|| project.serve());
        let has_said =
            |log: &std::path::PathBuf| std::fs::read_to_string(log).is_ok_and(|it| it.contains("waiting to start"));
        wait_until("it to say why it waits", || project.files("").iter().any(has_said));
        postgres::set_reachable(&project.database_url, true);
        let _server = starting.join().unwrap();
        assert_eq!(get(&format!("{}readyz", project.url)).status, 200);
    });
}

#[test]
fn a_peer_that_stalls_with_a_lock_does_not_hang_the_scheduler() {
    let project = Project::with_app(Backend::Postgres);
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    std::thread::scope(|scope| {
        let stall = "BEGIN; UPDATE counters SET value = value WHERE name = 'hosts'; SELECT pg_sleep(600) AS stalling";
        scope.spawn(|| postgres::try_sql(&project.database_url, stall));
        let stalled = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
        wait_until("the peer to stall", || project.sql(&format!("SELECT 1 {stalled}")) == 1);
        let reply = host.call(0);
        project.sql(&format!("SELECT pg_terminate_backend(pid) {stalled}"));
        assert_mentions(&reply, &["<project_is_down/>"]);
    });
    assert_mentions(&host.call(0), &["<hostid>1<"]);
}

fn sigterm_answers_every_request_that_it_stored(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 3000");
    let mut server = project.serve();
    let hosts: Vec<_> = (0..6).map(|user| Host::of_user(&project.url, &format!("user{user}"))).collect();
    let received = Mutex::new(BTreeSet::new());
    std::thread::scope(|scope| {
        for mut host in hosts {
            let received = &received;
            scope.spawn(move || {
                while host.try_call(1).is_ok() {
                    received.lock().unwrap().extend(host.held.iter().map(|task| task.name.clone()));
                }
            });
        }
        wait_until("the hosts to be busy", || received.lock().unwrap().len() > 50);
        assert!(server.terminate().success());
    });
    let results = project.list("result list");
    let sent = results
        .iter()
        .filter(|result| result["state"] == "in_progress")
        .map(|result| result["name"].as_str().unwrap().to_owned());
    assert_eq!(sent.collect::<BTreeSet<_>>(), received.into_inner().unwrap());
    project.run("audit");
}
