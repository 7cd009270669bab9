//! The fault that ends an upload. It is logged once, by its round or else here.

use crate::logged_error::LoggedError;
use crate::rounds::RoundError;
use muster_project::error::ProjectError;

pub(super) type Result<T, E = UploadFault> = std::result::Result<T, E>;

pub(super) struct UploadFault(pub(super) LoggedError);

impl From<ProjectError> for UploadFault {
    fn from(error: ProjectError) -> UploadFault {
        UploadFault(LoggedError::log("cannot receive an upload", &error))
    }
}

impl From<RoundError> for UploadFault {
    fn from(error: RoundError) -> UploadFault {
        match error {
            RoundError::Busy => ProjectError::internal("too many requests are waiting").into(),
            RoundError::Failed(fault) => UploadFault(fault),
        }
    }
}
