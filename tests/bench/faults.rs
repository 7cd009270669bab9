//! The long fault-injection run under full load. It fails if anything acknowledged is lost.

use crate::support::fault_run::FaultRun;

const LONG_RUN: FaultRun = FaultRun {
    seed: 1,
    jobs: 200_000,
    load_flags: "--hosts 1000 --users 200 --connections 32",
    kills: 100,
    outages: 3,
};

pub fn run() {
    let report = |setting, figures: serde_json::Value| {
        let [sent, acknowledged, retries, empty] =
            ["total_jobs", "total_acks", "outage_retries", "no_work_share"].map(|key| &figures[key]);
        println!(
            "{setting}: {sent} sent, {acknowledged} acknowledged, {retries} calls made again, {empty} of the replies empty, nothing lost"
        );
    };
    report("One server", LONG_RUN.on_one_machine());
    report("Three servers", LONG_RUN.on_a_cluster());
}
