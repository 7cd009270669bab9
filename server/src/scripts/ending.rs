//! What the way a script ended means: its answer, or a setback that condemns nobody's work.

use crate::setback::Setback;
use muster_protocol::xml::shorten;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

const TRY_LATER: i32 = 3;
/// If its last line of stderr starts or ends so, a script's exit status says nothing of what it was given. The middle
/// of that line may quote a volunteer.
const OWN_FAULTS: [&str; 5] =
    ["ImportError:", "ModuleNotFoundError:", "SyntaxError:", "IndentationError:", "NameError:"];
const FULL_DISK: [&str; 3] = ["No space left on device", "Disk quota exceeded", "I/O error"];
const TRACEBACK: &str = "Traceback (most recent call last):";

/// A script that came to its end by itself.
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    title: String,
    last_words: String,
}

impl Ran {
    /// A setback if the way it ended is no answer of the script's own.
    pub(super) fn of(title: String, status: ExitStatus, stdout: String, stderr: &str) -> Result<Ran, Setback> {
        let said = last_words(stderr);
        // A shell passes on the signal that ended its command as 128 more.
        let signal = status.signal().or(status.code().filter(|code| (129..=192).contains(code)).map(|code| code - 128));
        match (signal, status.code().unwrap_or_default()) {
            (Some(signal), _) => Err(Setback::failure(format!("{title} crashed, with signal {signal}"), said)),
            (_, TRY_LATER) => Err(Setback::passing(format!("{title} said to try later"), said)),
            (_, 126 | 127) => Err(Setback::passing(format!("{title} could not start a command"), said)),
            (_, 1..) if is_own_fault(said) => Err(Setback::passing(format!("{title} cannot run"), said)),
            (_, 2) if is_syntax_error(said) => Err(Setback::failure(format!("{title} has a syntax error"), said)),
            // An `assert` that fails is how many scripts give their verdict.
            (_, 1) if stderr.lines().any(|line| line == TRACEBACK) && !said.starts_with("AssertionError") => {
                Err(Setback::failure(format!("{title} crashed, with an exception"), said))
            }
            (_, code) => Ok(Ran { code, stdout, title, last_words: said.into() }),
        }
    }

    pub(crate) fn ending(&self) -> String {
        format!("{} exited with status {} and last said {:?}", self.title, self.code, shorten(&self.last_words, 200))
    }

    /// For a script whose exit status is no verdict.
    pub(crate) fn succeeded(self) -> Result<Ran, Setback> {
        match self.code {
            0 => Ok(self),
            code => Err(Setback::failure(format!("{} exited with status {code}", self.title), self.last_words)),
        }
    }
}

pub(super) fn last_words(stderr: &str) -> &str {
    stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default()
}

fn is_own_fault(said: &str) -> bool {
    OWN_FAULTS.iter().any(|it| said.starts_with(it)) || FULL_DISK.iter().any(|it| said.ends_with(it))
}

fn is_syntax_error(said: &str) -> bool {
    // After its message, bash quotes the line.
    let is_quote = said.contains(": line ") && said.contains(": `") && said.ends_with('\'');
    is_quote || said.contains(": Syntax error") || said.contains(": syntax error")
}
