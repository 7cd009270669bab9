//! Throughput under the load of `tests/fleet`, with the settings that docs/performance.md describes.

use crate::peak_megabytes;
use crate::support::project::{Backend, Project, expect};
use serde_json::Value;
use std::process::Command;
use std::time::Instant;

const TASKS: u32 = 300_000;
const LOAD: &str = "--hosts 1000 --users 200 --jobs 4 --connections 32 --duration 15";
const OPTIONS: &str = "<dont_generate_upload_certificates/><ignore_upload_certificates/>\
                       <daily_result_quota>1000000</daily_result_quota>";

pub fn run() {
    expect(&mut fleet("build"), 0);
    println!("database  uploads  validation  submitted/s  requests/s  jobs/s  empty  p50 ms  p99 ms  peak MB");
    for backend in [Backend::Sqlite, Backend::Postgres] {
        for (uploads, validation) in [(false, false), (false, true), (true, true)] {
            measure(backend, uploads, validation);
        }
    }
}

fn fleet(verb: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([verb, "--quiet", "--release", "--package", "fleet"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo
}

/// Fails on any violation that the load tool sees, or any breach that the audit finds.
fn measure(backend: Backend, uploads: bool, validation: bool) {
    let project = Project::with_app(backend);
    project.configure(OPTIONS);
    let started = Instant::now();
    project.run(&format!("submit --app app -n {TASKS} {}", if uploads { "--output out" } else { "" }));
    let submitted = f64::from(TASKS) / started.elapsed().as_secs_f64();
    let mut server = project.serve_with(if validation { "" } else { "--without validate,assimilate" });
    let mut load = fleet("run");
    load.args(["--", &project.url]).args(LOAD.split(' ')).args(uploads.then_some("--upload"));
    let figures: Value = serde_json::from_str(&expect(&mut load, 0).0).unwrap();
    let peak = peak_megabytes(server.id()).unwrap();
    assert!(server.terminate().success());
    project.run("audit");
    let [requests, jobs, empty, p50, p99] =
        ["rpcs_per_s", "jobs_per_s", "no_work_share", "p50_ms", "p99_ms"].map(|key| figures[key].as_f64().unwrap());
    println!(
        "{:8}  {uploads:7}  {validation:10}  {submitted:11.0}  {requests:10.0}  {jobs:6.0}  {:4.0}%  {p50:6.1}  {p99:6.1}  {peak:7.0}",
        format!("{backend:?}"),
        100.0 * empty
    );
}
