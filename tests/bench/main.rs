//! The measurements of docs/performance.md. `cargo bench --bench bench -- PART` runs only that part, and
//! further words choose among its [rows](rows).
#![allow(clippy::unwrap_used, unreachable_pub)]

mod commands;
mod disk;
mod faults;
mod growth;
mod latency;
mod listings;
mod memory;
mod network;
mod pages;
mod rates;
mod rows;
mod setup;
mod short_tasks;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod throughput;
mod transfers;

const PARTS: &[(&str, fn())] = &[
    ("throughput", throughput::run),
    ("network", network::run),
    ("growth", growth::run),
    ("listings", listings::run),
    ("pages", pages::run),
    ("transfers", transfers::run),
    ("faults", faults::run),
    ("memory", memory::run),
    ("commands", commands::run),
    ("short-tasks", short_tasks::run),
    ("latency", latency::run),
];

fn main() {
    let names: Vec<_> = PARTS.iter().map(|part| part.0).collect();
    let words = std::env::args().skip(1).filter(|word| !word.starts_with('-'));
    let (chosen, row_words): (Vec<_>, Vec<_>) = words.partition(|word| names.contains(&word.as_str()));
    assert!(row_words.is_empty() || !chosen.is_empty(), "choose from {names:?}");
    let parts = PARTS.iter().filter(|part| chosen.is_empty() || chosen.contains(&part.0.into()));
    rows::choosing(row_words, || parts.for_each(|part| part.1()));
}

/// Returns a process's peak resident memory, or `None` once it has ended.
fn peak_megabytes(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kilobytes.trim().trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0 / 1e6)
}

/// Waits until the server is idle. At start it writes its export and reads every active host, which takes a while on a
/// large project.
fn await_idle(process: u32) {
    let ticks = || {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap()).sum::<u64>()
    };
    support::wait_until("the server to be idle", || {
        let before = ticks();
        std::thread::sleep(std::time::Duration::from_secs(3));
        ticks() - before < 10
    });
}
