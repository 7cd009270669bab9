//! Makes, protects and describes the files that are unpacked from archives.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

/// A file's times advance with the kernel's tick, or on an old file system in whole seconds.
const FINE_TIME_STEP: Duration = Duration::from_millis(20);
const COARSE_TIME_STEP: Duration = Duration::from_secs(3);

pub(crate) fn with_mode(mut options: OpenOptions, mode: u32) -> OpenOptions {
    options.mode(mode);
    options
}

pub(crate) fn mode(metadata: &Metadata) -> u32 {
    metadata.mode()
}

pub(crate) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Makes a file of a shared copy appear in a task's folder. A hard link would change the file's status time.
pub(crate) fn link_shared(file: &Path, link: &Path) -> io::Result<()> {
    symlink(file, link)
}

/// Makes a file read-only, on a file system that has modes.
pub(crate) fn make_read_only(path: &Path, metadata: &Metadata) {
    let _ = fs::set_permissions(path, Permissions::from_mode(metadata.mode() & 0o555));
}

/// A file's mode is all that keeps writers out here.
pub(crate) fn hold_against_writers(_: &Path) -> Option<File> {
    None
}

/// Describes a file's last change. No program can set the status time back.
pub(crate) fn change_stamp(metadata: &Metadata) -> String {
    format!("{}.{} {}.{}", metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec())
}

/// Whether any write from now on changes the file's stamp. It does not until the file system's clock has moved on. On
/// macOS, a write through a mapping of the file changes the stamp only later.
pub(crate) fn shows_next_write(metadata: &Metadata) -> bool {
    let changed = UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    let step = if metadata.ctime_nsec() == 0 { COARSE_TIME_STEP } else { FINE_TIME_STEP };
    cfg!(target_os = "linux") && changed.elapsed().is_ok_and(|age| age > step)
}

pub(crate) fn access_stamp(metadata: &Metadata) -> u32 {
    metadata.mode()
}

/// Writes all that is in `root` to the disk in one call, which is many times faster than one for each file. Returns false
/// on a system that has no such call.
pub(crate) fn sync_file_system(root: &Path) -> io::Result<bool> {
    let folder = File::open(root)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&folder)?;
    #[cfg(not(target_os = "linux"))]
    {
        rustix::fs::sync();
        // This empties the drive's own cache too, on a file system that can.
        let _ = folder.sync_all();
    }
    Ok(true)
}

pub(crate) fn full_path(folder: &Path) -> io::Result<PathBuf> {
    folder.canonicalize()
}
