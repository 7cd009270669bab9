//! One run of the program, during which the wrapper carries out the client's requests and measures the program.

use crate::checkpoints::Checkpoints;
use crate::progress;
use crate::requests::{Requests, Stop, Wish};
use crate::system::{self, ProcessTree};
use muster_wrapper::usage::Usage;
use std::io;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

/// The processes' memory is added up after this long, whenever the run time has doubled, and for each report.
const FIRST_SAMPLE_SECONDS: f64 = 0.25;
/// A checkpoint of several files is taken to be complete once none has changed for this long.
const CHECKPOINT_QUIET_TIME: Duration = Duration::from_millis(500);
/// A client kills a wrapper that has not obeyed a request to quit after 15 seconds or more, depending on its version.
const MAX_CHECKPOINT_WAIT: Duration = Duration::from_secs(8);

pub(crate) enum StopReason {
    Finished(ExitStatus),
    Stopped(Stop),
}

pub(crate) struct Run<'a> {
    tree: ProcessTree,
    requests: &'a Requests,
    /// The status of the program's first process, once that has ended.
    status: Option<ExitStatus>,
    is_suspended: bool,
    started_at_seconds: f64,
    next_sample_seconds: f64,
    peak_memory: u64,
}

impl<'a> Run<'a> {
    pub(crate) fn start(command: Command, requests: &'a Requests) -> io::Result<Run<'a>> {
        Ok(Run {
            started_at_seconds: requests.running_seconds(),
            tree: ProcessTree::start(command)?,
            requests,
            status: None,
            is_suspended: false,
            next_sample_seconds: FIRST_SAMPLE_SECONDS,
            peak_memory: 0,
        })
    }

    /// Waits briefly for the program, and does as the client wants. Returns the reason once the run must end.
    pub(crate) fn step(&mut self) -> io::Result<Option<StopReason>> {
        self.status = self.tree.wait_briefly()?;
        match (self.requests.poll(), self.status) {
            (Wish::Stop(stop), _) => return Ok(Some(StopReason::Stopped(stop))),
            (_, Some(status)) => return Ok(Some(StopReason::Finished(status))),
            (Wish::Suspend, None) if !self.is_suspended => {
                self.tree.suspend();
                self.is_suspended = true;
            }
            (Wish::Run, None) if self.is_suspended => {
                self.tree.resume();
                self.is_suspended = false;
            }
            // A process that was being started at the time of the suspension may have been missed.
            (Wish::Suspend, None) if self.requests.is_report_due() => self.tree.suspend(),
            _ => {}
        }
        if self.elapsed_seconds() >= self.next_sample_seconds {
            self.next_sample_seconds = 2.0 * self.measure().elapsed_seconds;
        }
        Ok(None)
    }

    pub(crate) fn elapsed_seconds(&self) -> f64 {
        self.requests.running_seconds() - self.started_at_seconds
    }

    /// Returns what the program has used so far.
    pub(crate) fn measure(&mut self) -> Usage {
        let usage = self.tree.usage();
        self.peak_memory = self.peak_memory.max(usage.peak_memory);
        Usage { elapsed_seconds: self.elapsed_seconds(), peak_memory: self.peak_memory, ..usage }
    }

    /// Ends the program's remaining processes, and returns what it has used.
    pub(crate) fn end(&mut self) -> Usage {
        let elapsed_seconds = self.elapsed_seconds();
        self.tree.kill();
        Usage { elapsed_seconds, ..self.measure() }
    }

    /// Whether a process has outlasted `end`.
    pub(crate) fn has_survivor(&self) -> bool {
        !self.tree.has_ended()
    }

    /// Watches a lone task until the program and all its descendants have ended. The usage includes earlier starts.
    pub(crate) fn watch(mut self, mut checkpoints: Checkpoints) -> io::Result<(StopReason, Usage)> {
        let reason = loop {
            match self.step().transpose() {
                Some(reason) => break reason,
                None if self.requests.is_report_due() => self.look_and_report(&mut checkpoints),
                None => {}
            }
        };
        let may_resume = self.requests.stop() == Some(Stop::Quit) && checkpoints.are_used();
        if may_resume {
            self.pause_between_checkpoints(&checkpoints);
        }
        let usage = self.end();
        if may_resume {
            checkpoints.save_last(usage, self.status.is_some_and(|status| status.success()));
        }
        self.report(&checkpoints, usage);
        Ok((reason?, checkpoints.total_usage(usage)))
    }

    fn look_and_report(&mut self, checkpoints: &mut Checkpoints) {
        let needs_pause = system::OPEN_FILES_ARE_LOCKED && !self.is_suspended;
        if needs_pause {
            self.tree.suspend();
        }
        let usage = self.measure();
        checkpoints.save_if_new(usage);
        self.report(checkpoints, usage);
        if needs_pause {
            self.tree.resume();
        }
    }

    fn report(&self, checkpoints: &Checkpoints, usage: Usage) {
        let cpu_seconds = checkpoints.total_cpu_seconds(usage.cpu_seconds);
        self.requests.report(cpu_seconds, checkpoints.saved_cpu_seconds(), progress::fraction_done());
    }

    /// Lets the program run until it is not writing a checkpoint, and leaves it suspended.
    fn pause_between_checkpoints(&mut self, checkpoints: &Checkpoints) {
        let started = Instant::now();
        let mut changed = started;
        self.tree.suspend();
        let mut listing = checkpoints.list();
        while self.status.is_none() && started.elapsed() < MAX_CHECKPOINT_WAIT {
            self.tree.resume();
            let Ok(status) = self.tree.wait_briefly() else { return };
            self.status = status;
            self.tree.suspend();
            let latest = checkpoints.list();
            if latest != listing {
                listing = latest;
                changed = Instant::now();
            }
            // A program that writes checkpoints all the time is never quiet, and is stopped between two of them.
            let is_quiet = changed.elapsed() >= CHECKPOINT_QUIET_TIME || started.elapsed() >= MAX_CHECKPOINT_WAIT / 2;
            if is_quiet && !listing.is_being_written() {
                return;
            }
        }
    }
}
