//! The folder `unpacked` in the client's project folder, which holds the copies of archives that tasks share.
//!
//! | Name | Is |
//! |---|---|
//! | `lock` | Locked briefly, to choose, number or give up a copy |
//! | `N/` | The copy with the number N |
//! | `N.of.ARCHIVE` | Made first and removed last. Each task that uses the copy has a shared lock on it |
//! | `N.busy` | There until the copy is complete, and locked while the task that unpacks it is not suspended |
//! | `N.manifest` | There while the copy is complete and not known to be spoiled |
//!
//! The system releases the locks of a wrapper that dies, so nothing needs repair after a kill or a power cut.

use crate::files::{Proceed, open_lock, remove, remove_in_steps};
use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

/// The name is short, because Windows limits the length of a path.
const STORE_FOLDER: &str = "unpacked";
const CLAIM_INFIX: &str = ".of.";

pub(super) struct Store {
    project: PathBuf,
    folder: PathBuf,
}

/// The files of one copy.
pub(super) struct CopyPaths {
    pub(super) archive: String,
    pub(super) root: PathBuf,
}

impl Store {
    pub(super) fn in_project(project: &Path) -> Store {
        Store { project: project.into(), folder: project.join(STORE_FOLDER) }
    }

    pub(super) fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let lock = open_lock(&self.folder.join("lock"))?;
        // On a file system without locks, tasks that start together each unpack a copy.
        let _ = lock.lock();
        Ok(lock)
    }

    /// Lists the copies. The store must be locked.
    pub(super) fn copies(&self) -> io::Result<Vec<CopyPaths>> {
        let names = self.names()?;
        let claims = names.iter().filter_map(|name| name.split_once(CLAIM_INFIX));
        let claims = claims.filter(|(number, _)| number.parse::<u32>().is_ok());
        Ok(claims
            .map(|(number, archive)| CopyPaths { archive: archive.into(), root: self.folder.join(number) })
            .collect())
    }

    /// Returns the paths for a new copy. The store must stay locked until the copy is claimed.
    pub(super) fn new_copy(&self, archive: &str) -> io::Result<CopyPaths> {
        let taken = HashSet::<u32>::from_iter(self.names()?.iter().filter_map(|name| number_of(name)));
        let number = (1..).find(|number| !taken.contains(number)).unwrap_or_default();
        Ok(CopyPaths { archive: archive.into(), root: self.folder.join(number.to_string()) })
    }

    fn names(&self) -> io::Result<Vec<String>> {
        let names = fs::read_dir(&self.folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    /// Removes each copy that no task uses and that is incomplete, spoiled, a duplicate, or of an archive that the client
    /// has deleted. What cannot be removed now is left for the next sweep.
    pub(super) fn sweep(&self, proceed: Proceed<'_>) {
        if self.folder.exists() {
            for (copy, claim) in self.give_up_copies().unwrap_or_default() {
                let _ = self.remove_copy(&copy, claim, proceed);
            }
        }
    }

    fn give_up_copies(&self) -> io::Result<Vec<(CopyPaths, File)>> {
        let _lock = self.lock()?;
        let copies = self.copies()?;
        // A power cut may leave files whose claim never reached the disk.
        for name in self.names()? {
            let is_claimed = |number: u32| copies.iter().any(|copy| copy.root.ends_with(number.to_string()));
            if number_of(&name).is_some_and(|number| !is_claimed(number)) {
                let _ = remove(&self.folder.join(name));
            }
        }
        let mut kept = HashSet::new();
        let mut given_up = Vec::new();
        for copy in copies {
            let is_wanted = self.project.join(&copy.archive).try_exists().unwrap_or(true);
            if is_wanted && copy.manifest().exists() && kept.insert(copy.archive.clone()) {
                continue;
            }
            let claim = open_lock(&copy.claim_file())?;
            let is_unused = match claim.try_lock() {
                Ok(()) => true,
                Err(TryLockError::WouldBlock) => false,
                // The client keeps an archive for as long as a task needs it.
                Err(TryLockError::Error(_)) => !is_wanted,
            };
            if is_unused && remove(&copy.manifest()).and(remove(&copy.busy_file())).is_ok() {
                given_up.push((copy, claim));
            }
        }
        Ok(given_up)
    }

    /// The store is not locked while the files are removed, which may take long.
    fn remove_copy(&self, copy: &CopyPaths, claim: File, proceed: Proceed<'_>) -> io::Result<()> {
        remove_in_steps(&copy.root, proceed)?;
        remove(&copy.manifest().with_extension("new"))?;
        let _lock = self.lock()?;
        drop(claim);
        remove(&copy.claim_file())
    }
}

impl CopyPaths {
    pub(super) fn manifest(&self) -> PathBuf {
        self.root.with_extension("manifest")
    }

    pub(super) fn busy_file(&self) -> PathBuf {
        self.root.with_extension("busy")
    }

    pub(super) fn claim_file(&self) -> PathBuf {
        let mut path = self.root.clone().into_os_string();
        path.push(format!("{CLAIM_INFIX}{}", self.archive));
        path.into()
    }

    /// Keeps the copy from being removed while the result is open. The store must be locked.
    pub(super) fn claim(&self) -> io::Result<File> {
        let claim = open_lock(&self.claim_file())?;
        let _ = claim.lock_shared();
        Ok(claim)
    }
}

/// Returns the rest of `path` after each of its folders that is named like a copy, the outermost last.
pub(super) fn name_in_copy(path: &Path) -> impl Iterator<Item = &Path> {
    let is_copy = |folder: &&Path| {
        let is_numbered = folder.file_name().and_then(|name| number_of(name.to_str()?)).is_some();
        is_numbered && folder.parent().is_some_and(|store| store.ends_with(STORE_FOLDER))
    };
    path.ancestors().filter(is_copy).filter_map(|root| path.strip_prefix(root).ok())
}

/// Whether a process holds a lock on the file.
pub(super) fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

fn number_of(name: &str) -> Option<u32> {
    name.split('.').next()?.parse().ok()
}
