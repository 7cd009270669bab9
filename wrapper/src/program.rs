//! The command that starts the project's program, and the messages about its failure.

use crate::archives::Archives;
use crate::slot::WORKING_FOLDER;
use crate::system;
use muster_wrapper::WrapperConfig;
use std::io;
use std::path;
use std::process::{Command, ExitStatus, Stdio};

pub(crate) fn command(
    config: &WrapperConfig,
    arguments: &[String],
    archives: &Archives,
    stdout: Stdio,
) -> io::Result<Command> {
    let folder = path::absolute(WORKING_FOLDER)?;
    let mut command;
    if let Some(environment) = archives.environment() {
        command = crate::conda::command(environment, config, &folder)?;
    } else {
        command = Command::new(system::program_path(&folder, &config.program)?);
        command.envs(crate::environment::path_variables()?);
    }
    system::add_arguments(&mut command, arguments);
    command.stdin(Stdio::null()).stdout(stdout);
    command.envs(crate::environment::for_program());
    command.env("PWD", &folder).current_dir(folder);
    archives.add_libraries(&mut command)?;
    Ok(command)
}

pub(crate) fn report_start_error(config: &WrapperConfig, error: &io::Error) {
    eprintln!("wrapper: cannot run {}: {error}{}", config.program, system::start_error_hint(error));
}

pub(crate) fn report_failure(status: ExitStatus) {
    eprintln!("wrapper: the program ended with {status}{}", system::status_hint(status));
}
