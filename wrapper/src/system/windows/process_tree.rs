//! Waits for, suspends and kills a child process together with all its descendants.

use super::job::Job;
use super::open_process;
use crate::system::{POLL_INTERVAL, SIGNAL_TIMEOUT};
use muster_wrapper::usage::Usage;
use std::collections::BTreeMap;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, mem, thread};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, PROCESS_QUERY_INFORMATION, PROCESS_SUSPEND_RESUME, WaitForSingleObject,
};

/// Each task of a group waits for its console to end, so the interval is short.
const KILL_INTERVAL: Duration = Duration::from_millis(1);

// The documented calls suspend single threads, and would miss a thread that starts meanwhile. A negative result is an
// error.
#[link(name = "ntdll")]
unsafe extern "system" {
    safe fn NtSuspendProcess(process: HANDLE) -> i32;
    safe fn NtResumeProcess(process: HANDLE) -> i32;
}

/// A child process and its descendants.
pub(crate) struct ProcessTree {
    root: Child,
    job: Job,
    /// Windows counts suspensions, so each process must be suspended once and resumed once.
    suspended: BTreeMap<u32, OwnedHandle>,
}

impl ProcessTree {
    pub(crate) fn start(mut command: Command) -> io::Result<ProcessTree> {
        let job = Job::new()?;
        // The child must be in the job before it can start children of its own. They share its hidden console.
        let root = command.creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW).spawn()?;
        job.add(root.as_raw_handle())?;
        match NtResumeProcess(root.as_raw_handle()) {
            0.. => Ok(ProcessTree { root, job, suspended: BTreeMap::new() }),
            status => Err(io::Error::other(format!("Windows refused to start it, with status {status:#x}"))),
        }
    }

    /// Waits one polling interval for the first child. Returns as soon as it exits, so a short run is not delayed.
    pub(crate) fn wait_briefly(&mut self) -> io::Result<Option<ExitStatus>> {
        // SAFETY: the call takes no pointer.
        unsafe { WaitForSingleObject(self.root.as_raw_handle(), POLL_INTERVAL.as_millis() as u32) };
        self.root.try_wait()
    }

    pub(crate) fn suspend(&mut self) {
        let started = Instant::now();
        // A process may start another between being listed and being suspended, so repeat until no new one appears.
        while started.elapsed() < SIGNAL_TIMEOUT {
            let known = self.suspended.len();
            for id in self.job.process_ids() {
                // The id may have passed to an unrelated process since it was listed.
                if !self.suspended.contains_key(&id)
                    && let Ok(process) = open_process(id, PROCESS_SUSPEND_RESUME | PROCESS_QUERY_INFORMATION)
                    && self.job.contains(&process)
                    && NtSuspendProcess(process.as_raw_handle()) >= 0
                {
                    self.suspended.insert(id, process);
                }
            }
            if self.suspended.len() == known {
                break;
            }
        }
    }

    pub(crate) fn resume(&mut self) {
        for process in mem::take(&mut self.suspended).into_values() {
            NtResumeProcess(process.as_raw_handle());
        }
    }

    /// Kills the remaining processes and waits for them, so that nothing writes to the instance's files afterwards.
    pub(crate) fn kill(&mut self) {
        self.job.terminate();
        self.suspended.clear();
        let started = Instant::now();
        while !self.has_ended() {
            if started.elapsed() > SIGNAL_TIMEOUT {
                return eprintln!("wrapper: some of the program's processes could not be ended");
            }
            thread::sleep(KILL_INTERVAL);
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.job.process_ids().is_empty()
    }

    /// Returns the CPU time of all the processes, running or ended, and the most memory that they have had together.
    pub(crate) fn usage(&self) -> Usage {
        Usage { cpu_seconds: self.job.cpu_seconds(), peak_memory: self.job.peak_memory(), ..Usage::default() }
    }
}

/// No process of an earlier start can be left, because a job's processes end with the wrapper.
pub(crate) fn kill_leftovers(_working_folder: &Path) {}
