//! The folders that hold the files of one run of a script.

use super::worker_error::WorkerError;
use crate::Project;
use crate::folder::WORKING_FOLDER;
use std::io;
use std::time::Duration;
use tempfile::TempDir;

const PREFIX: &str = "script-";

/// Makes a temporary folder, which is removed when it is dropped.
pub fn create_scratch(project: &Project) -> io::Result<TempDir> {
    let folder = std::path::absolute(project.folder.join(WORKING_FOLDER))?;
    std::fs::create_dir_all(&folder)?;
    tempfile::Builder::new().prefix(PREFIX).tempdir_in(folder)
}

pub(super) fn scratch_write_error(error: impl std::fmt::Display) -> WorkerError {
    WorkerError::transient("a script's files cannot be written in the project's folder tmp", error)
}

/// Removes temporary folders older than `age`, which a killed server left behind.
pub fn remove_old_scratch(project: &Project, age: Duration) -> io::Result<()> {
    for entry in std::fs::read_dir(project.folder.join(WORKING_FOLDER)).into_iter().flatten().flatten() {
        let modified = entry.metadata().and_then(|metadata| metadata.modified());
        let is_old = modified.is_ok_and(|at| at.elapsed().is_ok_and(|elapsed| elapsed > age));
        if is_old && entry.file_name().to_string_lossy().starts_with(PREFIX) && entry.path().is_dir() {
            std::fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}
