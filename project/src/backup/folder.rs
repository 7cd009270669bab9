//! Copies the admin's own files from the project's folder.

use super::archive::{BackupWriter, CHUNK_BYTES, is_backup};
use super::{BackupMonitor, BackupSummary, PROJECT_FOLDER};
use crate::files::{DOWNLOAD_FOLDER, OWNER_FILE, StoreLocation, UPLOAD_FOLDER};
use anyhow::{Context, Result};
use muster_config::CONFIG_FILE;
use muster_db::Location;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use tar::{EntryType, Header};

/// Paths that a backup skips: scripts' temporary files and the export, which a server regenerates.
const TRANSIENT_PATHS: [&str; 5] = ["tmp", "stats", ".stats.stamp", ".stats.draft", ".stats.lock"];
/// A project cannot run without these paths, so any symlink among them is backed up as its target.
const ESSENTIAL_PATHS: [&str; 4] = [CONFIG_FILE, "keys", "keys/secret", "keys/code_sign_public"];

/// Returns the paths of the database and the file store that are inside `folder`, relative to it.
pub(crate) fn data_paths(folder: &Path, database: &Location, store: &StoreLocation) -> Result<Vec<PathBuf>> {
    // Each path may be a symlink, or be inside a symlinked folder.
    let resolved_paths = |path: &Path| {
        let path = std::path::absolute(path).unwrap_or_default();
        let named = path.parent().and_then(|parent| Some(parent.canonicalize().ok()?.join(path.file_name()?)));
        [named, path.canonicalize().ok()].into_iter().flatten()
    };
    let mut paths = Vec::new();
    if let Location::Sqlite(path) = database {
        paths.extend(resolved_paths(path).flat_map(|path| Location::sqlite_files(&path)));
    }
    for store in store.folder().into_iter().flat_map(resolved_paths) {
        paths.extend([DOWNLOAD_FOLDER, UPLOAD_FOLDER, OWNER_FILE].map(|name| store.join(name)));
        paths.push(store);
    }
    let folder = folder.canonicalize()?;
    paths.retain(|path| *path != folder);
    Ok(paths.iter().flat_map(|path| path.strip_prefix(&folder)).map(Into::into).collect())
}

/// Returns `config.xml` with these locations in place of its own. `None` only removes the old one.
pub(crate) fn config_with_urls(path: &Path, database_url: Option<&str>, storage_url: Option<&str>) -> Result<String> {
    let (text, _) = muster_config::load(path, |text, _| Some(text.to_owned()))?;
    let advice = "write <database_url> and <storage_url> each as one plain element";
    muster_config::with_locations(&text, database_url, storage_url)
        .with_context(|| format!("cannot rewrite {CONFIG_FILE}; check it with `muster check`, and {advice}"))
}

pub(crate) struct FolderCopier<'a, 'w> {
    pub folder: &'a Path,
    /// The paths to skip, relative to `folder`.
    pub excluded: Vec<PathBuf>,
    pub archive: &'a mut BackupWriter<'w>,
    pub summary: &'a mut BackupSummary,
    pub monitor: &'a BackupMonitor<'a>,
}

impl FolderCopier<'_, '_> {
    pub(crate) fn write(mut self) -> Result<()> {
        self.excluded.extend(TRANSIENT_PATHS.map(PathBuf::from));
        let mut pending = list_children(self.folder, Path::new(""))?;
        while let Some(name) = pending.pop() {
            let path = self.folder.join(&name);
            match self.add(&name, &path) {
                Ok(more) => pending.extend(more),
                // The file was removed after it was listed, for example by one of the admin's programs.
                Err(error) if error.downcast_ref::<io::Error>().map(io::Error::kind) == Some(ErrorKind::NotFound) => {}
                Err(error) => return Err(error.context(format!("at {}", path.display()))),
            }
            self.monitor.check_cancelled()?;
        }
        Ok(())
    }

    /// Writes only `config.xml` and the keys that serving needs.
    pub(crate) fn write_essential(mut self) -> Result<()> {
        ESSENTIAL_PATHS.iter().try_for_each(|name| self.add(Path::new(name), &self.folder.join(name)).map(drop))
    }

    /// Adds one path to the archive. Returns its children if it is a folder.
    fn add(&mut self, name: &Path, path: &Path) -> Result<Vec<PathBuf>> {
        if self.excluded.iter().any(|excluded| excluded == name) {
            return Ok(Vec::new());
        }
        let is_essential = ESSENTIAL_PATHS.iter().any(|essential| name == *essential);
        let metadata = if is_essential { path.metadata()? } else { path.symlink_metadata()? };
        let entry = Path::new(PROJECT_FOLDER).join(name);
        if metadata.is_dir() {
            self.archive.begin_entry(entry, self.header(EntryType::Directory, 0, &metadata))?;
            return Ok(list_children(path, name)?);
        } else if metadata.is_symlink() {
            self.archive.link(&entry, self.header(EntryType::Symlink, 0, &metadata), &path.read_link()?)?;
        } else if !metadata.is_file() {
            let warning = format!("{} is left out because it is not a file, folder or link", path.display());
            self.summary.warnings.push(warning);
            return Ok(Vec::new());
        } else if name == CONFIG_FILE {
            let text = config_with_urls(path, None, None)?;
            self.archive.begin_entry(entry, self.header(EntryType::Regular, text.len() as u64, &metadata))?;
            self.archive.write(text.as_bytes())?;
        } else {
            let file = File::open(path)?;
            // Backups are skipped, or each one kept in the project folder would contain all the earlier ones.
            if is_backup(&file) {
                return Ok(Vec::new());
            }
            self.copy(file, &entry, path)?;
        }
        self.summary.project_files += 1;
        Ok(Vec::new())
    }

    /// Copies a file into the archive. A file that is growing, such as a log, is copied up to its initial length.
    fn copy(&mut self, mut file: File, entry: &Path, path: &Path) -> Result<()> {
        let metadata = file.metadata()?;
        let mut is_short = false;
        self.archive.begin_entry(entry, self.header(EntryType::Regular, metadata.len(), &metadata))?;
        for start in (0..metadata.len()).step_by(CHUNK_BYTES) {
            let mut chunk = Vec::new();
            let length = (metadata.len() - start).min(CHUNK_BYTES as u64);
            is_short |= (file.by_ref().take(length).read_to_end(&mut chunk)? as u64) < length;
            chunk.resize(length as usize, 0);
            self.archive.write(&chunk)?;
            self.monitor.check_cancelled()?;
        }
        if is_short {
            let warning = format!("{} shrank while it was being read, so its copy ends in zeros", path.display());
            self.summary.warnings.push(warning);
        }
        Ok(())
    }

    fn header(&self, kind: EntryType, size: u64, metadata: &Metadata) -> Header {
        let mut header = self.archive.header(kind, size);
        header.set_mode(metadata.mode() & 0o777);
        header.set_mtime(metadata.mtime().try_into().unwrap_or(0));
        header
    }
}

/// Lists a folder in reverse order, so that popping the names yields them sorted.
fn list_children(folder: &Path, name: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names =
        fs::read_dir(folder)?.map(|entry| Ok(name.join(entry?.file_name()))).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !name.ends_with(super::target::LOST_AND_FOUND));
    names.sort_by(|a, b| b.cmp(a));
    Ok(names)
}
