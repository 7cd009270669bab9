//! Linux, macOS and the systems like them.

pub(super) mod client;
pub(super) mod file_system;
pub(super) mod launch;
pub(super) mod names;
pub(super) mod process_tree;
mod processes;
mod reaper;
pub(super) mod shared_memory;
pub(super) mod unpacked_files;

#[cfg(not(target_os = "macos"))]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(not(target_os = "macos"))]
use linux as kernel;
#[cfg(target_os = "macos")]
use macos as kernel;

/// A process as the kernel describes it.
struct Process {
    id: rustix::process::Pid,
    parent: i32,
    /// This includes the CPU time of the descendants that have ended and been waited for.
    cpu_seconds: f64,
    /// The bytes that the process has in RAM.
    memory: u64,
}
