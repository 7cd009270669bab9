//! A child with all its descendants, waited for and signalled as one.

use crate::processes;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};
use std::collections::HashSet;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

/// Short beside the one second by which the client throttles a task.
const GLANCE: Duration = Duration::from_millis(100);
const BETWEEN_KILLS: Duration = Duration::from_millis(10);
/// A process that is stuck in the kernel, or has become another user's, must not hold the task for ever.
const PATIENCE: Duration = Duration::from_secs(5);

/// A process can have only one, because it reaps every child.
pub(crate) struct Family {
    head: Pid,
    /// Gives the head's status, and hangs up when nobody is left.
    reaper: Receiver<ExitStatus>,
}

impl Family {
    pub(crate) fn start(mut command: Command) -> io::Result<Family> {
        // Orphans then become children of this process, so none can leave the family. Failing that, the group serves.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        // In the client's group, a script's `kill 0` would hit the client.
        let head = Pid::from_child(&command.process_group(0).spawn()?);
        let (sender, reaper) = mpsc::channel();
        let family = Family { head, reaper };
        thread::Builder::new().spawn(move || reap(head, &sender)).inspect_err(|_| family.signal(Signal::KILL))?;
        Ok(family)
    }

    /// Returns the moment that the head ends, so a short task is not kept waiting.
    pub(crate) fn wait_briefly(&self) -> io::Result<Option<ExitStatus>> {
        match self.reaper.recv_timeout(GLANCE) {
            Ok(status) => Ok(Some(status)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Errno::CHILD.into()),
        }
    }

    pub(crate) fn suspend(&self) {
        let _ = kill_process_group(self.head, Signal::STOP);
        let (mut stopped, started) = (HashSet::new(), Instant::now());
        // Members may have children between being listed and being stopped.
        while started.elapsed() < PATIENCE {
            let known = stopped.len();
            for member in processes::descendants().into_iter().filter(|&member| stopped.insert(member)) {
                let _ = kill_process(member, Signal::STOP);
            }
            if stopped.len() == known {
                break;
            }
        }
    }

    pub(crate) fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Kills whoever is left and waits for them, so that nothing writes to the task's files afterwards.
    pub(crate) fn end(self) {
        let _ = kill_process_group(self.head, Signal::KILL);
        let started = Instant::now();
        while self.reaper.recv_timeout(BETWEEN_KILLS) != Err(RecvTimeoutError::Disconnected) {
            self.signal(Signal::KILL);
            if started.elapsed() > PATIENCE {
                eprintln!("wrapper: some of the program's processes could not be ended");
                break;
            }
        }
    }

    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.head, signal);
        for member in processes::descendants() {
            let _ = kill_process(member, signal);
        }
    }
}

fn reap(head: Pid, sender: &Sender<ExitStatus>) {
    while let Ok(Some((child, status))) = retry_on_intr(|| wait(WaitOptions::empty())) {
        if child == head {
            let _ = sender.send(ExitStatus::from_raw(status.as_raw()));
        }
    }
}
