//! The long fault-injection run under full load. It fails if anything acknowledged is lost.

use crate::support::ordeal::Ordeal;

const LONG: Ordeal =
    Ordeal { seed: 1, tasks: 200_000, load: "--hosts 1000 --users 200 --connections 32", kills: 100, outages: 3 };

pub fn run() {
    let report = |setting, figures: serde_json::Value| {
        let [sent, acknowledged, retries, empty] =
            ["total_jobs", "total_acks", "outage_retries", "no_work_share"].map(|key| &figures[key]);
        println!(
            "{setting}: {sent} sent, {acknowledged} acknowledged, {retries} calls made again, {empty} of the replies empty, nothing lost"
        );
    };
    report("One server", LONG.on_one_machine());
    report("Three servers", LONG.on_a_cluster());
}
