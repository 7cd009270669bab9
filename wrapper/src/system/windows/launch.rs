//! How a program is named and given its arguments, and what its exit status means.

use super::{check, own};
use crate::exit;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::windows::io::{AsRawHandle, IntoRawHandle};
use std::os::windows::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitStatus};
use windows_sys::Win32::Foundation::{
    DBG_TERMINATE_PROCESS, STATUS_ACCESS_VIOLATION, STATUS_CONTROL_C_EXIT, STATUS_DLL_INIT_FAILED,
    STATUS_DLL_INIT_FAILED_LOGOFF, STATUS_DLL_NOT_FOUND, STATUS_ENTRYPOINT_NOT_FOUND, STATUS_ILLEGAL_INSTRUCTION,
    STATUS_INVALID_IMAGE_FORMAT, STATUS_STACK_OVERFLOW, STILL_ACTIVE,
};
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, SetStdHandle};

/// The value of `CUDA_VISIBLE_DEVICES` that hides every GPU. The C library of Windows treats an empty variable as unset.
pub(crate) const NO_CUDA_DEVICES: &str = "-1";
/// The start-up code of some programs expands or removes these characters outside quotes.
const SPECIAL_CHARACTERS: [char; 6] = ['*', '?', '[', '{', '~', '\''];

/// Windows looks the path up before the change to the working folder.
pub(crate) fn program_path(working_folder: &Path, name: &str) -> io::Result<PathBuf> {
    path::absolute(working_folder.join(name))
}

/// A program gets its arguments as one string, and splits that itself.
pub(crate) fn add_arguments(command: &mut Command, arguments: &[String]) {
    let program = command.get_program().to_string_lossy().to_ascii_lowercase();
    // `Command` escapes a batch file's arguments so that `cmd.exe` runs no part of them, or else refuses them.
    let is_batch_file = [".bat", ".cmd"].iter().any(|ending| program.trim_end_matches(['.', ' ']).ends_with(ending));
    for argument in arguments {
        if argument.contains(SPECIAL_CHARACTERS) && !is_batch_file {
            command.raw_arg(quoted(argument));
        } else {
            command.arg(argument);
        }
    }
}

/// Quotes an argument by the rules of Microsoft's C library, in which a backslash is special only before a quote.
fn quoted(argument: &str) -> String {
    let with_backslashes_doubled = |part: &str| part.to_owned() + &part[part.trim_end_matches('\\').len()..];
    format!("\"{}\"", Vec::from_iter(argument.split('"').map(with_backslashes_doubled)).join("\\\""))
}

/// Makes `file` the stderr of the wrapper, and so of the programs that it starts. Returns the earlier one.
pub(crate) fn swap_stderr(file: File) -> io::Result<File> {
    let earlier = io::stderr().as_raw_handle();
    // SAFETY: the new handle stays open while it is stderr. `Client::attach` opened the first one, and nothing else owns
    // a handle that is no longer stderr.
    unsafe {
        check(SetStdHandle(STD_ERROR_HANDLE, file.into_raw_handle()))?;
        own(earlier).map(File::from)
    }
}

pub(crate) fn start_error_hint(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::NotFound => "; an antivirus program may have removed it",
        ErrorKind::InvalidInput if error.raw_os_error().is_none() => "; a batch file cannot be given a line break",
        _ => "",
    }
}

pub(crate) fn exit_code(status: ExitStatus) -> i32 {
    // The client would wait for ever for a wrapper that had exited with `STILL_ACTIVE`.
    status.code().filter(|&code| code != STILL_ACTIVE).unwrap_or(exit::CANNOT_RUN)
}

/// Explains the statuses with which Windows ends a program and prints nothing.
pub(crate) fn status_hint(status: ExitStatus) -> &'static str {
    match status.code().unwrap_or_default() {
        STATUS_DLL_NOT_FOUND => "; a DLL that it needs is missing",
        STATUS_ENTRYPOINT_NOT_FOUND | STATUS_INVALID_IMAGE_FORMAT => "; a DLL that it needs is of the wrong version",
        STATUS_ACCESS_VIOLATION => "; it crashed with an access violation",
        STATUS_STACK_OVERFLOW => "; it overflowed its stack",
        STATUS_ILLEGAL_INSTRUCTION => "; it needs an instruction that this processor does not have",
        _ => "",
    }
}

/// Programs end with these statuses when Windows shuts down, so the client starts the instance again.
pub(crate) fn client_restarts_after(status: ExitStatus) -> bool {
    let statuses =
        [STATUS_CONTROL_C_EXIT, DBG_TERMINATE_PROCESS, STATUS_DLL_INIT_FAILED, STATUS_DLL_INIT_FAILED_LOGOFF];
    status.code().is_some_and(|code| statuses.contains(&code))
}
