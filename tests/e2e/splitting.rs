//! Tests that servers learn from the database which hosts are idle, and split a small batch over them.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use muster_db::{Database, Location};
use muster_protocol::{BatchId, HostId};
use std::collections::HashSet;

on_both_databases!(a_small_batch_is_split_over_the_hosts_that_were_idle);

fn a_small_batch_is_split_over_the_hosts_that_were_idle(backend: Backend) {
    let project = Project::with_app(backend);
    project.configure("<next_rpc_delay>600</next_rpc_delay>");
    let _server = project.serve_without_workers();
    let extra = "<cpu_req_secs>1e6</cpu_req_secs>";
    let mut hosts = Host::of_new_users::<3>(&project.url).map(|host| Host { cores: 1, extra: extra.into(), ..host });
    hosts.iter_mut().for_each(|host| _ = host.call(1));
    project.run("submit --app app -n 12 --quorum 1");
    hosts[..2].iter_mut().for_each(|host| _ = host.call(1));
    assert_mentions(&hosts[0].call(0), &["idle computers"]);
    assert_eq!(hosts.each_ref().map(|host| host.held.len()), [4, 4, 0]);
    assert_eq!(project.column("SELECT CAST(id AS TEXT) FROM hosts WHERE expected_by > 0"), [hosts[2].id.to_string()]);

    let ids = hosts.each_ref().map(|host| HostId(host.id));
    let location = Location::parse(Some(&project.database_url), &project.path("")).unwrap();
    let holders = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let database = Database::open(&location).await.unwrap();
        let mut session = database.read().await.unwrap();
        [session.holders_among(&ids[1..], BatchId(1)).await, session.holders_among(&ids, BatchId(2)).await]
    });
    assert_eq!(holders.map(Result::unwrap), [HashSet::from([ids[1]]), HashSet::new()]);
}
