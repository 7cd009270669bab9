//! Writes, copies and walks files, in steps between which the task can be suspended or stopped.

use crate::files::Proceed;
use crate::system;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// How much is copied between two looks at what the client wants.
const STEP_BYTES: u64 = 1 << 20;

/// Writes a new file, and follows no link at `path`. Its owner may always read and write it.
pub(crate) fn write_new(path: &Path, mode: u32, content: impl Read, proceed: Proceed<'_>) -> io::Result<File> {
    let mut file = system::with_mode(File::options(), mode & 0o755 | 0o600).write(true).create_new(true).open(path)?;
    copy_in_steps(content, &mut file, proceed).map(|_| file)
}

/// Returns the number of bytes.
pub(crate) fn copy_in_steps(mut content: impl Read, to: &mut impl Write, proceed: Proceed<'_>) -> io::Result<u64> {
    let mut total = 0;
    loop {
        proceed()?;
        let copied = io::copy(&mut content.by_ref().take(STEP_BYTES), to)?;
        total += copied;
        if copied < STEP_BYTES {
            return Ok(total);
        }
    }
}

/// Makes a writable copy with the same time, and with the original's mode and `added_mode`.
pub(crate) fn copy(from: &Path, to: &Path, added_mode: u32, proceed: Proceed<'_>) -> io::Result<()> {
    let original = File::open(from)?;
    let metadata = original.metadata()?;
    write_new(to, system::mode(&metadata) | added_mode, original, proceed)?.set_modified(metadata.modified()?)
}

/// Calls `visit` for `root` and all below it, folders first, and follows no link. Unlike `files::walk`, it keeps a
/// fixed order and stops at the first error.
pub(crate) fn walk(root: &Path, visit: &mut impl FnMut(&Path, &Metadata) -> io::Result<()>) -> io::Result<()> {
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

/// Returns once all that is in `root` would survive a power cut.
pub(super) fn sync_tree(root: &Path, proceed: Proceed<'_>) -> io::Result<()> {
    if system::sync_file_system(root)? {
        return Ok(());
    }
    walk(root, &mut |path, metadata| {
        proceed()?;
        if metadata.is_file() { system::sync_file(path) } else { Ok(()) }
    })
}
