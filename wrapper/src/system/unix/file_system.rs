//! Files' modes, and writing files to the disk.

use super::{kernel, processes};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Whether the program can fail to open or replace a file because the wrapper has it open.
pub(crate) const OPEN_FILES_ARE_LOCKED: bool = false;

/// Makes the change once. Only on Windows can another process's open file make it fail.
pub(crate) fn retry_while_in_use(change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    change()
}

pub(crate) fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Makes a folder writable. If the program has made it read-only, it could be neither emptied nor moved.
pub(crate) fn make_folder_writable(path: &Path, metadata: &Metadata) {
    add_mode(path, metadata, 0o700);
}

/// Lets a client that runs as another user of the same group read a file, or take files out of a folder.
pub(crate) fn make_readable_by_all(path: &Path, metadata: &Metadata) {
    if !metadata.is_symlink() {
        add_mode(path, metadata, if metadata.is_dir() { 0o775 } else { 0o444 });
    }
}

fn add_mode(path: &Path, metadata: &Metadata, mode: u32) {
    let _ = fs::set_permissions(path, Permissions::from_mode(metadata.permissions().mode() | mode));
}

pub(crate) fn is_open_for_writing(path: &Path) -> bool {
    kernel::has_writer(path, &Vec::from_iter(processes::family(None).iter().map(|process| process.id)))
}

/// Hands a file to the disk, unless it is gone or unreadable. On macOS, `File::sync_all` would also empty the disk's
/// cache each time, which is slow and needed only after the last file.
#[allow(unsafe_code)]
pub(crate) fn sync_file(path: &Path) -> io::Result<()> {
    let Ok(file) = File::open(path) else { return Ok(()) };
    // SAFETY: the call takes no pointer, and the file is open.
    if unsafe { libc::fsync(file.as_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    match sync_file(path) {
        // Some file systems cannot sync a folder.
        Err(error) if [ErrorKind::InvalidInput, ErrorKind::Unsupported].contains(&error.kind()) => Ok(()),
        outcome => outcome,
    }
}
