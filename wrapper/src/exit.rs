//! The exit statuses and files that tell the client how an instance ended.

use crate::slot::Slot;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, io};

/// The client restarts an instance that exits with 0 and has not made this file.
pub(crate) const FINISH_FILE: &str = "boinc_finish_called";
/// Holds the seconds after which the client is to start the instance again, and the reason that it logs.
pub(crate) const TEMPORARY_EXIT_FILE: &str = "boinc_temporary_exit";

pub(crate) const RESTART_LATER: u8 = 0;
/// BOINC's exit status for an instance that the client aborted.
pub(crate) const ABORTED: u8 = 194;
/// The status that BOINC gives a wrapper whose program could not run.
pub(crate) const CANNOT_RUN: u8 = 195;

/// Returns the wrapper's exit status after the program has ended by itself. On success, hands over the outputs.
pub(crate) fn conclude(status: ExitStatus, slot: &Slot) -> io::Result<u8> {
    if status.success() {
        slot.return_files()?;
        fs::write(FINISH_FILE, "0\n")?;
        return Ok(0);
    }
    eprintln!("wrapper: the program ended with {status}");
    Ok(code(status))
}

/// Asks the client to copy the missing files and restart the instance. It fails the instance after 100 such exits.
pub(crate) fn ask_for_fresh_files() -> io::Result<u8> {
    eprintln!("wrapper: restarting to get fresh copies of the task's files");
    fs::write(TEMPORARY_EXIT_FILE, "0\nrestoring the task's files\n")?;
    Ok(RESTART_LATER)
}

/// Converts an exit status to a number, as a shell would.
pub(crate) fn code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok()).unwrap_or(CANNOT_RUN)
}
