//! Finds a process and all its descendants in Linux's `/proc`. On other systems it finds none.

use super::machine::kibibytes;
use muster_wrapper::proc_stat::ProcStat;
use rustix::process::Pid;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

pub(super) struct Process {
    pub(super) id: Pid,
    parent: i32,
    state: char,
}

/// Returns the live processes of the family, parents first, and the number of all processes.
pub(super) fn family_of(root: Pid) -> (Vec<Process>, u32) {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut by_parent = HashMap::<_, Vec<_>>::new();
    let mut family = Vec::new();
    let mut count = 0;
    for process in entries.filter_map(|entry| Process::read(&entry.path())) {
        count += 1;
        if process.id == root {
            family.push(process)
        } else {
            by_parent.entry(process.parent).or_default().push(process)
        }
    }
    let mut next = 0;
    while let Some(parent) = family.get(next).map(|process: &Process| process.id.as_raw_pid()) {
        family.extend(by_parent.remove(&parent).unwrap_or_default());
        next += 1;
    }
    family.retain(|process| process.state != 'Z');
    (family, count)
}

/// Returns the most memory that muster itself has held.
pub(super) fn own_peak_memory() -> u64 {
    kibibytes(&fs::read_to_string("/proc/self/status").unwrap_or_default(), "VmHWM").unwrap_or(0)
}

impl Process {
    /// Reads the folder of a process or a thread.
    fn read(folder: &Path) -> Option<Process> {
        let id = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
        let ProcStat { parent, state, .. } = ProcStat::parse(&fs::read(folder.join("stat")).ok()?)?;
        Some(Process { id, parent, state })
    }

    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.id.as_raw_pid()).into()
    }

    pub(super) fn executable(&self) -> Option<PathBuf> {
        fs::read_link(self.path("exe")).ok()
    }

    /// Returns the bytes that the process has in RAM, and the most that it has had.
    pub(super) fn memory(&self) -> (u64, u64) {
        let status = fs::read(self.path("status")).unwrap_or_default();
        let bytes = |name| kibibytes(&String::from_utf8_lossy(&status), name).unwrap_or(0);
        (bytes("VmRSS"), bytes("VmHWM"))
    }

    /// Counts the threads that are running or waiting for a core. Unlike CPU time, this does not depend on how many
    /// cores are free.
    pub(super) fn busy_threads(&self) -> usize {
        let threads = fs::read_dir(self.path("task")).into_iter().flatten().flatten();
        threads.filter_map(|entry| Process::read(&entry.path())).filter(|thread| thread.state == 'R').count()
    }
}
