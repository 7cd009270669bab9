//! Sorts errors into refusals, which the caller sees, and server faults, of which the caller gets only a log id.

use crate::Project;
use crate::files::DiskFull;
use crate::operations::{InvalidJob, NoSuchBatch};
use std::error::Error;
use std::{fmt, io};

/// An I/O error on one of the server's own files.
#[derive(Debug)]
pub struct DiskError(pub io::Error);

impl fmt::Display for DiskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for DiskError {}

pub(crate) fn is_infrastructure_error(error: &anyhow::Error) -> bool {
    error
        .chain()
        .any(|cause| cause.is::<muster_db::Error>() || cause.is::<object_store::Error>() || cause.is::<DiskError>())
}

/// A fault that has been logged. Its text is safe to show to anyone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoggedError {
    id: u64,
    /// The database, the file store or the disk failed, which is usually temporary.
    pub is_transient: bool,
}

impl LoggedError {
    /// Logs the error under a new id. A fault that was already logged keeps its id and is not logged again.
    pub fn log(message: &str, error: &anyhow::Error) -> LoggedError {
        if let Some(&logged) = error.downcast_ref() {
            return logged;
        }
        let fault = LoggedError { id: rand::random(), is_transient: is_infrastructure_error(error) };
        tracing::error!(fault = %fault.id(), cause = %format_args!("{error:#}"), "{message}");
        fault
    }

    /// Returns the error's text if it is a refusal. Any other error is logged and returned as a fault.
    pub fn refusal_text_or_log(error: &anyhow::Error) -> Result<String, LoggedError> {
        if is_refusal(error) {
            Ok(format!("{error:#}"))
        } else {
            Err(LoggedError::log("cannot answer a submitter", error))
        }
    }

    pub fn transient(self) -> LoggedError {
        LoggedError { is_transient: true, ..self }
    }

    pub fn id(self) -> String {
        format!("{:016x}", self.id)
    }
}

impl fmt::Display for LoggedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = if self.is_transient { "cannot do this just now; try again later" } else { "failed" };
        write!(f, "the server {problem}. Its admin can find the cause in the log, under fault {}", self.id())
    }
}

impl Error for LoggedError {}

/// A refusal begins as a message that was written for the caller, with `bail!`, `ensure!` or the `context` of an
/// `Option`, or as one of the types named here. An error that begins as any other type is a fault.
fn is_refusal(error: &anyhow::Error) -> bool {
    if let Some(job) = error.downcast_ref::<InvalidJob>() {
        return is_refusal(&job.error);
    }
    // An axum error means that the caller's own request body broke off.
    if error.chain().any(|cause| cause.is::<axum::Error>()) {
        return true;
    }
    !is_infrastructure_error(error)
        && (error.is::<NoSuchBatch>() || error.is::<DiskFull>() || is_message(error.root_cause()))
}

/// Returns whether the error is a plain anyhow message. anyhow keeps the message types private, but unlike a struct or
/// an enum they debug-print as their text alone.
fn is_message(error: &dyn Error) -> bool {
    let text = error.to_string();
    let debug = format!("{error:?}");
    debug == text || debug == format!("{text:?}")
}

impl Project {
    /// Turns a refusal into a fault if its text contains a private path. This catches an inner error that was formatted
    /// into a message and so looks like a refusal.
    pub fn check_refusal(&self, text: String) -> Result<String, LoggedError> {
        match self.private_paths().iter().any(|path| text.contains(path)) {
            true => Err(LoggedError::log("cannot answer a submitter", &anyhow::Error::msg(text))),
            false => Ok(text),
        }
    }

    /// Strips the locations of the file store and the project folder from the paths in `text`.
    pub fn without_private_paths(&self, text: &str) -> String {
        self.private_paths().iter().fold(text.to_owned(), |text, path| text.replace(path, ""))
    }

    /// Returns the locations of the file store and the project folder, each ending in a slash.
    fn private_paths(&self) -> Vec<String> {
        let bucket = self.files.location.folder().is_none().then(|| self.files.location.to_string());
        let folders = self.files.location.folder().into_iter().chain([self.folder.as_path()]);
        let folders = folders.flat_map(std::path::absolute).map(|folder| folder.display().to_string());
        let paths = folders.chain(bucket).map(|path| format!("{}/", path.trim_end_matches('/')));
        paths.filter(|path| path != "/").collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyhow::{Context, anyhow};

    #[test]
    fn messages_are_refusals_with_or_without_context() {
        let name = "\"ada\"";
        let absent = None::<()>.context("there is no such \"app\"").unwrap_err();
        for error in [anyhow!("no"), anyhow!("{name} may not\nsubmit"), anyhow!("no").context("in job 1"), absent] {
            assert!(is_refusal(&error), "{error:#}");
            assert!(is_refusal(&InvalidJob { index: 0, error }.into()));
        }
    }

    #[test]
    fn an_error_of_any_other_type_is_a_fault() {
        let errors = [
            anyhow!(io::Error::other("no room")).context("cannot write"),
            anyhow!(io::Error::from(io::ErrorKind::NotFound)),
            anyhow!(serde_json::from_str::<u8>("").unwrap_err()),
            anyhow!(muster_db::Error::NoProject).context("in job 1"),
            anyhow!(object_store::Error::Generic { store: "S3", source: "no route".into() }),
        ];
        for error in errors {
            assert!(!is_refusal(&error), "{error:#}");
            assert!(!is_refusal(&InvalidJob { index: 0, error }.into()));
        }
    }
}
