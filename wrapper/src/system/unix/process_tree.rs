//! Waits for and signals a child process together with all its descendants.

use super::reaper::Reaper;
use super::{kernel, processes};
use crate::system::{POLL_INTERVAL, SIGNAL_TIMEOUT};
use muster_wrapper::usage::Usage;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::collections::HashSet;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};
use std::{io, thread};

const KILL_INTERVAL: Duration = Duration::from_millis(10);

/// A child process and its descendants. A process can have only one tree at a time, because that reaps every child.
pub(crate) struct ProcessTree {
    root: Pid,
    reaper: Reaper,
    has_ended: bool,
}

impl ProcessTree {
    pub(crate) fn start(mut command: Command) -> io::Result<ProcessTree> {
        kernel::adopt_orphans();
        end_with_wrapper(&mut command);
        // The child gets its own process group. In the wrapper's group, a script's `kill 0` would hit the wrapper.
        ProcessTree::of_child(Pid::from_child(&command.process_group(0).spawn()?))
    }

    pub(super) fn of_child(root: Pid) -> io::Result<ProcessTree> {
        let reaper = Reaper::start(root).inspect_err(|_| _ = signal_family(root, Signal::KILL))?;
        Ok(ProcessTree { root, reaper, has_ended: false })
    }

    /// Waits one polling interval for the first child. Returns as soon as it exits, so a short run is not delayed.
    pub(crate) fn wait_briefly(&mut self) -> io::Result<Option<ExitStatus>> {
        match self.reaper.statuses.recv_timeout(POLL_INTERVAL) {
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
            for process in processes::family(Some(self.root)).iter().filter(|process| stopped.insert(process.id)) {
                let _ = kill_process(process.id, Signal::STOP);
            }
            if stopped.len() == known {
                break;
            }
        }
    }

    pub(crate) fn resume(&self) {
        signal_family(self.root, Signal::CONT);
    }

    /// Kills the remaining processes and waits for them, so that nothing writes to the instance's files afterwards.
    pub(crate) fn kill(&mut self) {
        let started = Instant::now();
        while !self.has_ended {
            if started.elapsed() > SIGNAL_TIMEOUT {
                return eprintln!("wrapper: some of the program's processes could not be ended");
            }
            let found = if kernel::is_childless() { 0 } else { signal_family(self.root, Signal::KILL) };
            match self.reaper.statuses.recv_timeout(KILL_INTERVAL) {
                Err(RecvTimeoutError::Disconnected) if found == 0 => self.has_ended = true,
                // Where orphans cannot be adopted, they outlast the last child.
                Err(RecvTimeoutError::Disconnected) if !kernel::is_childless() => thread::sleep(KILL_INTERVAL),
                _ => {}
            }
        }
    }

    /// Whether `kill` has ended every process. Until then no other tree may be started.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Returns the CPU time of all the processes, running or ended. The memory is what the running ones have now, or
    /// the peak of one that has ended if that is more.
    pub(crate) fn usage(&self) -> Usage {
        let ended = self.reaper.usage();
        let running = if self.has_ended { Vec::new() } else { processes::family(Some(self.root)) };
        ended.followed_by(Usage {
            cpu_seconds: running.iter().map(|process| process.cpu_seconds).sum(),
            peak_memory: running.iter().map(|process| process.memory).sum(),
            ..Usage::default()
        })
    }
}

/// Returns the number of processes that were found.
fn signal_family(root: Pid, signal: Signal) -> usize {
    // The processes are listed first, because a parent's death can hide its children.
    let family = processes::family(Some(root));
    let _ = kill_process_group(root, signal);
    family.iter().for_each(|process| _ = kill_process(process.id, signal));
    family.len()
}

/// Kills the processes of an earlier start, which outlive the wrapper if both its processes are killed at once.
pub(crate) fn kill_leftovers(working_folder: &Path) {
    let started = Instant::now();
    while started.elapsed() < SIGNAL_TIMEOUT {
        let leftovers = kernel::process_ids().into_iter().filter(|&id| kernel::was_started_in(id, working_folder));
        if leftovers.filter(|&id| kill_process(id, Signal::KILL).is_ok()).count() == 0 {
            return;
        }
        thread::sleep(KILL_INTERVAL);
    }
}

/// Has the kernel kill the program when its parent dies, in case both wrapper processes are killed at once.
#[allow(unsafe_code)]
fn end_with_wrapper(command: &mut Command) {
    let set_death_signal = || {
        #[cfg(any(target_os = "linux", target_os = "freebsd"))]
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        Ok(())
    };
    // SAFETY: the closure makes one system call and allocates nothing, which is allowed between fork and exec.
    unsafe { command.pre_exec(set_death_signal) };
}
