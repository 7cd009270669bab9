//! One run of the program, during which the wrapper carries out the client's requests and reports to it.

use crate::channel::{Channel, ControlRequest};
use crate::checkpoints::Checkpoints;
use crate::system::{self, Client, ProcessTree};
use std::io;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

/// Reports are infrequent because each lists the computer's processes, and only the final one must be exact.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// A checkpoint of several files is taken to be complete once none has changed for this long.
const CHECKPOINT_QUIET_TIME: Duration = Duration::from_millis(500);
/// A client kills a wrapper that has not obeyed a request to quit after 15 seconds or more, depending on its version.
const MAX_CHECKPOINT_WAIT: Duration = Duration::from_secs(8);

pub(crate) enum StopReason {
    Finished(ExitStatus),
    /// The client has asked the instance to quit, or is gone. It will start the instance again.
    Quit,
    Aborted,
}

pub(crate) struct Run<'a> {
    tree: ProcessTree,
    channel: Option<&'a Channel>,
    checkpoints: Checkpoints,
    /// The status of the program's first process, once that has ended.
    status: Option<ExitStatus>,
}

impl<'a> Run<'a> {
    pub(crate) fn start(
        command: Command,
        channel: Option<&'a Channel>,
        checkpoints: Checkpoints,
    ) -> io::Result<Run<'a>> {
        Ok(Run { tree: ProcessTree::start(command)?, channel, checkpoints, status: None })
    }

    /// Returns once the program and all its descendants have ended.
    pub(crate) fn watch(mut self, client: &Client) -> io::Result<StopReason> {
        let reason = self.obey(client);
        let may_resume = matches!(reason, Ok(StopReason::Quit)) && self.checkpoints.are_used();
        if may_resume {
            self.pause_between_checkpoints();
        }
        self.tree.kill();
        let cpu_seconds = self.tree.cpu_seconds();
        if may_resume {
            self.checkpoints.save_last(cpu_seconds, self.status.is_some_and(|status| status.success()));
        }
        self.report(cpu_seconds);
        reason
    }

    fn obey(&mut self, client: &Client) -> io::Result<StopReason> {
        let mut is_suspended = false;
        let mut reported = Instant::now();
        loop {
            self.status = self.tree.wait_briefly()?;
            if client.is_gone() {
                return Ok(StopReason::Quit);
            }
            match (self.channel.and_then(Channel::take_request), self.status) {
                // After this request the client restarts the instance, however the wrapper exits.
                (Some(ControlRequest::Quit), _) => return Ok(StopReason::Quit),
                (_, Some(status)) => return Ok(StopReason::Finished(status)),
                (Some(ControlRequest::Abort), _) => return Ok(StopReason::Aborted),
                (Some(ControlRequest::Suspend), _) => {
                    self.tree.suspend();
                    is_suspended = true;
                }
                (Some(ControlRequest::Resume), _) => {
                    self.tree.resume();
                    is_suspended = false;
                }
                (None, None) => {}
            }
            if reported.elapsed() >= REPORT_INTERVAL {
                self.look_and_report(is_suspended);
                reported = Instant::now();
            }
        }
    }

    fn look_and_report(&mut self, is_suspended: bool) {
        let needs_pause = system::OPEN_FILES_ARE_LOCKED && !is_suspended;
        // A process that was being started at the time of a suspension may have been missed.
        if is_suspended || needs_pause {
            self.tree.suspend();
        }
        let cpu_seconds = self.tree.cpu_seconds();
        self.checkpoints.save_if_new(cpu_seconds);
        self.report(cpu_seconds);
        if needs_pause {
            self.tree.resume();
        }
    }

    fn report(&self, cpu_seconds: f64) {
        if let Some(channel) = self.channel {
            channel.report(self.checkpoints.total_cpu_seconds(cpu_seconds), self.checkpoints.saved_cpu_seconds());
        }
    }

    /// Lets the program run until it is not writing a checkpoint, and leaves it suspended.
    fn pause_between_checkpoints(&mut self) {
        let started = Instant::now();
        let mut changed = started;
        self.tree.suspend();
        let mut listing = self.checkpoints.list();
        while self.status.is_none() && started.elapsed() < MAX_CHECKPOINT_WAIT {
            self.tree.resume();
            let Ok(status) = self.tree.wait_briefly() else { return };
            self.status = status;
            self.tree.suspend();
            let latest = self.checkpoints.list();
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
