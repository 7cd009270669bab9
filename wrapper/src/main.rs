//! Runs an ordinary program as a BOINC task. The client starts this in the task's folder.

use muster_wrapper::Orders;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus, Stdio};

/// The client restarts a task that exits with 0 and has not made this file.
const FINISH_FILE: &str = "boinc_finish_called";
/// The status that BOINC gives a wrapper whose program could not run.
const CANNOT_RUN: u8 = 195;

fn main() -> ExitCode {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let Some(orders) = Orders::from_words(words) else {
        eprintln!("muster's wrapper is started by a BOINC client, which passes --program=NAME");
        return ExitCode::from(CANNOT_RUN);
    };
    match run(&orders).and_then(conclude) {
        Ok(code) => ExitCode::from(code),
        Err(error) => {
            eprintln!("wrapper: cannot run {}: {error}{}", orders.program, hint(&error));
            ExitCode::from(CANNOT_RUN)
        }
    }
}

fn run(orders: &Orders) -> io::Result<ExitStatus> {
    let mut command = Command::new(Path::new(".").join(&orders.program));
    command.args(&orders.arguments).stdin(Stdio::null());
    // Left alone, what it prints would end up in the volunteer's log.
    command.stdout(match &orders.stdout {
        Some(name) => File::create(name)?.into(),
        None => Stdio::null(),
    });
    end_with_wrapper(&mut command);
    command.status()
}

/// The client stops a task by killing the wrapper, and the program must not run on unseen.
#[allow(unsafe_code)]
fn end_with_wrapper(command: &mut Command) {
    let arrange = || {
        #[cfg(any(target_os = "linux", target_os = "freebsd"))]
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        Ok(())
    };
    // SAFETY: the closure makes one system call and allocates nothing, which is allowed between fork and exec.
    unsafe { command.pre_exec(arrange) };
}

fn conclude(status: ExitStatus) -> io::Result<u8> {
    if status.success() {
        fs::write(FINISH_FILE, "0\n")?;
        return Ok(0);
    }
    eprintln!("wrapper: the program ended with {status}");
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(CANNOT_RUN))
}

fn hint(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => "; this computer lacks the interpreter or loader that the program names",
        _ => "",
    }
}
