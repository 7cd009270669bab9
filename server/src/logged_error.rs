//! Logs a fault (a failure of the server itself) under an id, which is all that a remote caller learns of it.

use muster_project::error::ProjectError;
use std::fmt;

/// A fault that has been logged. Its text is safe to show to anyone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LoggedError {
    id: u64,
    /// The database, the file store or the disk failed, which is usually temporary.
    pub(crate) is_transient: bool,
}

impl LoggedError {
    /// Logs the error under a new id.
    pub(crate) fn log(message: &'static str, error: &ProjectError) -> LoggedError {
        let fault = LoggedError { id: rand::random(), is_transient: error.outage().is_some() };
        tracing::error!(fault = %fault.id(), error = %format_args!("{error:#}"), "{message}");
        fault
    }

    /// Returns the error's text if it is a refusal. Any other error is logged and returned as a fault.
    pub(crate) fn refusal_text_or_log(error: &ProjectError) -> Result<&str, LoggedError> {
        error.refusal().ok_or_else(|| LoggedError::log("cannot answer a submitter", error))
    }

    pub(crate) fn transient(self) -> LoggedError {
        LoggedError { is_transient: true, ..self }
    }

    pub(crate) fn id(self) -> String {
        format!("{:016x}", self.id)
    }
}

impl fmt::Display for LoggedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = if self.is_transient { "cannot do this just now; try again later" } else { "failed" };
        write!(f, "the server {problem}. Its admin can find the cause in the log, under fault {}", self.id())
    }
}

impl std::error::Error for LoggedError {}
