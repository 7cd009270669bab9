//! The command that starts the project's program.

use muster_wrapper::Orders;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

pub(crate) fn command(orders: &Orders) -> io::Result<Command> {
    let mut command = Command::new(Path::new(".").join(&orders.program));
    command.args(&orders.arguments).stdin(Stdio::null()).envs(crate::environment::for_program());
    // Left alone, what it prints would end up in the volunteer's log.
    command.stdout(match &orders.stdout {
        Some(name) => File::create(name)?.into(),
        None => Stdio::null(),
    });
    end_with_wrapper(&mut command);
    Ok(command)
}

/// The last resort, for when both of the wrapper's processes are killed at once.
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
