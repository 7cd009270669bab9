//! How the wrapper's exit tells the client what became of the task.

use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, io};

/// The client restarts a task that exits with 0 and has not made this file.
const FINISH_FILE: &str = "boinc_finish_called";
const BYTES_OF_STDOUT: u64 = 1000;
const LINES_OF_STDOUT: usize = 2;

pub(crate) const RESTART_LATER: u8 = 0;
/// The status that BOINC gives a task which the client aborted.
pub(crate) const ABORTED: u8 = 194;
/// The status that BOINC gives a wrapper whose program could not run.
pub(crate) const CANNOT_RUN: u8 = 195;

/// The wrapper's status when the program has ended by itself.
pub(crate) fn conclude(status: ExitStatus, stdout: Option<&str>) -> io::Result<u8> {
    if status.success() {
        fs::write(FINISH_FILE, "0\n")?;
        return Ok(0);
    }
    // A failed task's outputs are never uploaded, and many programs print their errors there.
    if let Some(printed) = stdout.and_then(|name| end_of(name).ok()).filter(|it| !it.trim().is_empty()) {
        printed.lines().for_each(|line| eprintln!("wrapper: it printed: {line}"));
    }
    eprintln!("wrapper: the program ended with {status}");
    Ok(code(status))
}

fn end_of(path: &str) -> io::Result<String> {
    let (mut file, mut end) = (fs::File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES_OF_STDOUT)))?;
    file.take(BYTES_OF_STDOUT).read_to_end(&mut end)?;
    let text = String::from_utf8_lossy(&end);
    let lines = Vec::from_iter(text.lines());
    Ok(lines[lines.len().saturating_sub(LINES_OF_STDOUT)..].join("\n"))
}

/// As a shell would give it.
pub(crate) fn code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok()).unwrap_or(CANNOT_RUN)
}
