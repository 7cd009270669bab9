//! Gives the program the same files at every start.
//!
//! The client copies an instance's files into its slot before each start, but only those that are missing. So the
//! wrapper moves them all into a working folder, where the program may change them freely. The next start discards that
//! folder, and finds fresh copies in the slot. The program's files move back only when it has succeeded, so that the
//! client can take the outputs.
//!
//! The wrapper may be killed between any two steps here, and the client in the middle of a copy.

use crate::exit::FINISH_FILE;
use crate::processes;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const WRAPPER_FOLDER: &str = "boinc_wrapper";
/// The program's current folder.
pub(crate) const WORKING_FOLDER: &str = "boinc_wrapper/task";
pub(crate) const TEMPORARY_FOLDER: &str = "boinc_wrapper/tmp";
const LOCK_FILE: &str = "boinc_wrapper/lock";
/// Lists the files that the first start found, with their sizes.
const MANIFEST_FILE: &str = "boinc_wrapper/manifest";
/// This marker exists once the slot may hold files that the program wrote.
const RETURNED_MARKER: &str = "boinc_wrapper/returned";
/// This marker exists while the client has been asked to copy missing files.
const COPY_REQUESTED_MARKER: &str = "boinc_wrapper/asked";
/// While this file exists, clients from 8.2 on copy nothing.
const SETUP_FILE: &str = "boinc_setup_complete";
const INIT_DATA_FILE: &str = "init_data.xml";
/// These names belong to the client or the wrapper, and stay in the slot.
const RESERVED_NAMES: [&str; 8] = [
    WRAPPER_FOLDER,
    SETUP_FILE,
    FINISH_FILE,
    crate::exit::TEMPORARY_EXIT_FILE,
    "boinc_mmap_file",
    "boinc_task_state.xml",
    INIT_DATA_FILE,
    "stderr.txt",
];

type FileSizes = BTreeMap<PathBuf, u64>;

/// A lock on the slot, which is the wrapper's current folder. No other wrapper changes it while this value lives.
pub(crate) struct Slot {
    _lock: File,
}

impl Slot {
    /// Takes the lock, waiting for the wrapper of an earlier start, which may still be ending its program.
    pub(crate) fn lock() -> io::Result<Slot> {
        fs::create_dir_all(WRAPPER_FOLDER)?;
        let lock = File::create(LOCK_FILE)?;
        // A file system without locks is no reason to fail the instance.
        let _ = lock.lock();
        Ok(Slot { _lock: lock })
    }

    /// Makes the working folder. Returns false if the client must first copy some of the instance's files again.
    pub(crate) fn prepare(&self) -> io::Result<bool> {
        remove(Path::new(FINISH_FILE))?;
        remove(Path::new(SETUP_FILE))?;
        if Path::new(WORKING_FOLDER).exists() {
            // An earlier start's processes outlive the wrapper if both wrapper processes were killed at once.
            processes::kill_all_with(&crate::environment::marker()?);
        }
        self.discard_work()?;
        if Path::new(RETURNED_MARKER).exists() {
            instance_entries(".")?.iter().try_for_each(|name| remove(name))?;
            sync_folder(".")?;
            remove(Path::new(RETURNED_MARKER))?;
            return Ok(false);
        }
        if !keep_only_original_files()? {
            return Ok(false);
        }
        fs::create_dir(WORKING_FOLDER)?;
        fs::create_dir(TEMPORARY_FOLDER)?;
        for name in instance_entries(".")? {
            fs::rename(&name, Path::new(WORKING_FOLDER).join(&name))?;
        }
        // Programs may read the client's description of the instance.
        let _ = fs::copy(INIT_DATA_FILE, Path::new(WORKING_FOLDER).join(INIT_DATA_FILE));
        // After a power cut, a file that the program has changed must not be back in the slot.
        sync_folder(".")?;
        Ok(true)
    }

    /// Frees the space of a run that will not go on.
    pub(crate) fn discard_work(&self) -> io::Result<()> {
        remove(Path::new(WORKING_FOLDER))?;
        remove(Path::new(TEMPORARY_FOLDER))
    }

    /// Moves the program's files to where the client looks for outputs.
    pub(crate) fn return_files(&self) -> io::Result<()> {
        File::create(RETURNED_MARKER)?;
        sync_folder(WRAPPER_FOLDER)?;
        make_writable(Path::new(WORKING_FOLDER));
        for name in instance_entries(WORKING_FOLDER)? {
            let path = Path::new(WORKING_FOLDER).join(&name);
            make_writable(&path);
            // A client that was restarted may have made a fresh copy already.
            remove(&name)?;
            fs::rename(path, name)?;
        }
        Ok(())
    }
}

/// Removes files that differ from what the first start found, such as a copy that was cut short. Returns false if the
/// client must copy files again.
fn keep_only_original_files() -> io::Result<bool> {
    let mut found = FileSizes::new();
    instance_entries(".")?.into_iter().try_for_each(|name| add_sizes(name, &mut found))?;
    let Some(original) = read_manifest()? else { return write_manifest(&found).map(|()| true) };
    let mut is_cut_short = false;
    for (path, _) in found.iter().filter(|&(path, size)| original.get(path) != Some(size)) {
        fs::remove_file(path)?;
        is_cut_short |= original.contains_key(path);
    }
    // A file that the client does not restore when asked is the client's own leftover, not one of the instance's files.
    let is_missing =
        original.keys().any(|path| !found.contains_key(path)) && !Path::new(COPY_REQUESTED_MARKER).exists();
    if is_cut_short || is_missing {
        return File::create(COPY_REQUESTED_MARKER).map(|_| false);
    }
    remove(Path::new(COPY_REQUESTED_MARKER)).map(|()| true)
}

fn add_sizes(path: PathBuf, sizes: &mut FileSizes) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| add_sizes(entry?.path(), sizes));
    }
    sizes.insert(path, metadata.len());
    Ok(())
}

/// Each entry is a size, a space, a path and a zero byte.
fn write_manifest(sizes: &FileSizes) -> io::Result<()> {
    let entry =
        |(path, size): (&PathBuf, &u64)| [format!("{size} ").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat();
    let draft = Path::new(MANIFEST_FILE).with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(&sizes.iter().flat_map(entry).collect::<Vec<_>>())?;
    file.sync_data()?;
    fs::rename(draft, MANIFEST_FILE)
}

fn read_manifest() -> io::Result<Option<FileSizes>> {
    let bytes = match fs::read(MANIFEST_FILE) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read?,
    };
    let parse = |entry: &[u8]| {
        let space = entry.iter().position(|&byte| byte == b' ')?;
        let size = str::from_utf8(&entry[..space]).ok()?.parse().ok()?;
        Some((OsStr::from_bytes(&entry[space + 1..]).into(), size))
    };
    Ok(Some(bytes.split(|&byte| byte == 0).filter_map(parse).collect()))
}

/// Returns the names in a folder, except the reserved ones.
fn instance_entries(folder: &str) -> io::Result<Vec<PathBuf>> {
    let mut names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().into())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name: &PathBuf| !RESERVED_NAMES.iter().any(|reserved| name == Path::new(reserved)));
    Ok(names)
}

/// Removes a file or a whole folder if it exists, and follows no link.
fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(metadata) if metadata.is_dir() => {
            make_writable(path);
            fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
            fs::remove_dir(path)
        }
        Ok(_) => fs::remove_file(path),
    }
}

/// Makes a folder writable. If the program has made it read-only, it could be neither emptied nor moved.
fn make_writable(path: &Path) {
    if let Some(folder) = path.symlink_metadata().ok().filter(|metadata| metadata.is_dir()) {
        let _ = fs::set_permissions(path, Permissions::from_mode(folder.permissions().mode() | 0o700));
    }
}

fn sync_folder(folder: &str) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some file systems cannot sync a folder.
        Err(error) if [ErrorKind::InvalidInput, ErrorKind::Unsupported].contains(&error.kind()) => Ok(()),
        outcome => outcome,
    }
}
