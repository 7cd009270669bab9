//! Takes an instance through one start: prepares its folder, runs the program, and tells the client how that ended.

use crate::archives::{self, Archives};
use crate::channel::Channel;
use crate::checkpoints::{self, Checkpoints, SavedRun};
use crate::run::{Run, StopReason};
use crate::slot::Slot;
use crate::stdout_capture::StdoutCapture;
use crate::system::{self, Client};
use crate::{exit, program};
use muster_wrapper::WrapperConfig;
use std::io;
use std::process::ExitStatus;

/// Returns the wrapper's exit status.
pub(crate) fn run(config: &WrapperConfig, client: &Client) -> io::Result<i32> {
    let channel = Channel::open();
    let slot = Slot::lock()?;
    if client.is_gone() {
        return Ok(exit::RESTART_LATER);
    }
    // An error fails the instance, and the client then empties the slot.
    run_in_slot(&slot, config, channel.as_ref(), client).inspect_err(|_| _ = slot.abandon_work())
}

fn run_in_slot(slot: &Slot, config: &WrapperConfig, channel: Option<&Channel>, client: &Client) -> io::Result<i32> {
    slot.end_earlier_start()?;
    let saved = SavedRun::find(&config.checkpoints);
    match saved {
        Some(SavedRun { is_finished: true, cpu_seconds }) => {
            channel.inspect(|channel| channel.report(cpu_seconds, cpu_seconds));
            slot.prepare_to_resume()?;
            return succeed(slot, config, channel, client);
        }
        Some(_) => {
            eprintln!("wrapper: resuming from the program's checkpoint");
            slot.prepare_to_resume()?;
        }
        None if !slot.prepare()? => return exit::ask_for_fresh_files(),
        None => {}
    }
    let is_resumed = saved.is_some();
    let archives = match Archives::unpack(config, is_resumed, channel, client)? {
        Ok(archives) => archives,
        Err(StopReason::Aborted) => return slot.abandon_work().map(|()| exit::ABORTED),
        Err(_) => {
            if !is_resumed {
                let _ = slot.discard_work();
            }
            return Ok(exit::RESTART_LATER);
        }
    };
    let (capture, stdout) = StdoutCapture::start(config.stdout.as_deref(), is_resumed)?;
    let command = program::command(config, &archives, stdout)?;
    let checkpoints = Checkpoints::watch(&config.checkpoints, saved);
    let reason = Run::start(command, channel, checkpoints)?.watch(client)?;
    drop(archives);
    match reason {
        StopReason::Finished(status) => {
            capture.copy_to_stderr(status.success());
            if status.success() { succeed(slot, config, channel, client) } else { fail(status, slot, is_resumed) }
        }
        StopReason::Quit => {
            match SavedRun::find(&config.checkpoints) {
                Some(saved) if saved.is_finished => capture.copy_to_stderr(true),
                Some(_) => {}
                // The next start tries again if this fails.
                None => _ = slot.discard_work(),
            }
            Ok(exit::RESTART_LATER)
        }
        StopReason::Aborted => {
            capture.copy_to_stderr(false);
            slot.abandon_work().map(|()| exit::ABORTED)
        }
    }
}

fn succeed(slot: &Slot, config: &WrapperConfig, channel: Option<&Channel>, client: &Client) -> io::Result<i32> {
    match archives::pack_outputs(config, channel, client) {
        Ok(Ok(())) => slot.return_files().and_then(|()| exit::finish()),
        Ok(Err(StopReason::Aborted)) => slot.abandon_work().map(|()| exit::ABORTED),
        Ok(Err(_)) => Ok(exit::RESTART_LATER),
        Err(error) => {
            // The program's own stderr may lack its last line end.
            eprintln!("\n{error}");
            slot.abandon_work().map(|()| exit::CANNOT_RUN)
        }
    }
}

fn fail(status: ExitStatus, slot: &Slot, is_resumed: bool) -> io::Result<i32> {
    eprintln!("wrapper: the program ended with {status}{}", system::status_hint(status));
    if system::client_restarts_after(status) {
        return Ok(system::exit_code(status));
    }
    if is_resumed && checkpoints::take_second_attempt()? {
        eprintln!("wrapper: the checkpoint may be damaged, so the program will start from the beginning");
        slot.discard_work()?;
        return exit::ask_for_fresh_files();
    }
    slot.abandon_work().map(|()| system::exit_code(status))
}
