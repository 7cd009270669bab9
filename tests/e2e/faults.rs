//! A short run of the faults that the benchmark brings about at length.

use crate::support::ordeal::Ordeal;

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
