//! How long `result list` takes on a new database, just after a large submission.

use crate::rows::row;
use crate::setup::{BACKENDS, BenchProject};
use crate::support::project::Backend;
use std::time::Instant;

pub fn run() {
    for backend in BACKENDS {
        row(&format!("{backend:?} result-list"), || measure_result_list(backend));
    }
}

fn measure_result_list(backend: Backend) -> String {
    let project = BenchProject::new(backend);
    project.run("submit --app app -n 39990");
    project.run("submit --app app -n 10");
    let [all, small_batch] = [("", 80_000), ("--batch 2", 20)].map(|(filter, instances)| {
        let started = Instant::now();
        assert_eq!(project.run(&format!("--json result list {filter}")).lines().count(), instances);
        started.elapsed().as_secs_f64()
    });
    format!("{all:.2} s for all 80,000 instances, {small_batch:.2} s for a batch of 20")
}
