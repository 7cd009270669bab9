//! The error type of scripts and workers: why a subject could not be finished, in words for the admin.

use muster_protocol::xml::shorten;
use std::fmt;

const LONGEST_DETAIL: usize = 500;

/// An error that kept a script or a worker from finishing one job, app or message.
#[derive(Clone, Debug)]
pub struct Setback {
    pub cause: String,
    pub detail: String,
    /// Whether the error counts toward setting the subject aside. It does if this particular job or message may be at
    /// fault, so that retrying forever is useless.
    pub counts: bool,
}

impl Setback {
    /// Makes an error that does not count against its subject: it is temporary, or one fix repairs all subjects.
    pub fn passing(cause: impl ToString, detail: impl ToString) -> Setback {
        let detail = shorten(detail.to_string().trim(), LONGEST_DETAIL).replace(char::is_control, " ");
        Setback { cause: cause.to_string(), detail, counts: false }
    }

    pub fn failure(cause: impl ToString, detail: impl ToString) -> Setback {
        Setback { counts: true, ..Setback::passing(cause, detail) }
    }

    pub fn never_setting_aside(self) -> Setback {
        Setback { counts: false, ..self }
    }
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.detail.is_empty() { f.write_str(&self.cause) } else { write!(f, "{} ({})", self.cause, self.detail) }
    }
}
