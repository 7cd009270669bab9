//! The memory and time that dump, purge and a comparison take, on little and on much.

use crate::peak_megabytes;
use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use serde_json::Value;
use std::process::Stdio;
use std::time::{Duration, Instant};

const SIZES: [u64; 2] = [10_000, 1_000_000];

/// Fails if the larger size takes over twice the memory.
pub fn run() {
    println!("database  command   size        seconds  peak MB");
    for backend in [Backend::Sqlite, Backend::Postgres] {
        compare(backend, "dump", SIZES, |size| (many_hosts(backend, size), "hosts", size));
        compare(backend, "purge", SIZES, |size| (many_results(backend, size), "results", size));
    }
    compare(Backend::Sqlite, "validate", [10_000_000, 1_000_000_000], |size| (two_outputs(size), "valid_results", 2));
}

/// `prepare` gives the project, and a key of the command's result with the count that it must have.
fn compare(backend: Backend, command: &str, sizes: [u64; 2], prepare: impl Fn(u64) -> (Project, &'static str, u64)) {
    let [little, much] = sizes.map(|size| {
        let (project, key, count) = prepare(size);
        let (started, mut peak) = (Instant::now(), 0.0);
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

/// One task, which two hosts have answered.
fn answered(backend: Backend, settings: &str, options: &str, answers: [&[u8]; 2]) -> Project {
    let project = Project::with_app(backend);
    project.run(&format!("app set app {settings}"));
    project.run(&format!("submit --app app {options}"));
    let _server = project.serve_alone();
    for (host, answer) in Host::several::<2>(&project.url).iter_mut().zip(answers) {
        let task = host.take();
        host.compute(&task, answer);
        host.reports[0].1 =
            host.reports[0].1.replace("<stderr_txt>", &format!("<stderr_txt>{}", "A line of a log.\n".repeat(20)));
        host.call(0);
    }
    project
}

/// Adds copies of a table's rows, numbered from 1. `changed` gives the columns that differ, in terms of that number `n`.
fn multiply(project: &Project, copies: u64, rows: &str, changed: &[(&str, &str)]) {
    let table = rows.split(' ').next().unwrap();
    let series =
        format!("WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {copies})");
    let set: Vec<_> = changed.iter().map(|(column, value)| format!("{column} = {value}")).collect();
    project.sql(&format!(
        "CREATE TABLE copies AS {series} SELECT {table}.*, n FROM series, {rows};
        UPDATE copies SET {}; ALTER TABLE copies DROP COLUMN n; INSERT INTO {table} SELECT * FROM copies; DROP TABLE copies",
        set.join(", ")
    ));
}

/// Each has a user of its own.
fn many_hosts(backend: Backend, hosts: u64) -> Project {
    let (project, copies) = (answered(backend, "", "", [b"", b""]), hosts - 2);
    project.run("validate");
    multiply(
        &project,
        copies,
        "users WHERE id = 2",
        &[("id", "2 + n"), ("email", "email || n"), ("name", "name || n")],
    );
    multiply(&project, copies, "hosts WHERE id = 2", &[("id", "2 + n"), ("user_id", "2 + n"), ("cpid", "cpid || n")]);
    multiply(&project, copies, "host_profiles WHERE host_id = 2", &[("host_id", "2 + n")]);
    multiply(&project, copies, "credit WHERE holder_id = 2 AND for_app = 0", &[("holder_id", "2 + n"), ("total", "n")]);
    project.sql("ANALYZE");
    project
}

fn many_results(backend: Backend, results: u64) -> Project {
    let (project, copies) = (answered(backend, "", "", [b"", b""]), results / 2 - 1);
    ["validate", "assimilate"].iter().for_each(|worker| _ = project.run(worker));
    multiply(&project, copies, "jobs", &[("id", "1 + n"), ("task", "n"), ("name", "'app_1_' || n")]);
    multiply(&project, copies, "instances", &[("job_id", "1 + n"), ("id", "id + 2 * n")]);
    ["instance_logs", "ledger"].iter().for_each(|table| multiply(&project, copies, table, &[("job_id", "1 + n")]));
    project.sql("ANALYZE");
    project
}

/// Every number differs a little, so all of both must be read.
fn two_outputs(bytes: u64) -> Project {
    let [one, other] =
        ["1.23456789012345678\n", "1.23456789099999999\n"].map(|line| line.repeat(bytes as usize / line.len()));
    answered(Backend::Sqlite, "--validator numeric", "--output out --max-output 1G", [one.as_bytes(), other.as_bytes()])
}
