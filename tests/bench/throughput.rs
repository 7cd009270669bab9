//! The measures by which muster is compared with BOINC.

use crate::disk;
use crate::rates::{self, Rate, SENDING_ONLY, SUBMIT_FOR_SENDING, SUBMIT_WITH_OUTPUTS};
use crate::rows::row;
use crate::setup::{BACKENDS, BenchProject, FLEET_FLAGS};
use crate::support::load::Load;
use crate::support::project::Backend;
use serde_json::Value;
use std::time::Instant;

pub const FULL_LOAD: &str = "--connections 384 --duration 10";
pub const USUAL_OUTPUT_BYTES: usize = 64 << 10;
const SUBMITTED_JOBS: u32 = 1_000_000;
/// With large outputs, the hosts report only what they took at first, which is about 2 GB in all.
const LARGE_OUTPUT_LOADS: [(&str, &str); 2] = [
    ("1MiB", "--hosts 384 --users 200 --connections 384 --jobs 4 --duration 0 --output-bytes 1048576"),
    ("16MiB", "--hosts 128 --users 128 --connections 128 --jobs 1 --duration 0 --output-bytes 16777216"),
];

pub fn run() {
    let tiny_outputs = format!("{FLEET_FLAGS} {FULL_LOAD}");
    let usual_outputs = format!("{tiny_outputs} --output-bytes {USUAL_OUTPUT_BYTES}");
    for backend in BACKENDS {
        row(&format!("{backend:?} end-to-end 64KiB"), || measure_end_to_end(backend, &usual_outputs));
        row(&format!("{backend:?} end-to-end tiny"), || measure_end_to_end(backend, &tiny_outputs));
        row(&format!("{backend:?} sent"), || measure_sending(backend));
        for (size, load_flags) in LARGE_OUTPUT_LOADS {
            row(&format!("{backend:?} memory {size}"), || measure_end_to_end(backend, load_flags));
        }
        row(&format!("{backend:?} light-load"), || measure_light_load(backend));
        row(&format!("{backend:?} submitted"), || measure_submission(backend));
    }
    row("disk 64KiB shared-syncs", || disk::with_shared_syncs(USUAL_OUTPUT_BYTES));
    row("disk 64KiB file-each", || disk::with_a_file_each(USUAL_OUTPUT_BYTES));
}

fn measure_end_to_end(backend: Backend, load_flags: &str) -> Rate {
    let project = BenchProject::new(backend);
    project.run(SUBMIT_WITH_OUTPUTS);
    rates::end_to_end(&project, vec![project.serve()], load_flags)
}

fn measure_sending(backend: Backend) -> Rate {
    let project = BenchProject::new(backend);
    project.run(SUBMIT_FOR_SENDING);
    rates::sending(&project, vec![project.serve_with(SENDING_ONLY)], &format!("{FLEET_FLAGS} {FULL_LOAD}"))
}

fn measure_light_load(backend: Backend) -> String {
    let project = BenchProject::new(backend);
    project.run("submit --app app -n 1000 --output out");
    let _server = project.serve();
    Load::start(&project, "--hosts 20 --connections 1 --upload --hold 0 --rate 5 --duration 15 --no-drain")
        .await_figures();
    format!("{} ms from quorum to credit at 5 requests/s", rates::median_wait_for_credit(&project))
}

fn measure_submission(backend: Backend) -> String {
    let project = BenchProject::new(backend);
    project.run("submit --app app -n 20000");
    let _server = project.serve();
    let load = Load::start(&project, &format!("{FLEET_FLAGS} --connections 32 --rate 20 --duration 600 --no-drain"));
    load.await_phase("measure");
    let started = Instant::now();
    project.run(&format!("submit --app app -n {SUBMITTED_JOBS} --output out"));
    let rate = f64::from(SUBMITTED_JOBS) / started.elapsed().as_secs_f64();
    format!("{rate:.0} tasks/s, the slowest request meanwhile {:.0} ms", number(&load.finish(), "max_ms"))
}

pub fn number(figures: &Value, key: &str) -> f64 {
    figures[key].as_f64().unwrap()
}
