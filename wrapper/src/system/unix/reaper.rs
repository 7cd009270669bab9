//! Waits for all of this process's children on a thread, and adds up what they have used.

use muster_wrapper::usage::Usage;
use rustix::process::Pid;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, mem, thread};

const MEMORY_UNIT_BYTES: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };

pub(super) struct Reaper {
    /// Receives the first child's exit status, and disconnects when no child is left.
    pub(super) statuses: Receiver<ExitStatus>,
    usage: Arc<Mutex<Usage>>,
}

impl Reaper {
    pub(super) fn start(first_child: Pid) -> io::Result<Reaper> {
        let (sender, statuses) = mpsc::channel();
        let usage = Arc::new(Mutex::new(Usage::default()));
        let total = usage.clone();
        thread::Builder::new().spawn(move || {
            while let Some((child, status, usage)) = wait_for_child() {
                let mut total = total.lock().unwrap_or_else(PoisonError::into_inner);
                *total = total.followed_by(usage);
                if child == first_child.as_raw_pid() {
                    let _ = sender.send(status);
                }
            }
        })?;
        Ok(Reaper { statuses, usage })
    }

    /// Returns the CPU time of the children that have ended, with their descendants, and the largest one's peak memory.
    pub(super) fn usage(&self) -> Usage {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns `None` if there is no child.
#[allow(unsafe_code)]
fn wait_for_child() -> Option<(i32, ExitStatus, Usage)> {
    let mut status = 0;
    // SAFETY: the structure holds only integers.
    let mut used: libc::rusage = unsafe { mem::zeroed() };
    let child = loop {
        // SAFETY: both pointers are to local values of the right types.
        match unsafe { libc::wait4(-1, &raw mut status, 0, &raw mut used) } {
            child @ 0.. => break child,
            _ if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            _ => return None,
        }
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let usage = Usage {
        cpu_seconds: seconds(used.ru_utime) + seconds(used.ru_stime),
        peak_memory: used.ru_maxrss as u64 * MEMORY_UNIT_BYTES,
        ..Usage::default()
    };
    Some((child, ExitStatus::from_raw(status), usage))
}
