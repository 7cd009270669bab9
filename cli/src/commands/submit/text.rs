//! Reads a text file whose words reach a program, so that its encoding is never guessed.

use muster_config::{Diagnostic, Diagnostics, Severity, Undeclared};
use std::path::Path;

pub(super) fn read(path: &Path, most_bytes: usize) -> Result<String, Diagnostics> {
    let mut found = Diagnostics::new(path.display().to_string());
    let bytes = muster_config::read_bytes(path, most_bytes, &mut found);
    bytes.and_then(|bytes| muster_config::decode(&bytes, Undeclared::Refused, &mut found)).ok_or(found)
}

/// `message` is a problem, and then after a semicolon its fix.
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

/// From 1.
pub(super) fn line_at(text: &str, offset: usize) -> usize {
    muster_config::line_at(text.as_bytes(), offset)
}
