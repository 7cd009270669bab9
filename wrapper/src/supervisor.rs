//! Takes an instance through one start: prepares its folder, runs the program, and tells the client how that ended.

use crate::archives::{self, Archives};
use crate::channel::Channel;
use crate::checkpoints::{self, Checkpoints, SavedRun};
use crate::requests::{Requests, Stop};
use crate::run::{Run, StopReason};
use crate::slot::Slot;
use crate::stdout_capture::StdoutCapture;
use crate::system::{self, Client};
use crate::{exit, group_run, program};
use muster_wrapper::WrapperConfig;
use std::io;
use std::process::ExitStatus;

/// Returns the wrapper's exit status.
pub(crate) fn run(config: &WrapperConfig, client: Client) -> io::Result<i32> {
    let channel = Channel::open();
    let slot = Slot::lock()?;
    if client.is_gone() {
        return Ok(exit::RESTART_LATER);
    }
    let requests = Requests::new(channel, client);
    let run = if config.is_group { group_run::run } else { run_lone_task };
    // An error fails the instance, and the client then empties the slot.
    slot.end_earlier_start().and_then(|()| run(&slot, config, &requests)).inspect_err(|_| _ = slot.abandon_work())
}

fn run_lone_task(slot: &Slot, config: &WrapperConfig, requests: &Requests) -> io::Result<i32> {
    let saved = SavedRun::find(&config.checkpoints);
    match saved {
        Some(SavedRun { is_finished: true, cpu_seconds, usage }) => {
            requests.report(cpu_seconds, cpu_seconds, None);
            slot.prepare_to_resume()?;
            return succeed(slot, config, requests).inspect(|_| eprintln!("{usage}"));
        }
        Some(_) => {
            eprintln!("wrapper: resuming from the program's checkpoint");
            slot.prepare_to_resume()?;
        }
        None if !slot.prepare()? => return exit::ask_for_fresh_files(),
        None => {}
    }
    let is_resumed = saved.is_some();
    let archives = match Archives::unpack(config, is_resumed, requests)? {
        Ok(archives) => archives,
        Err(Stop::Quit) if is_resumed => return Ok(exit::RESTART_LATER),
        Err(stop) => return slot.give_up(stop),
    };
    let (capture, stdout) = StdoutCapture::start(config.stdout.as_deref(), is_resumed)?;
    let command = program::command(config, &config.arguments, &archives, stdout)?;
    let checkpoints = Checkpoints::watch(&config.checkpoints, saved);
    let (reason, usage) = Run::start(command, requests)?.watch(checkpoints)?;
    drop(archives);
    let status = match reason {
        StopReason::Finished(status) => {
            capture.copy_to_stderr(status.success());
            if status.success() { succeed(slot, config, requests) } else { fail(status, slot, is_resumed) }
        }
        StopReason::Stopped(Stop::Quit) => {
            let Some(saved) = SavedRun::find(&config.checkpoints) else { return slot.give_up(Stop::Quit) };
            if saved.is_finished {
                capture.copy_to_stderr(true);
            }
            return Ok(exit::RESTART_LATER);
        }
        StopReason::Stopped(Stop::Abort) => {
            capture.copy_to_stderr(false);
            slot.give_up(Stop::Abort)
        }
    };
    eprintln!("{usage}");
    status
}

fn succeed(slot: &Slot, config: &WrapperConfig, requests: &Requests) -> io::Result<i32> {
    match (archives::pack_outputs(config, &|| requests.proceed()), requests.stop()) {
        (_, Some(Stop::Abort)) => slot.give_up(Stop::Abort),
        (_, Some(Stop::Quit)) => Ok(exit::RESTART_LATER),
        (Ok(()), None) => {
            // The client itself fails the task for an output that is too large.
            archives::report_oversized_output(config);
            slot.return_files().and_then(|()| exit::finish())
        }
        (Err(error), None) => {
            // The program's own stderr may lack its last line end.
            eprintln!("\n{error}");
            slot.abandon_work().map(|()| exit::CANNOT_RUN)
        }
    }
}

fn fail(status: ExitStatus, slot: &Slot, is_resumed: bool) -> io::Result<i32> {
    program::report_failure(status);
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
