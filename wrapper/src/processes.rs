//! Finds the program's processes in Linux's `/proc`. On other systems it finds none.

use rustix::param::clock_ticks_per_second;
use rustix::process::{Pid, Signal, getpid, kill_process};
use std::time::Duration;
use std::{fs, thread};

const MAX_KILL_ROUNDS: usize = 500;
const KILL_INTERVAL: Duration = Duration::from_millis(10);

struct Process {
    id: Pid,
    parent: i32,
    own_ticks: u64,
    /// The CPU time of the descendants that have ended and been waited for.
    reaped_ticks: u64,
}

pub(crate) fn descendants() -> Vec<Pid> {
    descendants_of(getpid()).iter().map(|process| process.id).collect()
}

/// Returns the CPU time of all descendants, running or ended.
pub(crate) fn cpu_seconds() -> f64 {
    let reaped_ticks = Process::read(getpid()).map_or(0, |this| this.reaped_ticks);
    let running_ticks: u64 =
        descendants_of(getpid()).iter().map(|process| process.own_ticks + process.reaped_ticks).sum();
    (reaped_ticks + running_ticks) as f64 / clock_ticks_per_second() as f64
}

/// Kills every process that has this entry in its environment, and waits a few seconds for them to end.
pub(crate) fn kill_all_with(entry: &[u8]) {
    let has_entry = |id: &Pid| {
        let environment = fs::read(format!("/proc/{}/environ", id.as_raw_pid())).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|other| other == entry)
    };
    for _ in 0..MAX_KILL_ROUNDS {
        let killed = all_ids().filter(has_entry).filter(|&id| kill_process(id, Signal::KILL).is_ok()).count();
        if killed == 0 {
            return;
        }
        thread::sleep(KILL_INTERVAL);
    }
}

fn all_ids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// Returns the descendants of `root`, parents first. Not every kernel lists a process's children, so this reads the
/// parent of every process.
fn descendants_of(root: Pid) -> Vec<Process> {
    let mut others: Vec<_> = all_ids().filter(|&id| id != root).filter_map(Process::read).collect();
    let mut found = Vec::new();
    let mut parents = vec![root];
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |other| other.parent == parent.as_raw_pid()) {
            parents.push(child.id);
            found.push(child);
        }
    }
    found
}

impl Process {
    fn read(id: Pid) -> Option<Process> {
        let line = fs::read(format!("/proc/{}/stat", id.as_raw_pid())).ok()?;
        let line = String::from_utf8_lossy(&line);
        // The second field is the name, which may itself hold spaces and brackets.
        let fields: Vec<_> = line.rsplit_once(')')?.1.split_whitespace().collect();
        // Fields are numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let parent = field(4)?.try_into().ok()?;
        Some(Process { id, parent, own_ticks: field(14)? + field(15)?, reaped_ticks: field(16)? + field(17)? })
    }
}
