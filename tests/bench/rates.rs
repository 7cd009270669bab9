//! Puts a project's servers under full load. A run fails on any violation that the load sees, or any breach that the
//! audit finds.

use crate::peak_megabytes;
use crate::support::load::Load;
use crate::support::project::{Project, Server};
use crate::throughput::number;
use std::fmt;
use std::time::{Duration, Instant};

/// The servers' flags when only sending is measured.
pub const SENDING_ONLY: &str = "--without validate,assimilate";
/// These batches outlast a load of ten seconds.
pub const SUBMIT_FOR_SENDING: &str = "submit --app app -n 150000";
pub const SUBMIT_WITH_OUTPUTS: &str = "submit --app app -n 80000 --output out --max-output 20M";

pub struct Rate {
    pub per_second: f64,
    /// The unit, and the other figures of the run.
    details: String,
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} {}", self.per_second, self.details)
    }
}

/// Measures the instances sent a second.
pub fn sending(project: &Project, servers: Vec<Server>, load_flags: &str) -> Rate {
    let load = start_load(project, &servers, &format!("{load_flags} --no-drain"));
    load.await_phase("measure");
    let before = CpuTicks::now();
    load.await_phase("drain");
    let idle = before.idle_percent_since();
    let figures = load.await_figures();
    let [per_second, empty, p50, p99] =
        ["jobs_per_s", "no_work_share", "p50_ms", "p99_ms"].map(|key| number(&figures, key));
    let details = format!(
        "instances/s, {:.0} MB, {idle:.0}% idle, {:.2}% empty, median {p50:.0} ms, 99th percentile {p99:.0} ms",
        stop_and_audit(project, servers),
        100.0 * empty
    );
    Rate { per_second, details }
}

/// Measures the tasks a second, from the first request until the last task with a quorum is assimilated.
pub fn end_to_end(project: &Project, servers: Vec<Server>, load_flags: &str) -> Rate {
    let load = start_load(project, &servers, &format!("{load_flags} --upload --hold 0"));
    let started = Instant::now();
    let before = CpuTicks::now();
    let empty = number(&load.await_figures(), "no_work_share");
    let tasks = project.sql("SELECT 1 FROM instances WHERE returned_at > 0 GROUP BY job_id HAVING count(*) = 2");
    while project.sql(&format!("SELECT 1 FROM batches WHERE assimilated >= {tasks} AND validated >= {tasks}")) == 0 {
        assert!(started.elapsed() < Duration::from_secs(240), "the answered tasks are not assimilated");
        std::thread::sleep(Duration::from_millis(50));
    }
    let per_second = tasks as f64 / started.elapsed().as_secs_f64();
    let idle = before.idle_percent_since();
    let details = format!(
        "tasks/s, {:.0} MB, {idle:.0}% idle, {:.2}% empty, {} ms from quorum to credit",
        stop_and_audit(project, servers),
        100.0 * empty,
        median_wait_for_credit(project)
    );
    Rate { per_second, details }
}

pub fn median_wait_for_credit(project: &Project) -> String {
    let mut waits = project.column(
        "SELECT min(granted_at) - max(returned_at) FROM ledger JOIN instances USING (job_id, number) GROUP BY job_id ORDER BY 1",
    );
    waits.swap_remove(waits.len() / 2)
}

/// Starts a load whose connections are shared out among the servers.
fn start_load(project: &Project, servers: &[Server], flags: &str) -> Load {
    let addresses: String = servers.iter().flat_map(|server| [" --server ", &server.url]).collect();
    Load::start(project, &format!("{flags}{addresses}"))
}

/// Stops the servers, audits the project, and returns the largest peak memory of a server in megabytes.
fn stop_and_audit(project: &Project, mut servers: Vec<Server>) -> f64 {
    let peak = servers.iter().map(|server| peak_megabytes(server.id()).unwrap()).fold(0.0, f64::max);
    servers.iter_mut().for_each(|server| assert!(server.terminate().success()));
    project.run("audit");
    peak
}

/// The time that all the machine's cores have spent since it started.
struct CpuTicks {
    /// This includes the time spent waiting for the disk.
    idle: f64,
    total: f64,
}

impl CpuTicks {
    fn now() -> CpuTicks {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(|field| field.parse().unwrap()).collect();
        CpuTicks { idle: ticks[3] + ticks[4], total: ticks.iter().sum() }
    }

    fn idle_percent_since(&self) -> f64 {
        let now = CpuTicks::now();
        100.0 * (now.idle - self.idle) / (now.total - self.total)
    }
}
