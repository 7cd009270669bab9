//! Tells a script's deliberate exit status, which is its answer, from a crash or a broken setup. Those become a
//! `WorkerError`, so the script is run again later and no volunteer's instance is marked invalid.

use super::worker_error::WorkerError;
use muster_protocol::xml::shorten;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

const EXIT_TRY_LATER: i32 = 3;
/// If the last line of stderr starts with one of `PYTHON_SETUP_ERRORS` or ends with one of `DISK_ERROR_SUFFIXES`,
/// the exit status says nothing about the script's input, so the error does not count against the job. The middle of
/// the line is ignored, since it may quote a volunteer.
const PYTHON_SETUP_ERRORS: [&str; 5] =
    ["ImportError:", "ModuleNotFoundError:", "SyntaxError:", "IndentationError:", "NameError:"];
const DISK_ERROR_SUFFIXES: [&str; 3] = ["No space left on device", "Disk quota exceeded", "I/O error"];
const TRACEBACK: &str = "Traceback (most recent call last):";

/// The outcome of a script that exited normally.
pub struct ScriptExit {
    pub code: i32,
    pub stdout: String,
    /// The script's name in messages, such as "the assimilator collect.sh".
    label: String,
    last_stderr_line: String,
}

impl ScriptExit {
    /// Returns an error if the exit was not a deliberate answer from the script.
    pub(super) fn from_status(
        label: String,
        status: ExitStatus,
        stdout: String,
        stderr: &str,
    ) -> Result<ScriptExit, WorkerError> {
        let stderr_line = last_line(stderr);
        // A shell reports a command that was killed by a signal as 128 plus the signal's number.
        let signal = status.signal().or(status.code().filter(|code| (129..=192).contains(code)).map(|code| code - 128));
        match (signal, status.code().unwrap_or_default()) {
            (Some(signal), _) => {
                Err(WorkerError::failure(format!("{label} crashed, with signal {signal}"), stderr_line))
            }
            (_, EXIT_TRY_LATER) => Err(WorkerError::transient(format!("{label} said to try later"), stderr_line)),
            // A shell's statuses for a command that is not executable, or not found.
            (_, 126 | 127) => Err(WorkerError::transient(format!("{label} could not start a command"), stderr_line)),
            (_, 1..) if is_setup_error(stderr_line) => {
                Err(WorkerError::transient(format!("{label} cannot run"), stderr_line))
            }
            (_, 2) if is_shell_syntax_error(stderr_line) => {
                Err(WorkerError::failure(format!("{label} has a syntax error"), stderr_line))
            }
            // Many scripts give their verdict with a failing `assert`, so that is not a crash.
            (_, 1) if stderr.lines().any(|line| line == TRACEBACK) && !stderr_line.starts_with("AssertionError") => {
                Err(WorkerError::failure(format!("{label} crashed, with an exception"), stderr_line))
            }
            (_, code) => Ok(ScriptExit { code, stdout, label, last_stderr_line: stderr_line.into() }),
        }
    }

    pub fn describe(&self) -> String {
        let said = shorten(&self.last_stderr_line, 200);
        format!("{} exited with status {} and last said {said:?}", self.label, self.code)
    }

    /// Treats any nonzero exit status as an error. Use it for a script whose status is not a verdict.
    pub fn require_success(self) -> Result<ScriptExit, WorkerError> {
        if self.code == 0 {
            return Ok(self);
        }
        Err(WorkerError::failure(format!("{} exited with status {}", self.label, self.code), self.last_stderr_line))
    }
}

pub(super) fn last_line(stderr: &str) -> &str {
    stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default()
}

fn is_setup_error(stderr_line: &str) -> bool {
    PYTHON_SETUP_ERRORS.iter().any(|marker| stderr_line.starts_with(marker))
        || DISK_ERROR_SUFFIXES.iter().any(|marker| stderr_line.ends_with(marker))
}

fn is_shell_syntax_error(stderr_line: &str) -> bool {
    // bash quotes the offending line after its message, so the quote is the last line.
    let is_quote = stderr_line.contains(": line ") && stderr_line.contains(": `") && stderr_line.ends_with('\'');
    is_quote || stderr_line.contains(": Syntax error") || stderr_line.contains(": syntax error")
}
