//! The measurements of docs/performance.md. `cargo bench -- throughput` or `-- memory` takes only those.
#![allow(clippy::unwrap_used, unreachable_pub)]

mod memory;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod throughput;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts = [("throughput", throughput::run as fn()), ("memory", memory::run)];
    assert!(chosen.iter().all(|name| parts.iter().any(|part| part.0 == name)), "choose throughput or memory");
    parts.iter().filter(|part| chosen.is_empty() || chosen.contains(&part.0.into())).for_each(|part| part.1());
}

/// `None` once the process has ended.
fn peak_megabytes(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kilobytes.trim().trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0 / 1e6)
}
