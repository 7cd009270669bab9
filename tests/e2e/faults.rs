//! A short run of the faults that the benchmark brings about at length.

use crate::support::host::Host;
use crate::support::ordeal::Ordeal;
use crate::support::project::Project;
use crate::support::relay::Relay;
use crate::support::{assert_mentions, postgres, wait_until};

const SHORT: Ordeal =
    Ordeal { seed: 1, tasks: 20_000, load: "--hosts 60 --users 12 --connections 6 --rate 30", kills: 4, outages: 1 };

#[test]
fn one_server_loses_nothing_when_it_is_killed_or_its_disk_is_full() {
    assert_ne!(SHORT.on_one_machine()["outage_retries"], 0);
}

#[test]
fn three_servers_lose_nothing_when_they_or_their_stores_fail() {
    assert_ne!(SHORT.on_a_cluster()["outage_retries"], 0);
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
        relay.fall_silent();
        assert_mentions(&reply.join().unwrap(), &["<project_is_down/>"]);
    });
    server.await_log("fell silent");
    take(0);
    wait_until("the report to be taken", || host.call(0).contains("<result_ack>"));
    project.await_states("valid unsent");
}
