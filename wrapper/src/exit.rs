//! The exit statuses and files that tell the client how an instance ended.

use std::{fs, io};

/// The client restarts an instance that exits with 0 and has not made this file.
pub(crate) const FINISH_FILE: &str = "boinc_finish_called";
/// Holds the seconds after which the client is to start the instance again, and the reason that it logs.
pub(crate) const TEMPORARY_EXIT_FILE: &str = "boinc_temporary_exit";

pub(crate) const RESTART_LATER: i32 = 0;
/// BOINC's exit status for an instance that the client aborted.
pub(crate) const ABORTED: i32 = 194;
/// The status that BOINC gives a wrapper whose program could not run.
pub(crate) const CANNOT_RUN: i32 = 195;

/// Tells the client that the instance has succeeded.
pub(crate) fn finish() -> io::Result<i32> {
    fs::write(FINISH_FILE, "0\n").map(|()| 0)
}

/// Asks the client to copy the missing files and restart the instance. It fails the instance after 100 such exits.
pub(crate) fn ask_for_fresh_files() -> io::Result<i32> {
    eprintln!("wrapper: restarting to get fresh copies of the task's files");
    fs::write(TEMPORARY_EXIT_FILE, "0\nrestoring the task's files\n")?;
    Ok(RESTART_LATER)
}
