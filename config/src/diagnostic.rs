//! What is wrong in a file, where, and how to put it right.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: String,
    /// From 1; 0 if it concerns the whole file.
    pub line: usize,
    pub problem: String,
    pub fix: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = if self.line == 0 { String::new() } else { format!(":{}", self.line) };
        write!(f, "{}{line}: {}; {}", self.file, self.problem, self.fix)
    }
}

/// The findings in one file. As an error, it shows those that are errors.
#[derive(Debug)]
pub struct Diagnostics {
    file: String,
    found: Vec<Diagnostic>,
}

impl Diagnostics {
    pub fn new(file: String) -> Diagnostics {
        Diagnostics { file, found: Vec::new() }
    }

    pub fn error(&mut self, line: usize, problem: impl Into<String>, fix: impl Into<String>) {
        self.push(Severity::Error, line, problem.into(), fix.into());
    }

    pub fn warning(&mut self, line: usize, problem: impl Into<String>, fix: impl Into<String>) {
        self.push(Severity::Warning, line, problem.into(), fix.into());
    }

    fn push(&mut self, severity: Severity, line: usize, problem: String, fix: String) {
        self.found.push(Diagnostic { severity, file: self.file.clone(), line, problem, fix });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.found.iter()
    }

    pub fn has_errors(&self) -> bool {
        self.iter().any(|found| found.severity == Severity::Error)
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self.iter().filter(|found| found.severity == Severity::Error);
        f.write_str(&errors.map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Diagnostics {}

/// The name among `known` that `given` is probably a misspelling of.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distances = known.into_iter().map(|name| (strsim::damerau_levenshtein(&given.to_lowercase(), name), name));
    distances.min().filter(|&(distance, _)| distance <= 1 + given.len() / 8).map(|(_, name)| name)
}
