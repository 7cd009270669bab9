//! The files of app versions and jobs. These types are stored as JSON, so their keys are part of the stored format.

mod download;
mod job;
mod package;

pub(crate) use download::download_url;
pub use download::{Archive, ArchiveRole, Download, download_route, is_sha256};
pub use job::{CORES_PLACEHOLDER, JobPayload, Layout, OutputSpec};
pub use package::{Package, SignedFile, WrapperKind};
