//! The folder that a backup is restored into. Nothing is written outside it, and a failed restore is undone.

use super::BackupMonitor;
use super::archive::CHUNK_BYTES;
use crate::folder::{CleanupGuard, Keys};
use anyhow::{Context, Result, bail, ensure};
use muster_db::Location;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use tar::{Entry, EntryType};

/// A mount point that contains only this entry counts as empty.
pub(super) const LOST_AND_FOUND: &str = "lost+found";

pub(super) struct RestoreTarget {
    pub(super) folder: PathBuf,
    undo: CleanupGuard,
    /// The restored folders and their modes. The modes are set last, because a folder may be read-only.
    folders: Vec<(PathBuf, u32)>,
    links: Vec<PathBuf>,
}

impl RestoreTarget {
    pub(super) fn check_empty(folder: &Path) -> Result<()> {
        let is_empty = match fs::read_dir(folder) {
            Ok(entries) => entries.flatten().all(|entry| entry.file_name() == LOST_AND_FOUND),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        ensure!(is_empty, "{} is not an empty folder; name a new one with --into DIR", folder.display());
        Ok(())
    }

    pub(super) fn create(folder: &Path, database: &Location, store: Option<&Path>) -> Result<RestoreTarget> {
        RestoreTarget::check_empty(folder)?;
        let mut undo = CleanupGuard::default();
        let mut created = vec![Keys::folder(folder)];
        if let Location::Sqlite(path) = database {
            created.extend(Location::sqlite_files(path));
            ensure!(path.symlink_metadata().is_err(), "{} exists; name a new file", path.display());
        }
        [folder].into_iter().chain(store).try_for_each(|needed| undo.make_folder(needed))?;
        // Only one of two concurrent runs can create this folder. The other must not remove the winner's files.
        let made = DirBuilder::new().mode(0o700).create(&created[0]);
        made.with_context(|| format!("cannot make the folder {}", created[0].display()))?;
        undo.paths = created;
        Ok(RestoreTarget { folder: folder.into(), undo, folders: Vec::new(), links: Vec::new() })
    }

    /// Registers a path that is about to be created, so that it is removed if the restore fails.
    pub(super) fn remove_on_failure(&mut self, path: PathBuf) {
        self.undo.paths.push(path);
    }

    /// Unpacks one entry, and returns false if it is a folder. `name` must have only normal path components.
    pub(super) fn unpack(
        &mut self,
        name: &Path,
        entry: &mut Entry<'_, impl Read>,
        monitor: &BackupMonitor<'_>,
    ) -> Result<bool> {
        let is_folder = |name: &Path| self.folder.join(name).symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        let mut parents = name.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
        ensure!(parents.all(is_folder), "its parent folder is a link, or is not in the backup");
        let path = self.folder.join(name);
        let mode = entry.header().mode()? & 0o777;
        let exists = is_folder(name);
        if name.components().count() == 1 && path.symlink_metadata().is_err() {
            self.remove_on_failure(path.clone());
        }
        match entry.header().entry_type() {
            EntryType::Directory => {
                if !exists {
                    DirBuilder::new().mode(0o700).create(&path)?;
                }
                self.folders.push((path, mode));
                return Ok(false);
            }
            EntryType::Symlink => {
                std::os::unix::fs::symlink(entry.link_name()?.context("it is a link with no target")?, &path)?;
                self.links.push(path);
            }
            EntryType::Regular => {
                let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
                while io::copy(&mut entry.by_ref().take(CHUNK_BYTES as u64), &mut file)? > 0 {
                    monitor.check_cancelled()?;
                }
                if let Some(time) = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime()?)) {
                    file.set_modified(time)?;
                }
                file.set_permissions(Permissions::from_mode(mode))?;
                file.sync_all()?;
            }
            _ => bail!("it is not a file, folder or link"),
        }
        Ok(true)
    }

    /// Sets the folders' modes and syncs them. Returns a warning for each dangling symlink.
    pub(super) fn finish(&self) -> Result<Vec<String>> {
        for (path, mode) in self.folders.iter().rev() {
            let folder = File::open(path)?;
            folder.set_permissions(Permissions::from_mode(*mode))?;
            folder.sync_all()?;
        }
        File::open(&self.folder)?.sync_all()?;
        let warning = |link: &PathBuf| {
            let target = link.read_link().unwrap_or_default();
            format!("{} is a link to {}, which does not exist on this machine", link.display(), target.display())
        };
        Ok(self.links.iter().filter(|link| !link.exists()).map(warning).collect())
    }

    /// Keeps what was restored. Dropping the target without this removes it.
    pub(super) fn keep(self) {
        std::mem::forget(self.undo);
    }
}
