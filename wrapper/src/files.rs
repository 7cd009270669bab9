//! Lists, moves, removes and saves files, whatever state a program has left them in. No function follows a link.

use crate::system;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// Called between the steps of long work. It waits while the task is suspended, and fails if the task is stopped.
pub(crate) type Proceed<'a> = &'a dyn Fn() -> io::Result<()>;

/// Visits a file, or a folder and then all that is in it. What cannot be read, or is removed meanwhile, is left out.
pub(crate) fn walk(path: &Path, visit: &mut dyn FnMut(&Path, &Metadata)) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    visit(path, &metadata);
    if metadata.is_dir() {
        fs::read_dir(path).into_iter().flatten().flatten().for_each(|entry| walk(&entry.path(), visit));
    }
}

/// Removes a file or a whole folder if it exists.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    remove_in_steps(path, &|| Ok(()))
}

/// Like `remove`, for a folder that may be large. On some disks each file takes milliseconds.
pub(crate) fn remove_in_steps(path: &Path, proceed: Proceed<'_>) -> io::Result<()> {
    proceed()?;
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(metadata) if metadata.is_dir() => {
            system::make_folder_writable(path, &metadata);
            fs::read_dir(path)?.try_for_each(|entry| remove_in_steps(&entry?.path(), proceed))?;
            system::retry_while_in_use(|| fs::remove_dir(path))
        }
        Ok(_) => system::retry_while_in_use(|| system::remove_file(path)),
    }
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    system::retry_while_in_use(|| fs::rename(from, to))
}

/// Opens or makes a file that exists only to be locked.
pub(crate) fn open_lock(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// Replaces a file's content, so that even a power cut leaves either the old content or the new.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(content)?;
    file.sync_data()?;
    drop(file);
    rename(&draft, path)
}
