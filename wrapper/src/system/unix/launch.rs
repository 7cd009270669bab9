//! How a program is named and given its arguments, and what its exit status means.

use crate::exit;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// The value of `CUDA_VISIBLE_DEVICES` that hides every GPU.
pub(crate) const NO_CUDA_DEVICES: &str = "";

/// The path is looked up after the change to the working folder, so it is the same on every host.
pub(crate) fn program_path(_working_folder: &Path, name: &str) -> io::Result<PathBuf> {
    Ok(Path::new(".").join(name))
}

pub(crate) fn add_arguments(command: &mut Command, arguments: &[String]) {
    command.args(arguments);
}

/// Makes `file` the stderr of the wrapper, and so of the programs that it starts. Returns the earlier one.
#[allow(unsafe_code)]
pub(crate) fn swap_stderr(file: File) -> io::Result<File> {
    let earlier = io::stderr().as_fd().try_clone_to_owned()?;
    // SAFETY: the call takes no pointer, and both descriptors are open before and after it.
    if unsafe { libc::dup2(file.as_raw_fd(), libc::STDERR_FILENO) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(earlier.into())
}

pub(crate) fn start_error_hint(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::NotFound => "; this computer does not have the interpreter or loader that the program needs",
        _ => "",
    }
}

/// Converts an exit status to a number, as a shell would.
pub(crate) fn exit_code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(exit::CANNOT_RUN)
}

/// A status is displayed with its signal's name, which needs no explanation.
pub(crate) fn status_hint(_status: ExitStatus) -> &'static str {
    ""
}

/// The client treats every status but zero as a failure.
pub(crate) fn client_restarts_after(_status: ExitStatus) -> bool {
    false
}
