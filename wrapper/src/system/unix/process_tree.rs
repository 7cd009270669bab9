//! Waits for and signals a child process together with all its descendants.

use super::{kernel, processes};
use crate::system::{KILL_INTERVAL, POLL_INTERVAL, SIGNAL_TIMEOUT};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};
use std::collections::HashSet;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Instant;
use std::{io, thread};

/// A child process and its descendants. A process can have only one `ProcessTree`, because it reaps every child.
pub(crate) struct ProcessTree {
    root: Pid,
    /// Receives the first child's exit status, and disconnects when no child is left.
    reaper: Receiver<ExitStatus>,
}

impl ProcessTree {
    pub(crate) fn start(mut command: Command) -> io::Result<ProcessTree> {
        kernel::adopt_orphans();
        end_with_wrapper(&mut command);
        // The child gets its own process group. In the wrapper's group, a script's `kill 0` would hit the wrapper.
        ProcessTree::of_child(Pid::from_child(&command.process_group(0).spawn()?))
    }

    pub(super) fn of_child(root: Pid) -> io::Result<ProcessTree> {
        let (sender, reaper) = mpsc::channel();
        let tree = ProcessTree { root, reaper };
        thread::Builder::new().spawn(move || reap(root, &sender)).inspect_err(|_| _ = tree.signal(Signal::KILL))?;
        Ok(tree)
    }

    /// Waits one polling interval for the first child. Returns as soon as it exits, so a short run is not delayed.
    pub(crate) fn wait_briefly(&mut self) -> io::Result<Option<ExitStatus>> {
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
            for process in processes::family(Some(self.root)).iter().filter(|process| stopped.insert(process.id)) {
                let _ = kill_process(process.id, Signal::STOP);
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
    pub(crate) fn kill(&self) {
        let started = Instant::now();
        loop {
            let found = self.signal(Signal::KILL);
            match self.reaper.recv_timeout(KILL_INTERVAL) {
                Err(RecvTimeoutError::Disconnected) if found == 0 => return,
                // Where orphans cannot be adopted, they outlast the last child.
                Err(RecvTimeoutError::Disconnected) => thread::sleep(KILL_INTERVAL),
                _ => {}
            }
            if started.elapsed() > SIGNAL_TIMEOUT {
                return eprintln!("wrapper: some of the program's processes could not be ended");
            }
        }
    }

    /// Returns the CPU time of all the processes, running or ended.
    pub(crate) fn cpu_seconds(&self) -> f64 {
        let ended = processes::reaped_cpu_seconds();
        ended + processes::family(Some(self.root)).iter().map(|process| process.cpu_seconds).sum::<f64>()
    }

    /// Returns the number of processes that were found.
    fn signal(&self, signal: Signal) -> usize {
        // The processes are listed first, because a parent's death can hide its children.
        let family = processes::family(Some(self.root));
        let _ = kill_process_group(self.root, signal);
        family.iter().for_each(|process| _ = kill_process(process.id, signal));
        family.len()
    }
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

fn reap(root: Pid, sender: &Sender<ExitStatus>) {
    while let Ok(Some((child, status))) = retry_on_intr(|| wait(WaitOptions::empty())) {
        if child == root {
            let _ = sender.send(ExitStatus::from_raw(status.as_raw()));
        }
    }
}
