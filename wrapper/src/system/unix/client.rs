//! Ties the program's life to the client's and to the wrapper's.
//!
//! The wrapper runs as two processes, because no process can clean up after its own SIGKILL. The client starts the
//! *guard*, which forks the *supervisor*, which starts the program. If either dies, the other ends the program and its
//! descendants. The guard also exits if the client dies.

use super::process_tree::ProcessTree;
use super::{kernel, launch};
use crate::{exit, init_data};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, getppid, test_kill_process};
use std::os::unix::process::ExitStatusExt;
use std::{fs, io, process};

/// These signals come from outside, and are not the instance's fault.
const EXTERNAL_SIGNALS: [Signal; 5] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::KILL, Signal::TERM];

/// The supervisor's view of the client, for which the guard stands.
pub(crate) struct Client {
    guard: Pid,
}

impl Client {
    /// Returns only in the supervisor. Call this before any thread is started.
    #[allow(unsafe_code)]
    pub(crate) fn attach() -> io::Result<Client> {
        // Heartbeats are not used: a client that merely stalls would cost the instance all its work.
        let client = getppid();
        if client_died_already() {
            process::exit(exit::RESTART_LATER);
        }
        // Linux starts a child's peak memory at what its parent holds. Without a fixed threshold, glibc would hold on to
        // the buffers in which an environment's files were rewritten.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: the call takes no pointer, and the process has only one thread.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10)
        };
        let guard = getpid();
        kernel::adopt_orphans();
        // SAFETY: the process has only one thread, so the child may go on to do anything.
        let child = unsafe { libc::fork() };
        if child < 0 {
            return Err(io::Error::last_os_error());
        }
        match Pid::from_raw(child) {
            Some(supervisor) => process::exit(keep_guard(client, supervisor)?),
            None => kernel::leave_client_group().map(|()| Client { guard }),
        }
    }

    pub(crate) fn is_gone(&self) -> bool {
        getppid() != Some(self.guard)
    }
}

/// Returns the guard's exit status, once the supervisor or the client has ended.
fn keep_guard(client: Option<Pid>, supervisor: Pid) -> io::Result<i32> {
    let mut tree = ProcessTree::of_child(supervisor)?;
    while getppid() == client {
        if let Some(status) = tree.wait_briefly()? {
            tree.kill();
            let interrupted = EXTERNAL_SIGNALS.iter().any(|signal| status.signal() == Some(signal.as_raw()));
            if !interrupted {
                return Ok(launch::exit_code(status));
            }
            // A finish file left by an earlier start would make the client treat the instance as finished.
            let _ = fs::remove_file(exit::FINISH_FILE);
            return Ok(exit::RESTART_LATER);
        }
    }
    // The supervisor notices that the guard has exited, and ends the program.
    Ok(exit::RESTART_LATER)
}

/// Whether the client has already died. In that case the wrapper's parent is whichever process adopted it. A client that
/// runs as another user, as on macOS, gives a different error.
fn client_died_already() -> bool {
    let client = init_data::field("client_pid").and_then(|text| parse_pid(&text));
    client.is_some_and(|client| test_kill_process(client) == Err(Errno::SRCH))
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&number| number > 0)?)
}
