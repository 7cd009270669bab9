//! Runs an ordinary program as a BOINC app. The client starts the wrapper in the instance's folder, its slot.
//!
//! The wrapper runs as two processes, because no process can clean up after its own SIGKILL. The client starts the
//! `guard`, which starts the `supervisor`, which starts the program. If either dies, the other ends the program and its
//! descendants.

mod channel;
mod environment;
mod exit;
mod guard;
mod init_data;
mod process_tree;
mod processes;
mod program;
mod progress;
mod slot;
mod stdout_capture;
mod supervisor;

use muster_wrapper::WrapperConfig;
use std::io;
use std::process::ExitCode;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let guard = guard::pid_from_args(&args);
    let Some(config) = WrapperConfig::from_args(args) else {
        eprintln!("muster's wrapper is started by a BOINC client, which passes --program=NAME");
        return ExitCode::from(exit::CANNOT_RUN);
    };
    let outcome = match guard {
        Some(guard) => supervisor::run(&config, guard),
        None => guard::run(),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("wrapper: cannot run {}: {error}{}", config.program, hint(&error));
        exit::CANNOT_RUN
    }))
}

fn hint(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => "; this computer does not have the interpreter or loader that the program needs",
        _ => "",
    }
}
