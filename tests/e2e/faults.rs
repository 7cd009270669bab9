//! Tests that nothing is lost when servers, databases and stores fail or race. The benchmark has a longer fault run.

use crate::support::fault_run::FaultRun;
use crate::support::host::{Host, sign_up};
use crate::support::project::{Backend, Project, Server};
use crate::support::relay::Relay;
use crate::support::{assert_mentions, postgres, wait_until};

const SHORT_RUN: FaultRun = FaultRun {
    seed: 1,
    jobs: 20_000,
    load_flags: "--hosts 60 --users 12 --connections 6 --rate 30",
    kills: 4,
    outages: 1,
};

#[test]
fn one_server_loses_nothing_when_it_is_killed_or_its_disk_is_full() {
    assert_ne!(SHORT_RUN.on_one_machine()["outage_retries"], 0);
}

#[test]
fn three_servers_lose_nothing_when_they_or_their_stores_fail() {
    assert_ne!(SHORT_RUN.on_a_cluster()["outage_retries"], 0);
}

#[test]
fn a_slow_statement_is_waited_for_and_a_silent_connection_is_not() {
    let direct = postgres::new_database();
    let port = direct.rsplit([':', '/']).nth(1).unwrap();
    let relay = Relay::to(port.parse().unwrap());
    let mut project = Project::on(direct.replace(port, &relay.port.to_string()), "");
    project.database_url.clone_from(&direct);
    project.add_app("app", "true");
    project.run("submit --app app -n 2 --quorum 1");
    let server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    host.call(0);
    let take = |seconds: u32| {
        let body = format!("BEGIN PERFORM pg_sleep({seconds}); RETURN NEW; END");
        project.sql(&format!("CREATE OR REPLACE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS '{body}'"))
    };
    take(18);
    project.sql("CREATE TRIGGER slowly BEFORE UPDATE ON hosts FOR EACH ROW EXECUTE FUNCTION slowly()");
    let task = host.take();

    take(5);
    host.compute(&task, "");
    std::thread::scope(|scope| {
        let reply = scope.spawn(|| host.call(0));
        let sleeping = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
        wait_until("the round to be under way", || project.sql(sleeping) > 0);
        relay.blackhole_connections();
        assert_mentions(&reply.join().unwrap(), &["<project_is_down/>"]);
    });
    server.await_log("connection stopped responding");
    take(0);
    wait_until("the report to be taken", || host.call(0).contains("<result_ack>"));
    project.await_states("valid unsent");
}

#[test]
fn connections_to_a_server_that_was_a_standby_are_replaced() {
    let project = Project::with_app(Backend::Postgres);
    let key = project.json("user add ann@example.org")["key"].as_str().unwrap().to_owned();
    let name = project.database_url.rsplit('/').next().unwrap();
    let set_read_only = |is: bool| {
        let change = format!("ALTER DATABASE {name} SET default_transaction_read_only = {is}");
        postgres::try_sql(&project.database_url.replace(name, "postgres"), &change).unwrap()
    };
    set_read_only(true);
    let _server = project.serve();
    let mut host = Host::with_key(&project.url, &key, "pc");
    assert_mentions(&host.call(0), &["<project_is_down/>"]);
    set_read_only(false);
    wait_until("the server to write again", || host.call(0).contains("<userid>"));
}

#[test]
fn a_first_request_that_reaches_two_servers_makes_one_host() {
    let project = Project::with_app(Backend::Postgres);
    let servers = [project.serve(), project.serve_another()];
    let key = sign_up(&project.url, "ann");
    for number in 0..10 {
        let join = |server: &Server| Host::with_key(&server.url, &key, &format!("pc{number}")).call(0);
        std::thread::scope(|scope| servers.iter().for_each(|server| _ = scope.spawn(move || join(server))));
    }
    assert_eq!(project.list("host list").len(), 10);
}

#[test]
fn a_submission_waits_for_a_deleter_that_has_its_input() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("input", "data");
    project.run("submit --app app --input input");
    let sha256 = project.column("SELECT sha256 FROM download_uses WHERE holder_kind = 'submission'").remove(0);
    project.sql(&format!("INSERT INTO loose_downloads VALUES ('{sha256}', 9e15)"));
    let stored = || project.files("project/files/download").into_iter().find(|file| file.ends_with(&sha256));
    std::thread::scope(|scope| {
        scope.spawn(|| project.run("submit --app app --input input"));
        wait_until("the new use", || project.sql("SELECT 1 FROM submissions") == 2);
        std::fs::remove_file(stored().unwrap()).unwrap();
        project.sql("DELETE FROM loose_downloads");
    });
    assert_eq!(std::fs::read(stored().unwrap()).unwrap(), b"data");
}
