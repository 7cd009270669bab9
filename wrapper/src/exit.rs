//! How the wrapper's exit tells the client what became of the task.

use crate::slot::Slot;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, io};

/// The client restarts a task that exits with 0 and has not made this file.
pub(crate) const FINISH_FILE: &str = "boinc_finish_called";
/// Holds the seconds after which the client is to start the task again, and the reason that it logs.
pub(crate) const TEMPORARY_EXIT_FILE: &str = "boinc_temporary_exit";

pub(crate) const RESTART_LATER: u8 = 0;
/// The status that BOINC gives a task which the client aborted.
pub(crate) const ABORTED: u8 = 194;
/// The status that BOINC gives a wrapper whose program could not run.
pub(crate) const CANNOT_RUN: u8 = 195;

/// The wrapper's status when the program has ended by itself.
pub(crate) fn conclude(status: ExitStatus, slot: &Slot) -> io::Result<u8> {
    if status.success() {
        slot.return_files()?;
        fs::write(FINISH_FILE, "0\n")?;
        return Ok(0);
    }
    eprintln!("wrapper: the program ended with {status}");
    Ok(code(status))
}

/// The client copies the missing files and starts the task again. It fails the task after 100 such exits.
pub(crate) fn ask_for_fresh_files() -> io::Result<u8> {
    eprintln!("wrapper: restarting to get fresh copies of the task's files");
    fs::write(TEMPORARY_EXIT_FILE, "0\nrestoring the task's files\n")?;
    Ok(RESTART_LATER)
}

/// As a shell would give it.
pub(crate) fn code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok()).unwrap_or(CANNOT_RUN)
}
