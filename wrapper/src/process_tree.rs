//! Waits for and signals a child process together with all its descendants.

use crate::processes;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};
use std::collections::HashSet;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

/// The polling interval. It is short compared with the one-second steps in which the client throttles an instance.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const KILL_INTERVAL: Duration = Duration::from_millis(10);
/// A process that is stuck in the kernel, or now belongs to another user, must not block the instance for ever.
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(5);

/// A child process and its descendants. A process can have only one `ProcessTree`, because it reaps every child.
pub(crate) struct ProcessTree {
    root: Pid,
    /// Receives the first child's exit status, and disconnects when no child is left.
    reaper: Receiver<ExitStatus>,
}

impl ProcessTree {
    pub(crate) fn start(mut command: Command) -> io::Result<ProcessTree> {
        // Orphans then become children of this process, so none can escape. Failing that, the process group is used.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        // The child gets its own process group. In the client's group, a script's `kill 0` would hit the client.
        let root = Pid::from_child(&command.process_group(0).spawn()?);
        let (sender, reaper) = mpsc::channel();
        let tree = ProcessTree { root, reaper };
        thread::Builder::new().spawn(move || reap(root, &sender)).inspect_err(|_| tree.signal(Signal::KILL))?;
        Ok(tree)
    }

    /// Waits one polling interval for the first child. Returns as soon as it exits, so a short run is not delayed.
    pub(crate) fn wait_briefly(&self) -> io::Result<Option<ExitStatus>> {
        match self.reaper.recv_timeout(POLL_INTERVAL) {
            Ok(status) => Ok(Some(status)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Errno::CHILD.into()),
        }
    }

    pub(crate) fn suspend(&self) {
        let _ = kill_process_group(self.root, Signal::STOP);
        let mut stopped = HashSet::new();
        let started = Instant::now();
        // A process may fork between being listed and being stopped, so repeat until no new one appears.
        while started.elapsed() < SIGNAL_TIMEOUT {
            let known = stopped.len();
            for pid in processes::descendants().into_iter().filter(|&pid| stopped.insert(pid)) {
                let _ = kill_process(pid, Signal::STOP);
            }
            if stopped.len() == known {
                break;
            }
        }
    }

    pub(crate) fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Kills the remaining processes and waits for them, so that nothing writes to the instance's files afterwards.
    pub(crate) fn kill(self) {
        let _ = kill_process_group(self.root, Signal::KILL);
        let started = Instant::now();
        while self.reaper.recv_timeout(KILL_INTERVAL) != Err(RecvTimeoutError::Disconnected) {
            self.signal(Signal::KILL);
            if started.elapsed() > SIGNAL_TIMEOUT {
                eprintln!("wrapper: some of the program's processes could not be ended");
                break;
            }
        }
    }

    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.root, signal);
        for pid in processes::descendants() {
            let _ = kill_process(pid, signal);
        }
    }
}

fn reap(root: Pid, sender: &Sender<ExitStatus>) {
    while let Ok(Some((child, status))) = retry_on_intr(|| wait(WaitOptions::empty())) {
        if child == root {
            let _ = sender.send(ExitStatus::from_raw(status.as_raw()));
        }
    }
}
