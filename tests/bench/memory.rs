//! Measures the memory and time that dump, purge and validation take, on small and on large data.

use crate::peak_megabytes;
use crate::setup::{answer_one, finish_one, multiply_hosts, multiply_instances};
use crate::support::project::{Backend, Project};
use serde_json::Value;
use std::fmt;
use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant};

const SIZES: [u64; 2] = [10_000, 1_000_000];

/// The time and the peak memory that something took.
#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    pub megabytes: f64,
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:7.2} s  {:5.0} MB", self.seconds, self.megabytes)
    }
}

/// Runs a command that must succeed, and returns what it printed too.
pub fn measure(project: &Project, mut command: Command) -> (Usage, String) {
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(project.path(name)).unwrap());
    let started = Instant::now();
    let mut running = command.stdout(stdout).stderr(stderr).spawn().unwrap();
    let mut megabytes = 0.0;
    while let Some(so_far) = peak_megabytes(running.id()) {
        megabytes = so_far;
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(running.wait().unwrap().success(), "{command:?}\n{}", project.read("stderr"));
    (Usage { seconds: started.elapsed().as_secs_f64(), megabytes }, project.read("stdout"))
}

/// Fails if the larger size takes over twice the memory.
pub fn run() {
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
        let (usage, printed) = measure(&project, project.command(&format!("--json {command}")));
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap()[key], count);
        println!("{:8}  {command:8}  {size:10}  {usage}", format!("{backend:?}"));
        usage.megabytes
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
