//! The routes that a BOINC client calls: accounts, the scheduler, downloads and uploads.

pub(crate) mod accounts;
pub(crate) mod download;
pub(crate) mod scheduler;
pub(crate) mod upload;
