//! The file operations that differ between systems.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// How much is copied between two looks at what the client wants.
const STEP_BYTES: u64 = 1 << 20;

/// Called between the steps of long work. It waits while the task is suspended, and fails if the task is stopped.
pub(super) type Proceed<'a> = &'a dyn Fn() -> io::Result<()>;

/// Writes a new file, and follows no link at `path`. Its owner may always read and write it.
pub(super) fn write_new(path: &Path, mode: u32, mut content: impl Read, proceed: Proceed<'_>) -> io::Result<File> {
    let mut file = system::with_mode(File::options(), mode & 0o755 | 0o600).write(true).create_new(true).open(path)?;
    loop {
        proceed()?;
        if io::copy(&mut content.by_ref().take(STEP_BYTES), &mut file)? < STEP_BYTES {
            return Ok(file);
        }
    }
}

/// Makes a writable copy with the same time, and with the original's mode and `added_mode`.
pub(super) fn copy(from: &Path, to: &Path, added_mode: u32, proceed: Proceed<'_>) -> io::Result<()> {
    let original = File::open(from)?;
    let metadata = original.metadata()?;
    write_new(to, system::mode(&metadata) | added_mode, original, proceed)?.set_modified(metadata.modified()?)
}

/// Calls `visit` for `root` and all below it, folders first, and follows no link.
pub(super) fn walk(root: &Path, visit: &mut impl FnMut(&Path, &Metadata) -> io::Result<()>) -> io::Result<()> {
    // On Windows a folder's own record of a file is out of date after a write through another hard link.
    let metadata = root.symlink_metadata()?;
    visit(root, &metadata)?;
    if metadata.is_dir() {
        let mut paths = fs::read_dir(root)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<PathBuf>>>()?;
        paths.sort();
        paths.iter().try_for_each(|path| walk(path, visit))?;
    }
    Ok(())
}

/// Removes a file or a whole folder, which on some disks takes milliseconds for each file.
pub(super) fn remove_in_steps(path: &Path, proceed: Proceed<'_>) -> io::Result<()> {
    proceed()?;
    if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        crate::system::make_folder_writable(path);
        fs::read_dir(path)?.try_for_each(|entry| remove_in_steps(&entry?.path(), proceed))?;
    }
    crate::files::remove(path)
}

pub(super) use system::*;

#[cfg(unix)]
mod system {
    use super::*;
    use std::fs::{OpenOptions, Permissions};
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};

    pub(super) fn with_mode(mut options: OpenOptions, mode: u32) -> OpenOptions {
        options.mode(mode);
        options
    }

    pub(super) fn mode(metadata: &Metadata) -> u32 {
        metadata.mode()
    }

    pub(in crate::archives) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(target, link)
    }

    /// Makes a file of a shared copy appear in a task's folder. A hard link would change the file's status time.
    pub(in crate::archives) fn link_shared(file: &Path, link: &Path) -> io::Result<()> {
        symlink(file, link)
    }

    /// Makes a file read-only, on a file system that has modes.
    pub(in crate::archives) fn make_read_only(path: &Path, metadata: &Metadata) {
        let _ = fs::set_permissions(path, Permissions::from_mode(metadata.mode() & 0o555));
    }

    /// A file's mode is all that keeps writers out here.
    pub(in crate::archives) fn hold_against_writers(_: &Path) -> Option<File> {
        None
    }

    /// Describes a file's last change. No program can set the status time back.
    pub(in crate::archives) fn change_stamp(metadata: &Metadata) -> String {
        format!("{}.{} {}.{}", metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec())
    }

    pub(in crate::archives) fn access_stamp(metadata: &Metadata) -> u32 {
        metadata.mode()
    }

    /// Returns once all that is in `root` would survive a power cut. One call for the whole file system is many times
    /// faster than one for each file.
    pub(in crate::archives) fn sync_tree(root: &Path, proceed: Proceed<'_>) -> io::Result<()> {
        proceed()?;
        let folder = File::open(root)?;
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(&folder)?;
        #[cfg(not(target_os = "linux"))]
        {
            rustix::fs::sync();
            // This empties the drive's own cache too, on a file system that can.
            let _ = folder.sync_all();
        }
        Ok(())
    }

    pub(in crate::archives) fn full_path(folder: &Path) -> io::Result<PathBuf> {
        folder.canonicalize()
    }
}

#[cfg(windows)]
mod system {
    use super::*;
    use std::fs::OpenOptions;
    use std::os::windows::fs::{MetadataExt, OpenOptionsExt};

    const FILE_SHARE_READ: u32 = 1;
    const FILE_SHARE_DELETE: u32 = 4;

    pub(super) fn with_mode(options: OpenOptions, _: u32) -> OpenOptions {
        options
    }

    pub(super) fn mode(_: &Metadata) -> u32 {
        0
    }

    /// A symbolic link takes a privilege that the client's account lacks.
    pub(in crate::archives) fn symlink(_: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(in crate::archives) fn link_shared(file: &Path, link: &Path) -> io::Result<()> {
        fs::hard_link(file, link)
    }

    /// The read-only attribute is not set. All hard links share it, and it would keep them from being deleted.
    pub(in crate::archives) fn make_read_only(_: &Path, _: &Metadata) {}

    /// While the result is open, no process can write to the file, through any of its links.
    pub(in crate::archives) fn hold_against_writers(path: &Path) -> Option<File> {
        File::options().read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path).ok()
    }

    pub(in crate::archives) fn change_stamp(metadata: &Metadata) -> String {
        metadata.last_write_time().to_string()
    }

    pub(in crate::archives) fn access_stamp(metadata: &Metadata) -> u32 {
        (metadata.is_file() && metadata.permissions().readonly()).into()
    }

    /// Returns once all that is in `root` would survive a power cut.
    pub(in crate::archives) fn sync_tree(root: &Path, proceed: Proceed<'_>) -> io::Result<()> {
        walk(root, &mut |path, metadata| {
            proceed()?;
            if metadata.is_file() { crate::system::sync_file(path) } else { Ok(()) }
        })
    }

    /// A canonical path would start with `\\?\`, which many programs cannot use.
    pub(in crate::archives) fn full_path(folder: &Path) -> io::Result<PathBuf> {
        std::path::absolute(folder)
    }
}
