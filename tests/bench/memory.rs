//! Measures the memory and time that dump, purge and validation take, on small and on large data.

use crate::peak_megabytes;
use crate::setup::{answer_one, finish_one, multiply_hosts, multiply_instances};
use crate::support::project::{Backend, Project};
use serde_json::Value;
use std::process::Stdio;
use std::time::{Duration, Instant};

const SIZES: [u64; 2] = [10_000, 1_000_000];

/// Fails if the larger size takes over twice the memory.
pub fn run() {
    println!("database  command   size        seconds  peak MB");
    for backend in [Backend::Sqlite, Backend::Postgres] {
        compare(backend, "dump", SIZES, |size| {
            (project_with_finished_jobs(backend, size, multiply_hosts), "hosts", size)
        });
        compare(backend, "purge", SIZES, |size| {
            (project_with_finished_jobs(backend, size, multiply_instances), "results", size)
        });
    }
    compare(Backend::Sqlite, "validate", [10_000_000, 1_000_000_000], |size| {
        (project_with_two_outputs(size), "valid_results", 2)
    });
}

/// Runs `command` at both sizes. `prepare` returns the project, a key of the command's output, and its expected value.
fn compare(backend: Backend, command: &str, sizes: [u64; 2], prepare: impl Fn(u64) -> (Project, &'static str, u64)) {
    let [little, much] = sizes.map(|size| {
        let (project, key, count) = prepare(size);
        let started = Instant::now();
        let mut peak = 0.0;
        let running =
            project.command(&format!("--json {command}")).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        while let Some(so_far) = peak_megabytes(running.id()) {
            peak = so_far;
            std::thread::sleep(Duration::from_millis(2));
        }
        let result: Value = serde_json::from_slice(&running.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(result[key], count);
        println!(
            "{:8}  {command:8}  {size:10}  {:7.1}  {peak:7.0}",
            format!("{backend:?}"),
            started.elapsed().as_secs_f64()
        );
        peak
    });
    assert!(much <= 2.0 * little);
}

fn project_with_finished_jobs(backend: Backend, size: u64, multiply: fn(&Project, u64)) -> Project {
    let project = Project::with_app(backend);
    project.configure("<keep_finished_days>0</keep_finished_days>");
    finish_one(&project);
    multiply(&project, size);
    project
}

/// Prepares two outputs in which every number differs a little, so that both must be read in full.
fn project_with_two_outputs(bytes: u64) -> Project {
    let [one, other] =
        ["1.23456789012345678\n", "1.23456789099999999\n"].map(|line| line.repeat(bytes as usize / line.len()));
    let project = Project::with_app(Backend::Sqlite);
    project.run("app set app --validator numeric");
    answer_one(&project, "--output out --max-output 1G", [one.as_bytes(), other.as_bytes()]);
    project
}
