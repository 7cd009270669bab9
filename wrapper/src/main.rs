//! Runs an ordinary program as a BOINC app. The client starts the wrapper in the instance's folder, its slot.

mod archives;
mod channel;
mod checkpoints;
mod conda;
mod environment;
mod exit;
mod files;
mod group_run;
mod init_data;
mod program;
mod progress;
mod requests;
mod run;
mod slot;
mod stdout_capture;
mod supervisor;
mod system;

use muster_wrapper::WrapperConfig;
use std::{env, process};

fn main() {
    let args = env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned());
    let Some(config) = WrapperConfig::from_args(args) else {
        eprintln!("muster's wrapper is started by a BOINC client, which passes --program=NAME");
        process::exit(exit::CANNOT_RUN);
    };
    let outcome = system::Client::attach().and_then(|client| supervisor::run(&config, client));
    archives::sweep_before_exit();
    process::exit(outcome.unwrap_or_else(|error| {
        program::report_start_error(&config, &error);
        exit::CANNOT_RUN
    }))
}
