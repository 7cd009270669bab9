//! The command that starts the project's program.

use crate::slot::WORKING_FOLDER;
use muster_wrapper::WrapperConfig;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{self, Path};
use std::process::{Command, Stdio};

pub(crate) fn command(config: &WrapperConfig, stdout: Stdio) -> io::Result<Command> {
    let folder = path::absolute(WORKING_FOLDER)?;
    // The path is looked up after the change of folder.
    let mut command = Command::new(Path::new(".").join(&config.program));
    command.args(&config.arguments).stdin(Stdio::null()).stdout(stdout);
    command.envs(crate::environment::for_program()).envs(crate::environment::path_variables()?);
    command.env("PWD", &folder).current_dir(folder);
    end_with_wrapper(&mut command);
    Ok(command)
}

/// Has the kernel kill the program when its parent dies, in case both wrapper processes are killed at once.
#[allow(unsafe_code)]
fn end_with_wrapper(command: &mut Command) {
    let set_death_signal = || {
        #[cfg(any(target_os = "linux", target_os = "freebsd"))]
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        Ok(())
    };
    // SAFETY: the closure makes one system call and allocates nothing, which is allowed between fork and exec.
    unsafe { command.pre_exec(set_death_signal) };
}
