//! Files that are in use or read-only, and writing files to the disk.

use crate::system::POLL_INTERVAL;
use std::fs::{self, File, Metadata};
use std::os::windows::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};
use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_DIR_NOT_EMPTY, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_BACKUP_SEMANTICS, FILE_SHARE_DELETE, FILE_SHARE_READ};

/// Whether the program can fail to open or replace a file because the wrapper has it open.
pub(crate) const OPEN_FILES_ARE_LOCKED: bool = true;
const MAX_IN_USE_WAIT: Duration = Duration::from_secs(5);
const IN_USE_ERRORS: [u32; 3] = [ERROR_ACCESS_DENIED, ERROR_DIR_NOT_EMPTY, ERROR_SHARING_VIOLATION];

/// An antivirus program, or a process that is still ending, can keep a file from being moved or removed for a moment.
pub(crate) fn retry_while_in_use(change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let started = Instant::now();
    loop {
        match change() {
            Err(error) if is_one_of(&error, &IN_USE_ERRORS) && started.elapsed() < MAX_IN_USE_WAIT => {
                thread::sleep(POLL_INTERVAL);
            }
            outcome => return outcome,
        }
    }
}

fn is_one_of(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

/// Removes a file, even a read-only one, or a link.
pub(crate) fn remove_file(path: &Path) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    if metadata.file_type().is_symlink_dir() {
        return fs::remove_dir(path);
    }
    fs::remove_file(path).or_else(|_| {
        make_writable(path, &metadata);
        fs::remove_file(path)
    })
}

/// Makes a folder writable. If the program has made it read-only, it could not be removed.
pub(crate) fn make_folder_writable(path: &Path, metadata: &Metadata) {
    make_writable(path, metadata);
}

// The lint is about Unix, where the call would let everyone write.
#[allow(clippy::permissions_set_readonly_false)]
fn make_writable(path: &Path, metadata: &Metadata) {
    let mut permissions = metadata.permissions();
    permissions.set_readonly(false);
    let _ = fs::set_permissions(path, permissions);
}

/// A file inherits the slot's permissions, which let the client read it.
pub(crate) fn make_readable_by_all(_path: &Path, _metadata: &Metadata) {}

pub(crate) fn is_open_for_writing(path: &Path) -> bool {
    let opened = File::options().read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path);
    opened.is_err_and(|error| is_one_of(&error, &[ERROR_SHARING_VIOLATION]))
}

/// Writes a file to the disk. That takes write access, so it leaves out a file that is read-only or locked.
pub(crate) fn sync_file(path: &Path) -> io::Result<()> {
    File::options().write(true).open(path).map_or(Ok(()), |file| file.sync_all())
}

pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    let folder = File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path);
    // Some file systems cannot sync a folder.
    let _ = folder.and_then(|folder| folder.sync_all());
    Ok(())
}
