//! The supervisor is the process that runs the program and carries out the client's requests.

use crate::channel::{Channel, ControlRequest};
use crate::process_tree::ProcessTree;
use crate::slot::Slot;
use crate::stdout_capture::StdoutCapture;
use crate::{exit, processes, program};
use muster_wrapper::WrapperConfig;
use rustix::process::{Pid, getppid};
use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// Reports are infrequent because each reads `/proc` for every process, and only the final one must be exact.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

enum StopReason {
    Finished(ExitStatus),
    Quit,
    Aborted,
    GuardExited,
}

pub(crate) fn run(config: &WrapperConfig, guard: Pid) -> io::Result<u8> {
    let channel = Channel::open();
    let slot = Slot::lock()?;
    if getppid() != Some(guard) {
        return Ok(exit::RESTART_LATER);
    }
    if !slot.prepare()? {
        return exit::ask_for_fresh_files();
    }
    let (capture, stdout) = StdoutCapture::start(config.stdout.as_deref())?;
    let tree = ProcessTree::start(program::command(config, stdout)?)?;
    let reason = watch(&tree, channel.as_ref(), guard);
    tree.kill();
    if let Some(channel) = channel {
        channel.report(processes::cpu_seconds());
    }
    match reason? {
        StopReason::Finished(status) => {
            capture.copy_to_stderr(status.success());
            exit::conclude(status, &slot)
        }
        StopReason::Quit | StopReason::GuardExited => {
            // The next start tries again if this fails.
            let _ = slot.discard_work();
            Ok(exit::RESTART_LATER)
        }
        StopReason::Aborted => {
            capture.copy_to_stderr(false);
            Ok(exit::ABORTED)
        }
    }
}

fn watch(tree: &ProcessTree, channel: Option<&Channel>, guard: Pid) -> io::Result<StopReason> {
    let mut suspended = false;
    let mut reported = Instant::now();
    loop {
        let status = tree.wait_briefly()?;
        if getppid() != Some(guard) {
            return Ok(StopReason::GuardExited);
        }
        if let Some(status) = status {
            return Ok(StopReason::Finished(status));
        }
        let Some(channel) = channel else { continue };
        match channel.take_request() {
            Some(ControlRequest::Quit) => return Ok(StopReason::Quit),
            Some(ControlRequest::Abort) => return Ok(StopReason::Aborted),
            Some(ControlRequest::Suspend) => {
                tree.suspend();
                suspended = true;
            }
            Some(ControlRequest::Resume) => {
                tree.resume();
                suspended = false;
            }
            None => {}
        }
        if reported.elapsed() >= REPORT_INTERVAL {
            if suspended {
                // A process that was being forked at the time of the suspension may have been missed.
                tree.suspend();
            }
            channel.report(processes::cpu_seconds());
            reported = Instant::now();
        }
    }
}
