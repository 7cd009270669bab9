//! Reads text files whose contents are passed to a program. Their encoding is therefore never guessed.

use muster_config::{Diagnostic, Diagnostics, Severity, UndeclaredEncoding};
use std::path::Path;

pub(super) fn read(path: &Path, max_bytes: usize) -> Result<String, Diagnostics> {
    let mut diagnostics = Diagnostics::new(path.display().to_string());
    let bytes = muster_config::read_bytes(path, max_bytes, &mut diagnostics);
    bytes
        .and_then(|bytes| muster_config::decode(&bytes, UndeclaredEncoding::Refused, &mut diagnostics))
        .ok_or(diagnostics)
}

/// Makes an error diagnostic from a `message` of the form `problem; fix`.
pub(super) fn error(path: &Path, line: usize, message: &str) -> Diagnostic {
    let (problem, fix) = message.split_once("; ").unwrap_or((message, "correct it"));
    Diagnostic {
        severity: Severity::Error,
        file: path.display().to_string(),
        line,
        problem: problem.into(),
        fix: fix.into(),
    }
}

/// Returns the number of the line that contains `offset`, counting from 1.
pub(super) fn line_at(text: &str, offset: usize) -> usize {
    muster_config::line_at(text.as_bytes(), offset)
}
