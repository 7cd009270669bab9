//! Checks and repairs the permissions of a SQLite database's files.

use crate::driver::Location;
use crate::{Error, Result};
use rustix::fs::{Access, access};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const OWNER_WRITE: u32 = 0o200;

/// Makes the companion files writable. SQLite gives them the mode that the database had when it created them, so they
/// would stay read-only after the admin has made the database writable again.
pub(super) fn make_companions_writable(database: &Path) {
    let [_, companions @ ..] = Location::sqlite_files(database);
    for path in companions {
        let mode = path.metadata().map(|file| file.permissions().mode());
        if let Some(mode) = mode.ok().filter(|mode| mode & OWNER_WRITE == 0) {
            // If the file is another user's, `check_writable` names it.
            let _ = fs::set_permissions(&path, Permissions::from_mode(mode | OWNER_WRITE));
        }
    }
}

/// Fails, naming the file, if any of the database's files is not writable. SQLite itself opens such a file silently,
/// and later fails without naming it.
pub(super) fn check_writable(database: &Path) -> Result<()> {
    make_companions_writable(database);
    for path in Location::sqlite_files(database).into_iter().filter(|path| path.exists()) {
        access(&path, Access::WRITE_OK).map_err(|error| {
            let path = path.display();
            Error::Unavailable(format!(
                "cannot write {path}: {error}; it must belong to the user that runs muster and have mode 600, on a disk \
                 that is not read-only"
            ))
        })?;
    }
    Ok(())
}
