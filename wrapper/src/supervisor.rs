//! The supervisor is the process that runs the program and carries out the client's requests.

use crate::channel::{Channel, Request};
use crate::family::Family;
use crate::printed::Printed;
use crate::slot::Slot;
use crate::{exit, processes, program};
use muster_wrapper::Orders;
use rustix::process::{Pid, getppid};
use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// Reports are infrequent because each reads `/proc` for every process, and only the final one must be exact.
const REPORT_EVERY: Duration = Duration::from_secs(5);

enum Ending {
    Finished(ExitStatus),
    Quit,
    Aborted,
    Abandoned,
}

pub(crate) fn run(config: &Orders, guard: Pid) -> io::Result<u8> {
    let channel = Channel::open();
    let slot = Slot::lock()?;
    if getppid() != Some(guard) {
        return Ok(exit::RESTART_LATER);
    }
    if !slot.prepare()? {
        return exit::ask_for_fresh_files();
    }
    let (capture, stdout) = Printed::capture(config.stdout.as_deref())?;
    let tree = Family::start(program::command(config, stdout)?)?;
    let reason = watch(&tree, channel.as_ref(), guard);
    tree.end();
    if let Some(channel) = channel {
        channel.report(processes::cpu_seconds());
    }
    match reason? {
        Ending::Finished(status) => {
            capture.copy_to_stderr(status.success());
            exit::conclude(status, &slot)
        }
        Ending::Quit | Ending::Abandoned => {
            // The next start tries again if this fails.
            let _ = slot.discard_work();
            Ok(exit::RESTART_LATER)
        }
        Ending::Aborted => {
            capture.copy_to_stderr(false);
            Ok(exit::ABORTED)
        }
    }
}

fn watch(tree: &Family, channel: Option<&Channel>, guard: Pid) -> io::Result<Ending> {
    let mut suspended = false;
    let mut reported = Instant::now();
    loop {
        let status = tree.wait_briefly()?;
        if getppid() != Some(guard) {
            return Ok(Ending::Abandoned);
        }
        if let Some(status) = status {
            return Ok(Ending::Finished(status));
        }
        let Some(channel) = channel else { continue };
        match channel.take_request() {
            Some(Request::Quit) => return Ok(Ending::Quit),
            Some(Request::Abort) => return Ok(Ending::Aborted),
            Some(Request::Suspend) => {
                tree.suspend();
                suspended = true;
            }
            Some(Request::Resume) => {
                tree.resume();
                suspended = false;
            }
            None => {}
        }
        if reported.elapsed() >= REPORT_EVERY {
            if suspended {
                // A process that was being forked at the time of the suspension may have been missed.
                tree.suspend();
            }
            channel.report(processes::cpu_seconds());
            reported = Instant::now();
        }
    }
}
