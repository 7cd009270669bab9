//! Finds the program's processes among all those of the computer.

use super::{Process, kernel};
use rustix::process::{Pid, getpid};

/// Returns the descendants of this process and of `child`, which may have ended. Not every kernel lists a process's
/// children, so this reads the parent of every process.
pub(super) fn family(child: Option<Pid>) -> Vec<Process> {
    let ids = kernel::process_ids().into_iter().filter(|&id| id != getpid());
    let mut others: Vec<_> = ids.filter_map(kernel::describe).collect();
    let mut found = Vec::new();
    let mut parents = Vec::from_iter(child.into_iter().chain([getpid()]));
    while let Some(wanted) = parents.pop() {
        for process in others.extract_if(.., |process| process.parent == wanted.as_raw_pid()) {
            parents.push(process.id);
            found.push(process);
        }
    }
    found
}
