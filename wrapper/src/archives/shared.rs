//! Gets a task a sound shared copy of an archive: one that is there, one that another task is unpacking, or a new one.

use super::control::Control;
use super::disk;
use super::manifest::Manifest;
use super::store::{CopyPaths, Store, is_locked};
use super::unpack::unpack;
use crate::files::{open_lock, remove};
use crate::system;
use muster_wrapper::listing::Listing;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

const WAIT_INTERVAL: Duration = Duration::from_millis(100);
/// How many intervals a task waits for a suspended one before it unpacks a copy of its own. A client that limits its CPU
/// use suspends and resumes all tasks every second, though not at quite the same moment.
const MAX_IDLE_WAITS: u32 = 30;

/// Changes a copy once it is unpacked, before any task uses it.
pub(super) type Adapt = fn(&Path) -> io::Result<()>;

/// A complete copy, which is not removed while this value lives.
pub(super) struct SharedCopy {
    pub(super) root: PathBuf,
    pub(super) listing: Listing,
    _claim: File,
}

pub(super) fn obtain(archive: &Path, adapt: Adapt, control: &Control) -> io::Result<SharedCopy> {
    let store = Store::in_project(archive.parent().unwrap_or(archive));
    let name = archive.file_name().unwrap_or_default().to_string_lossy();
    let mut idle_waits = 0;
    loop {
        control.proceed()?;
        let lock = store.lock()?;
        let mut copies = store.copies()?;
        copies.retain(|copy| copy.archive == name);
        if let Some(copy) = copies.iter().find(|copy| copy.manifest().exists()) {
            let claim = copy.claim()?;
            drop(lock);
            match verify(copy, control)? {
                Some(listing) => return Ok(SharedCopy { root: copy.root.clone(), listing, _claim: claim }),
                None => drop(claim),
            }
            store.sweep(&|| control.proceed());
            continue;
        }
        copies.retain(|copy| copy.busy_file().exists() && is_locked(&copy.claim_file()));
        idle_waits = if copies.iter().any(|copy| is_locked(&copy.busy_file())) { 0 } else { idle_waits + 1 };
        if copies.is_empty() || idle_waits > MAX_IDLE_WAITS {
            let copy = store.new_copy(&name)?;
            let claim = copy.claim()?;
            let busy = open_lock(&copy.busy_file())?;
            let _ = busy.lock();
            drop(lock);
            let listing = fill(&store, &copy, archive, adapt, busy, control)?;
            return Ok(SharedCopy { root: copy.root, listing, _claim: claim });
        }
        drop(lock);
        thread::sleep(WAIT_INTERVAL);
    }
}

/// Returns what the copy holds if it is unchanged. Otherwise no task takes it again, but those that run keep it.
fn verify(copy: &CopyPaths, control: &Control) -> io::Result<Option<Listing>> {
    let found = Manifest::of(&copy.root, &|| control.proceed());
    // A stop is no fault of the copy.
    control.proceed()?;
    match found.and_then(|found| found.compare(&copy.manifest()).map(|()| found.listing)) {
        Ok(listing) => Ok(Some(listing)),
        Err(error) => {
            eprintln!("wrapper: replacing the host's shared copy of the version's files: {error}");
            remove(&copy.manifest()).map(|()| None)
        }
    }
}

fn fill(
    store: &Store,
    copy: &CopyPaths,
    archive: &Path,
    adapt: Adapt,
    busy: File,
    control: &Control,
) -> io::Result<Listing> {
    let proceed = &|| {
        if control.is_paused() {
            let _ = busy.unlock();
            control.proceed()?;
            let _ = busy.lock();
        }
        control.check_stop()
    };
    // The space of an attempt that was killed meanwhile may be needed.
    store.sweep(proceed);
    unpack(&mut File::open(archive)?, &copy.root, proceed)?;
    adapt(&copy.root)?;
    disk::walk(&copy.root, &mut |path, metadata| {
        // Folders stay writable, or the client could not empty them when the volunteer leaves the project.
        if metadata.is_file() {
            system::make_read_only(path, metadata);
        }
        proceed()
    })?;
    disk::sync_tree(&copy.root, proceed)?;
    let manifest = Manifest::of(&copy.root, proceed)?;
    manifest.write(&copy.manifest())?;
    drop(busy);
    let _ = remove(&copy.busy_file());
    Ok(manifest.listing)
}
