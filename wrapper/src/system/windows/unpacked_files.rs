//! Makes, protects and describes the files that are unpacked from archives.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_DELETE, FILE_SHARE_READ};

pub(crate) fn with_mode(options: OpenOptions, _: u32) -> OpenOptions {
    options
}

pub(crate) fn mode(_: &Metadata) -> u32 {
    0
}

/// A symbolic link takes a privilege that the client's account lacks.
pub(crate) fn symlink(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn link_shared(file: &Path, link: &Path) -> io::Result<()> {
    fs::hard_link(file, link)
}

/// The read-only attribute is not set. All hard links share it, and it would keep them from being deleted.
pub(crate) fn make_read_only(_: &Path, _: &Metadata) {}

/// While the result is open, no process can write to the file, through any of its links.
pub(crate) fn hold_against_writers(path: &Path) -> Option<File> {
    File::options().read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path).ok()
}

pub(crate) fn change_stamp(metadata: &Metadata) -> String {
    metadata.last_write_time().to_string()
}

/// A program can set a file's time back, and a write through a mapping may leave it as it is.
pub(crate) fn shows_next_write(_: &Metadata) -> bool {
    false
}

pub(crate) fn access_stamp(metadata: &Metadata) -> u32 {
    (metadata.is_file() && metadata.permissions().readonly()).into()
}

/// Only an administrator may write a whole volume to the disk.
pub(crate) fn sync_file_system(_root: &Path) -> io::Result<bool> {
    Ok(false)
}

/// A canonical path would start with `\\?\`, which many programs cannot use.
pub(crate) fn full_path(folder: &Path) -> io::Result<PathBuf> {
    std::path::absolute(folder)
}
