//! The measures by which muster is compared with BOINC. A run fails on any violation that the load sees, or any breach
//! that the audit finds.

use crate::peak_megabytes;
use crate::setup::{BACKENDS, BenchProject, FLEET_FLAGS};
use crate::support::load::Load;
use crate::support::project::{Backend, Project, Server};
use serde_json::Value;
use std::time::{Duration, Instant};

const CONNECTIONS: u32 = 384;
const END_TO_END_JOBS: u32 = 30_000;
const SUBMITTED_JOBS: u32 = 1_000_000;

pub fn run() {
    for backend in BACKENDS {
        println!("{backend:?}");
        measure_dispatch(backend);
        measure_end_to_end(backend, "in the database", "");
        measure_end_to_end(backend, "as files", "<max_inline_output>0</max_inline_output>");
        measure_light_load(backend);
        measure_submission(backend);
    }
}

fn measure_dispatch(backend: Backend) {
    let project = BenchProject::new(backend);
    project.run("submit --app app -n 300000");
    let server = project.serve_with("--without validate,assimilate");
    let figures =
        Load::start(&project, &format!("{FLEET_FLAGS} --connections {CONNECTIONS} --duration 15")).await_figures();
    let [jobs, requests, empty, p50, p99] =
        ["jobs_per_s", "rpcs_per_s", "no_work_share", "p50_ms", "p99_ms"].map(|key| number(&figures, key));
    println!(
        "  {jobs:.0} jobs sent/s, {requests:.0} requests/s, {:.2}% empty, median {p50:.0} ms, 99th percentile {p99:.0} ms, {:.0} MB",
        100.0 * empty,
        stop_and_audit(&project, server)
    );
}

fn measure_end_to_end(backend: Backend, outputs: &str, options: &str) {
    let project = BenchProject::new(backend);
    project.configure(options);
    project.run(&format!("submit --app app -n {END_TO_END_JOBS} --output out"));
    let server = project.serve();
    let connections = if backend == Backend::Sqlite { 128 } else { CONNECTIONS };
    let load =
        Load::start(&project, &format!("{FLEET_FLAGS} --connections {connections} --upload --hold 0 --duration 600"));
    let started = Instant::now();
    while project.sql("SELECT 1 FROM batches WHERE assimilated = tasks AND validated = tasks") == 0 {
        assert!(started.elapsed() < Duration::from_secs(600), "the batch does not end");
        std::thread::sleep(Duration::from_millis(200));
    }
    let rate = f64::from(END_TO_END_JOBS) / started.elapsed().as_secs_f64();
    load.finish();
    println!(
        "  {rate:.0} workunits/s from end to end with outputs {outputs}, {} ms from quorum to credit, {:.0} MB",
        median_wait_for_credit(&project),
        stop_and_audit(&project, server)
    );
}

fn measure_light_load(backend: Backend) {
    let project = BenchProject::new(backend);
    project.run("submit --app app -n 1000 --output out");
    let _server = project.serve();
    Load::start(&project, "--hosts 20 --connections 1 --upload --hold 0 --rate 5 --duration 15 --no-drain")
        .await_figures();
    println!("  {} ms from quorum to credit at 5 requests/s", median_wait_for_credit(&project));
}

fn measure_submission(backend: Backend) {
    let project = BenchProject::new(backend);
    project.run("submit --app app -n 20000");
    let _server = project.serve();
    let load = Load::start(&project, &format!("{FLEET_FLAGS} --connections 32 --rate 20 --duration 600 --no-drain"));
    load.await_phase("measure");
    let started = Instant::now();
    project.run(&format!("submit --app app -n {SUBMITTED_JOBS} --output out"));
    let rate = f64::from(SUBMITTED_JOBS) / started.elapsed().as_secs_f64();
    println!(
        "  {rate:.0} workunits submitted/s, the slowest request meanwhile {:.0} ms",
        number(&load.finish(), "max_ms")
    );
}

fn median_wait_for_credit(project: &Project) -> String {
    let mut waits = project.column(
        "SELECT min(granted_at) - max(returned_at) FROM ledger JOIN instances USING (job_id, number) GROUP BY job_id ORDER BY 1",
    );
    waits.swap_remove(waits.len() / 2)
}

/// Stops the server, audits the project, and returns the server's peak memory in megabytes.
fn stop_and_audit(project: &Project, mut server: Server) -> f64 {
    let peak = peak_megabytes(server.id()).unwrap();
    assert!(server.terminate().success());
    project.run("audit");
    peak
}

pub fn number(figures: &Value, key: &str) -> f64 {
    figures[key].as_f64().unwrap()
}
