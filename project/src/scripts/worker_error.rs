//! The error type of scripts and workers: why a subject could not be finished, in words for the admin.

use muster_protocol::xml::shorten;
use std::fmt;

const MAX_DETAIL_BYTES: usize = 500;

/// An error that kept a script or a worker from finishing one job, app or message.
#[derive(Clone, Debug)]
pub struct WorkerError {
    pub cause: String,
    pub detail: String,
    /// Whether the error counts toward setting the subject aside, which ends its retries. It does if this particular
    /// job or message may be at fault, so that retrying forever is useless.
    pub counts_as_failure: bool,
}

impl WorkerError {
    /// Makes an error that does not count against its subject: it is temporary, or one fix repairs all subjects.
    pub fn transient(cause: impl ToString, detail: impl ToString) -> WorkerError {
        let detail = shorten(detail.to_string().trim(), MAX_DETAIL_BYTES).replace(char::is_control, " ");
        WorkerError { cause: cause.to_string(), detail, counts_as_failure: false }
    }

    pub fn failure(cause: impl ToString, detail: impl ToString) -> WorkerError {
        WorkerError { counts_as_failure: true, ..WorkerError::transient(cause, detail) }
    }

    pub fn into_transient(self) -> WorkerError {
        WorkerError { counts_as_failure: false, ..self }
    }
}

impl fmt::Display for WorkerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.detail.is_empty() { f.write_str(&self.cause) } else { write!(f, "{} ({})", self.cause, self.detail) }
    }
}
