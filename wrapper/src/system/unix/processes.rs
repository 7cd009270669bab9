//! Finds the program's processes among all those of the computer.

use super::kernel;
use rustix::process::{Pid, getpid};

pub(super) struct Process {
    pub(super) id: Pid,
    /// This includes the CPU time of the descendants that have ended and been waited for.
    pub(super) cpu_seconds: f64,
}

/// Returns the descendants of this process and of `child`, which may have ended. Not every kernel lists a process's
/// children, so this reads the parent of every process.
pub(super) fn family(child: Option<Pid>) -> Vec<Process> {
    let ids = kernel::process_ids().into_iter().filter(|&id| id != getpid());
    let mut others: Vec<_> = ids.filter_map(|id| Some((id, kernel::parent_and_cpu_seconds(id)?))).collect();
    let mut found = Vec::new();
    let mut parents = Vec::from_iter(child.into_iter().chain([getpid()]));
    while let Some(wanted) = parents.pop() {
        for (id, (_, cpu_seconds)) in others.extract_if(.., |(_, (parent, _))| *parent == wanted.as_raw_pid()) {
            parents.push(id);
            found.push(Process { id, cpu_seconds });
        }
    }
    found
}

/// Returns the CPU time of the children that this process has waited for, with their descendants.
#[allow(unsafe_code)]
pub(super) fn reaped_cpu_seconds() -> f64 {
    // SAFETY: the structure holds only integers, and the call writes nothing else.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}
