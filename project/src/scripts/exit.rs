//! Interprets a script's exit as either its answer or an error that invalidates no volunteer's work.

use super::worker_error::WorkerError;
use muster_protocol::xml::shorten;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

const EXIT_TRY_LATER: i32 = 3;
/// If the last line of stderr starts with one of `BROKEN_SCRIPT_PREFIXES` or ends with one of `DISK_ERROR_SUFFIXES`, the exit status says
/// nothing about the script's input. The middle of the line is ignored, since it may quote a volunteer.
const BROKEN_SCRIPT_PREFIXES: [&str; 5] =
    ["ImportError:", "ModuleNotFoundError:", "SyntaxError:", "IndentationError:", "NameError:"];
const DISK_ERROR_SUFFIXES: [&str; 3] = ["No space left on device", "Disk quota exceeded", "I/O error"];
const TRACEBACK: &str = "Traceback (most recent call last):";

/// The outcome of a script that exited normally.
pub struct ScriptExit {
    pub code: i32,
    pub stdout: String,
    title: String,
    last_stderr_line: String,
}

impl ScriptExit {
    /// Returns an error if the exit was not a deliberate answer from the script.
    pub(super) fn from_status(
        title: String,
        status: ExitStatus,
        stdout: String,
        stderr: &str,
    ) -> Result<ScriptExit, WorkerError> {
        let stderr_line = last_line(stderr);
        // A shell reports a command that was killed by a signal as 128 plus the signal's number.
        let signal = status.signal().or(status.code().filter(|code| (129..=192).contains(code)).map(|code| code - 128));
        match (signal, status.code().unwrap_or_default()) {
            (Some(signal), _) => {
                Err(WorkerError::failure(format!("{title} crashed, with signal {signal}"), stderr_line))
            }
            (_, EXIT_TRY_LATER) => Err(WorkerError::transient(format!("{title} said to try later"), stderr_line)),
            (_, 126 | 127) => Err(WorkerError::transient(format!("{title} could not start a command"), stderr_line)),
            (_, 1..) if is_setup_error(stderr_line) => {
                Err(WorkerError::transient(format!("{title} cannot run"), stderr_line))
            }
            (_, 2) if is_syntax_error(stderr_line) => {
                Err(WorkerError::failure(format!("{title} has a syntax error"), stderr_line))
            }
            // Many scripts give their verdict with a failing `assert`, so that is not a crash.
            (_, 1) if stderr.lines().any(|line| line == TRACEBACK) && !stderr_line.starts_with("AssertionError") => {
                Err(WorkerError::failure(format!("{title} crashed, with an exception"), stderr_line))
            }
            (_, code) => Ok(ScriptExit { code, stdout, title, last_stderr_line: stderr_line.into() }),
        }
    }

    pub fn describe(&self) -> String {
        format!(
            "{} exited with status {} and last said {:?}",
            self.title,
            self.code,
            shorten(&self.last_stderr_line, 200)
        )
    }

    /// Treats any nonzero exit status as an error. Use it for a script whose status is not a verdict.
    pub fn require_success(self) -> Result<ScriptExit, WorkerError> {
        match self.code {
            0 => Ok(self),
            code => {
                Err(WorkerError::failure(format!("{} exited with status {code}", self.title), self.last_stderr_line))
            }
        }
    }
}

pub(super) fn last_line(stderr: &str) -> &str {
    stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default()
}

fn is_setup_error(stderr_line: &str) -> bool {
    BROKEN_SCRIPT_PREFIXES.iter().any(|marker| stderr_line.starts_with(marker))
        || DISK_ERROR_SUFFIXES.iter().any(|marker| stderr_line.ends_with(marker))
}

fn is_syntax_error(stderr_line: &str) -> bool {
    // bash quotes the offending line after its message, so the quote is the last line.
    let is_quote = stderr_line.contains(": line ") && stderr_line.contains(": `") && stderr_line.ends_with('\'');
    is_quote || stderr_line.contains(": Syntax error") || stderr_line.contains(": syntax error")
}
