//! Interprets a script's exit as either its answer or an error that invalidates no volunteer's work.

use super::setback::Setback;
use muster_protocol::xml::shorten;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

const TRY_LATER: i32 = 3;
/// If the last line of stderr starts with one of `OWN_FAULTS` or ends with one of `FULL_DISK`, the exit status says
/// nothing about the script's input. The middle of the line is ignored, since it may quote a volunteer.
const OWN_FAULTS: [&str; 5] =
    ["ImportError:", "ModuleNotFoundError:", "SyntaxError:", "IndentationError:", "NameError:"];
const FULL_DISK: [&str; 3] = ["No space left on device", "Disk quota exceeded", "I/O error"];
const TRACEBACK: &str = "Traceback (most recent call last):";

/// The outcome of a script that exited normally.
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    title: String,
    last_words: String,
}

impl Ran {
    /// Returns an error if the exit was not a deliberate answer from the script.
    pub(super) fn of(title: String, status: ExitStatus, stdout: String, stderr: &str) -> Result<Ran, Setback> {
        let stderr_line = last_words(stderr);
        // A shell reports a command that was killed by a signal as 128 plus the signal's number.
        let signal = status.signal().or(status.code().filter(|code| (129..=192).contains(code)).map(|code| code - 128));
        match (signal, status.code().unwrap_or_default()) {
            (Some(signal), _) => Err(Setback::failure(format!("{title} crashed, with signal {signal}"), stderr_line)),
            (_, TRY_LATER) => Err(Setback::passing(format!("{title} said to try later"), stderr_line)),
            (_, 126 | 127) => Err(Setback::passing(format!("{title} could not start a command"), stderr_line)),
            (_, 1..) if is_own_fault(stderr_line) => Err(Setback::passing(format!("{title} cannot run"), stderr_line)),
            (_, 2) if is_syntax_error(stderr_line) => {
                Err(Setback::failure(format!("{title} has a syntax error"), stderr_line))
            }
            // Many scripts give their verdict with a failing `assert`, so that is not a crash.
            (_, 1) if stderr.lines().any(|line| line == TRACEBACK) && !stderr_line.starts_with("AssertionError") => {
                Err(Setback::failure(format!("{title} crashed, with an exception"), stderr_line))
            }
            (_, code) => Ok(Ran { code, stdout, title, last_words: stderr_line.into() }),
        }
    }

    pub fn ending(&self) -> String {
        format!("{} exited with status {} and last said {:?}", self.title, self.code, shorten(&self.last_words, 200))
    }

    /// Treats any nonzero exit status as an error. Use it for a script whose status is not a verdict.
    pub fn succeeded(self) -> Result<Ran, Setback> {
        match self.code {
            0 => Ok(self),
            code => Err(Setback::failure(format!("{} exited with status {code}", self.title), self.last_words)),
        }
    }
}

pub(super) fn last_words(stderr: &str) -> &str {
    stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default()
}

fn is_own_fault(stderr_line: &str) -> bool {
    OWN_FAULTS.iter().any(|marker| stderr_line.starts_with(marker))
        || FULL_DISK.iter().any(|marker| stderr_line.ends_with(marker))
}

fn is_syntax_error(stderr_line: &str) -> bool {
    // bash quotes the offending line after its message, so the quote is the last line.
    let is_quote = stderr_line.contains(": line ") && stderr_line.contains(": `") && stderr_line.ends_with('\'');
    is_quote || stderr_line.contains(": Syntax error") || stderr_line.contains(": syntax error")
}
