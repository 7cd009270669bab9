//! Gives the program the same files at every start.
//!
//! The client copies an instance's files into its slot before each start, but only those that are missing. So the
//! wrapper moves them all into a working folder, where the program may change them freely. The next start discards that
//! folder, and finds fresh copies in the slot. The program's files move back only when it has succeeded, so that the
//! client can take the outputs. A program that has a checkpoint keeps its folder instead, and the fresh copies go.
//!
//! The wrapper may be killed between any two steps here, and the client in the middle of a copy.

use crate::exit::{self, FINISH_FILE};
use crate::files::{self, remove};
use crate::init_data::{self, INIT_DATA_FILE};
use crate::requests::Stop;
use crate::system;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

pub(crate) const WRAPPER_FOLDER: &str = "boinc_wrapper";
/// The program's current folder.
pub(crate) const WORKING_FOLDER: &str = "boinc_wrapper/task";
pub(crate) const TEMPORARY_FOLDER: &str = "boinc_wrapper/tmp";
/// In a group, this holds the shared inputs as the client gave them.
pub(crate) const ORIGINALS_FOLDER: &str = "boinc_wrapper/originals";
const LOCK_FILE: &str = "boinc_wrapper/lock";
/// Lists the files that the first start found, with their sizes.
const MANIFEST_FILE: &str = "boinc_wrapper/manifest";
/// This marker exists once the slot may hold files that the program wrote.
const RETURNED_MARKER: &str = "boinc_wrapper/returned";
/// This marker exists while the client has been asked to copy missing files.
const COPY_REQUESTED_MARKER: &str = "boinc_wrapper/asked";
/// This record exists while the working folder holds a checkpoint that has reached the disk.
pub(crate) const CHECKPOINT_RECORD: &str = "boinc_wrapper/checkpoint";
/// This marker exists once a resumed run has failed.
pub(crate) const SECOND_ATTEMPT_MARKER: &str = "boinc_wrapper/second_attempt";
/// While this file exists, clients from 8.2 on copy nothing.
const SETUP_FILE: &str = "boinc_setup_complete";
/// These names belong to the client or the wrapper, and stay in the slot.
const RESERVED_NAMES: [&str; 8] = [
    WRAPPER_FOLDER,
    SETUP_FILE,
    FINISH_FILE,
    exit::TEMPORARY_EXIT_FILE,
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
        let lock = files::open_lock(Path::new(LOCK_FILE))?;
        // A file system without locks is no reason to fail the instance.
        let _ = lock.lock();
        Ok(Slot { _lock: lock })
    }

    /// Removes the files and processes of an earlier start that would mislead the client or disturb this start.
    pub(crate) fn end_earlier_start(&self) -> io::Result<()> {
        remove(Path::new(FINISH_FILE))?;
        remove(Path::new(SETUP_FILE))?;
        if Path::new(WORKING_FOLDER).exists() {
            system::kill_leftovers(&path::absolute(WORKING_FOLDER)?);
        }
        Ok(())
    }

    /// Makes a clean working folder. Returns false if the client must first copy some of the instance's files again.
    pub(crate) fn prepare(&self) -> io::Result<bool> {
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
            files::rename(&name, &Path::new(WORKING_FOLDER).join(&name))?;
        }
        system::rename_for_program(Path::new(WORKING_FOLDER));
        copy_init_data();
        // After a power cut, a file that the program has changed must not be back in the slot.
        sync_folder(".")?;
        Ok(true)
    }

    /// Keeps the working folder as it is, and removes the client's fresh copies. Those would count towards the disk limit,
    /// and could pass for outputs.
    pub(crate) fn prepare_to_resume(&self) -> io::Result<()> {
        instance_entries(".")?.iter().try_for_each(|name| remove(name))?;
        // The instance may have been given other GPUs.
        copy_init_data();
        fs::create_dir_all(TEMPORARY_FOLDER)
    }

    /// Frees the space of a run that will not go on.
    pub(crate) fn discard_work(&self) -> io::Result<()> {
        forget_checkpoint()?;
        remove(Path::new(WORKING_FOLDER))?;
        remove(Path::new(ORIGINALS_FOLDER))?;
        remove(Path::new(TEMPORARY_FOLDER))
    }

    /// Ends a start whose working folder is of no further use, as the client has asked. Returns the exit status.
    pub(crate) fn give_up(&self, stop: Stop) -> io::Result<i32> {
        match stop {
            // The next start tries again if this fails.
            Stop::Quit => _ = self.discard_work(),
            Stop::Abort => self.abandon_work()?,
        }
        Ok(if stop == Stop::Quit { exit::RESTART_LATER } else { exit::ABORTED })
    }

    /// Leaves the files of a run that has ended for good to the client, in a state in which it can delete them.
    pub(crate) fn abandon_work(&self) -> io::Result<()> {
        forget_checkpoint()?;
        files::walk(Path::new(WRAPPER_FOLDER), &mut |path, metadata| {
            if metadata.is_dir() {
                system::make_folder_writable(path, metadata);
            }
        });
        system::rename_for_client(Path::new(WRAPPER_FOLDER));
        Ok(())
    }

    /// Moves the program's files to where the client looks for outputs.
    pub(crate) fn return_files(&self) -> io::Result<()> {
        self.abandon_work()?;
        File::create(RETURNED_MARKER)?;
        sync_folder(WRAPPER_FOLDER)?;
        // The client then runs as another user, as it does on macOS, and the program may have made its outputs private.
        if init_data::field("using_sandbox").is_some_and(|value| value == "1") {
            files::walk(Path::new(WORKING_FOLDER), &mut system::make_readable_by_all);
        }
        for name in instance_entries(WORKING_FOLDER)? {
            // A client that was restarted may have made a fresh copy already.
            remove(&name)?;
            files::rename(&Path::new(WORKING_FOLDER).join(&name), &name)?;
        }
        Ok(())
    }
}

/// Call this before changing the working folder. After a power cut, the record must not describe a changed folder.
fn forget_checkpoint() -> io::Result<()> {
    if !Path::new(CHECKPOINT_RECORD).exists() {
        return Ok(());
    }
    remove(Path::new(CHECKPOINT_RECORD))?;
    sync_folder(WRAPPER_FOLDER)
}

/// Programs may read the client's description of the instance.
fn copy_init_data() {
    let copy = Path::new(WORKING_FOLDER).join(INIT_DATA_FILE);
    let _ = remove(&copy).and_then(|()| init_data::copy_to(&copy));
}

/// Removes files that differ from what the first start found, such as a copy that was cut short. Returns false if the
/// client must copy files again.
fn keep_only_original_files() -> io::Result<bool> {
    let mut found = FileSizes::new();
    for name in instance_entries(".")? {
        files::walk(&name, &mut |path, metadata| {
            found.extend((!metadata.is_dir()).then(|| (path.into(), metadata.len())))
        });
    }
    let Some(original) = read_manifest()? else { return write_manifest(&found).map(|()| true) };
    let mut is_cut_short = false;
    for (path, _) in found.iter().filter(|&(path, size)| original.get(path) != Some(size)) {
        remove(path)?;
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

/// Each entry is a size, a space, a path and a zero byte. The server gives an instance's files names in UTF-8.
fn write_manifest(sizes: &FileSizes) -> io::Result<()> {
    let entries: String = sizes.iter().map(|(path, size)| format!("{size} {}\0", path.display())).collect();
    files::replace(Path::new(MANIFEST_FILE), entries.as_bytes())
}

fn read_manifest() -> io::Result<Option<FileSizes>> {
    let text = match fs::read_to_string(MANIFEST_FILE) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read?,
    };
    let parse = |entry: &str| {
        let (size, path) = entry.split_once(' ')?;
        Some((path.into(), size.parse().ok()?))
    };
    Ok(Some(text.split('\0').filter_map(parse).collect()))
}

/// Returns the names in a folder, except the reserved ones.
fn instance_entries(folder: &str) -> io::Result<Vec<PathBuf>> {
    let mut names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| {
        !RESERVED_NAMES
            .iter()
            .any(|reserved| name == reserved || system::NAMES_IGNORE_CASE && name.eq_ignore_ascii_case(reserved))
    });
    Ok(names.into_iter().map(PathBuf::from).collect())
}

fn sync_folder(folder: &str) -> io::Result<()> {
    system::sync_folder(Path::new(folder))
}
