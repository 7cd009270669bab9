//! The error of every operation: a refusal, whose message is for the caller, or a fault, whose cause is for the admin.
//!
//! Only code that names a refusal's variant makes one. Every conversion from another error gives a fault, so a path or
//! a statement cannot reach a remote caller by accident.

use crate::files::DiskFull;
use std::fmt::{self, Display};
use std::io;

pub use crate::{bail, ensure};

pub type Result<T, E = ProjectError> = std::result::Result<T, E>;

/// Why an operation did not succeed. A refusal names a request's field in backticks, as in `` `max_output` ``.
///
/// A fault prints as an [`anyhow::Error`] does: `{}` gives the outermost message, and `{:#}` the whole chain.
#[derive(Debug)]
pub enum ProjectError {
    /// The request is wrong in itself.
    Invalid(String),
    /// The request names something that does not exist, or that the caller may not know of.
    NotFound(String),
    /// The caller lacks the right.
    Forbidden(String),
    /// The project's present state does not allow the request.
    Conflict(String),
    /// The request would use up the disk's reserve.
    DiskFull(String),
    /// The database, the file store or the disk failed, which is usually temporary.
    Unavailable(Outage, anyhow::Error),
    /// Any other fault.
    Internal(anyhow::Error),
}

/// What made the project unavailable, as far as that decides whether and how to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// A transaction conflicted with another, and can simply be run again.
    LostRace,
    /// The database failed on one statement or one row.
    Statement,
    /// The database cannot serve at all just now.
    Database,
    /// The file store cannot serve at all just now.
    Store,
    /// A file outside the file store cannot be read or written.
    Disk,
    Other,
}

impl ProjectError {
    pub fn internal(message: impl Display) -> ProjectError {
        ProjectError::Internal(anyhow::Error::msg(message.to_string()))
    }

    /// Returns the message for the caller, or `None` for a fault.
    pub fn refusal(&self) -> Option<&str> {
        self.split().ok()
    }

    pub fn outage(&self) -> Option<Outage> {
        if let ProjectError::Unavailable(outage, _) = self { Some(*outage) } else { None }
    }

    pub fn is_lost_race(&self) -> bool {
        self.outage() == Some(Outage::LostRace)
    }

    /// Returns the innermost message.
    pub fn root_cause(&self) -> String {
        self.split().map_or_else(|fault| fault.root_cause().to_string(), String::from)
    }

    /// Puts `prefix` before the message, and keeps the kind of error.
    pub fn context(self, prefix: impl Display) -> ProjectError {
        let prefixed = |message| format!("{prefix}: {message}");
        match self {
            Self::Invalid(message) => Self::Invalid(prefixed(message)),
            Self::NotFound(message) => Self::NotFound(prefixed(message)),
            Self::Forbidden(message) => Self::Forbidden(prefixed(message)),
            Self::Conflict(message) => Self::Conflict(prefixed(message)),
            Self::DiskFull(message) => Self::DiskFull(prefixed(message)),
            Self::Unavailable(outage, cause) => Self::Unavailable(outage, cause.context(prefix.to_string())),
            Self::Internal(cause) => Self::Internal(cause.context(prefix.to_string())),
        }
    }

    /// Returns a refusal's message, or else a fault's cause.
    fn split(&self) -> Result<&str, &anyhow::Error> {
        use ProjectError::*;
        match self {
            Invalid(text) | NotFound(text) | Forbidden(text) | Conflict(text) | DiskFull(text) => Ok(text),
            Unavailable(_, cause) | Internal(cause) => Err(cause),
        }
    }
}

impl Display for ProjectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.split() {
            Ok(message) => f.write_str(message),
            Err(cause) => Display::fmt(cause, f),
        }
    }
}

impl std::error::Error for ProjectError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.split().err()?.source()
    }
}

impl From<muster_db::Error> for ProjectError {
    fn from(error: muster_db::Error) -> ProjectError {
        let outage = match error {
            muster_db::Error::Conflict(_) => Outage::LostRace,
            muster_db::Error::Statement(_) | muster_db::Error::Unreadable { .. } => Outage::Statement,
            muster_db::Error::Unavailable(_) => Outage::Database,
            _ => Outage::Other,
        };
        ProjectError::Unavailable(outage, error.into())
    }
}

impl From<object_store::Error> for ProjectError {
    fn from(error: object_store::Error) -> ProjectError {
        let outage = if let object_store::Error::Generic { .. } = error { Outage::Store } else { Outage::Other };
        ProjectError::Unavailable(outage, error.into())
    }
}

impl From<io::Error> for ProjectError {
    fn from(error: io::Error) -> ProjectError {
        ProjectError::Unavailable(Outage::Disk, error.into())
    }
}

impl From<DiskFull> for ProjectError {
    fn from(full: DiskFull) -> ProjectError {
        ProjectError::DiskFull(full.to_string())
    }
}

macro_rules! internal_from {
    ($($source:ty),*) => {$(
        impl From<$source> for ProjectError {
            fn from(error: $source) -> ProjectError {
                ProjectError::Internal(error.into())
            }
        }
    )*};
}

internal_from!(
    anyhow::Error,
    axum::http::Error,
    muster_config::Diagnostics,
    muster_protocol::signing::KeyError,
    serde_json::Error,
    tokio::sync::AcquireError,
    tokio::task::JoinError,
    zip::result::ZipError
);

/// Adds a message to an error, as [`ProjectError::context`] does. A `None` becomes an internal error.
pub trait Context<T>: Sized {
    fn with_context<M: Display>(self, message: impl FnOnce() -> M) -> Result<T>;

    fn context(self, message: impl Display) -> Result<T> {
        self.with_context(|| message)
    }
}

impl<T, E: Into<ProjectError>> Context<T> for Result<T, E> {
    fn with_context<M: Display>(self, message: impl FnOnce() -> M) -> Result<T> {
        self.map_err(|error| error.into().context(message()))
    }
}

impl<T> Context<T> for Option<T> {
    fn with_context<M: Display>(self, message: impl FnOnce() -> M) -> Result<T> {
        self.ok_or_else(|| ProjectError::internal(message()))
    }
}

/// Returns a [`ProjectError`] of the named variant: `bail!(NotFound, "there is no host {id}")`.
#[macro_export]
macro_rules! bail {
    (Internal, $($message:tt)+) => {
        return Err($crate::error::ProjectError::internal(format!($($message)+)))
    };
    ($variant:ident, $($message:tt)+) => {
        return Err($crate::error::ProjectError::$variant(format!($($message)+)))
    };
}

/// Calls [`bail!`] unless the condition holds: `ensure!(submitter.operator, Forbidden, "this is for operators")`.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            $crate::bail!($($error)+);
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_keeps_the_kind_of_error() {
        let refused = ProjectError::Forbidden("no".into()).context("in job 3");
        assert!(matches!(refused, ProjectError::Forbidden(text) if text == "in job 3: no"));
        assert!(ProjectError::from(muster_db::Error::Conflict(String::new())).context("in job 3").is_lost_race());
    }

    #[test]
    fn no_conversion_makes_a_refusal() {
        let errors = [
            anyhow::anyhow!("/srv/secret").into(),
            anyhow::Error::from(ProjectError::Invalid("no".into())).into(),
            io::Error::other("no room").into(),
            muster_db::Error::NoProject.into(),
            None::<()>.context("a row is missing").unwrap_err(),
        ];
        assert_eq!(errors.each_ref().map(ProjectError::refusal), [None; 5]);
    }

    #[test]
    fn a_fault_keeps_its_whole_chain() {
        let error = ProjectError::from(io::Error::other("no room")).context("cannot write").context("in job 3");
        assert_eq!(format!("{error:#}"), "in job 3: cannot write: no room");
        assert_eq!(error.root_cause(), "no room");
        assert_eq!(format!("{:#}", anyhow::Error::from(error)), "in job 3: cannot write: no room");
    }
}
