//! Diagnostics that say what is wrong in a file, where, and how to fix it.

use muster_protocol::xml::shorten;
use std::fmt;
use std::path::Path;

/// The maximum number of diagnostics of each severity in one file.
pub(crate) const MAX_DIAGNOSTICS: usize = 200;
const MAX_PROBLEM_BYTES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: String,
    /// The line number, counted from 1, or 0 if the problem concerns the whole file.
    pub line: usize,
    pub problem: String,
    pub fix: String,
}

impl Diagnostic {
    /// Makes an error that has no file until [`Diagnostic::in_file`] gives it one.
    pub fn error(line: usize, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Error, file: String::new(), line, problem: problem.into(), fix: fix.into() }
    }

    pub fn warning(line: usize, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(line, problem, fix) }
    }

    pub fn in_file(self, path: &Path) -> Diagnostic {
        Diagnostic { file: path.display().to_string(), ..self }
    }
}

impl std::error::Error for Diagnostic {}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = if self.line == 0 { String::new() } else { format!(":{}", self.line) };
        write!(f, "{}{line}: {}; {}", self.file, self.problem, self.fix)
    }
}

/// The diagnostics of one file. `Display` shows only the errors.
#[derive(Debug)]
pub struct Diagnostics {
    file: String,
    items: Vec<Diagnostic>,
    /// The indexes in `items` of the diagnostics about unfilled placeholders.
    placeholders: Vec<usize>,
}

impl Diagnostics {
    pub fn new(file: String) -> Diagnostics {
        Diagnostics { file, items: Vec::new(), placeholders: Vec::new() }
    }

    /// Reports an error. If the line has an unfilled placeholder, the placeholder is reported as the cause instead.
    pub fn error(&mut self, line: usize, problem: impl Into<String>, fix: impl Into<String>) {
        if line == 0 || !self.escalate_placeholder(line) {
            self.push(Severity::Error, line, problem.into(), fix.into());
        }
    }

    pub fn warning(&mut self, line: usize, problem: impl Into<String>, fix: impl Into<String>) {
        self.push(Severity::Warning, line, problem.into(), fix.into());
    }

    /// Reports an unfilled placeholder. It is a warning, and becomes an error if its value turns out to be needed.
    pub(crate) fn placeholder(&mut self, line: usize, problem: String) {
        let index = self.items.len();
        self.warning(line, problem, "replace it with its value, or put it in <![CDATA[ ]]> if you mean it literally");
        // Past `MAX_DIAGNOSTICS`, the warning was dropped or replaced.
        if self.items.get(index).is_some_and(|diagnostic| diagnostic.line == line) {
            self.placeholders.push(index);
        }
    }

    /// Turns any placeholder warning on the line into an error. Returns false if the line has no placeholder.
    pub(crate) fn escalate_placeholder(&mut self, line: usize) -> bool {
        let indexes: Vec<_> =
            self.placeholders.iter().copied().filter(|&index| self.items[index].line == line).collect();
        indexes.iter().for_each(|&index| self.items[index].severity = Severity::Error);
        !indexes.is_empty()
    }

    /// Stops blaming placeholders for errors. Call this before reporting an error that has another cause.
    pub(crate) fn forget_placeholders(&mut self) {
        self.placeholders.clear();
    }

    fn push(&mut self, severity: Severity, line: usize, problem: String, fix: String) {
        let (line, problem, fix) = match self.iter().filter(|it| it.severity == severity).count() {
            ..MAX_DIAGNOSTICS if problem.len() <= MAX_PROBLEM_BYTES => (line, problem, fix),
            ..MAX_DIAGNOSTICS => (line, format!("{}...", shorten(&problem, MAX_PROBLEM_BYTES)), fix),
            MAX_DIAGNOSTICS => {
                (0, format!("the file has over {MAX_DIAGNOSTICS} such problems"), "fix them to see the rest".into())
            }
            _ => return,
        };
        self.items.push(Diagnostic { severity, file: self.file.clone(), line, problem, fix });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.items.iter()
    }

    pub fn has_errors(&self) -> bool {
        self.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
        f.write_str(&errors.map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Diagnostics {}

/// The name among `known` that `given` is probably a misspelling of.
pub fn closest_match<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let max_distance = 1 + given.len() / 8;
    let given = given.to_lowercase();
    let candidates = known.into_iter().filter(|name| name.len().abs_diff(given.len()) <= max_distance);
    let distances = candidates.map(|name| (strsim::osa_distance(&given, name), name));
    distances.min().filter(|&(distance, _)| distance <= max_distance).map(|(_, name)| name)
}
