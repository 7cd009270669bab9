//! The folder that a batch is fetched into. Files appear only when complete, and files that the user changed are kept.

use crate::output;
use anyhow::{Context, Result, ensure};
use muster_project::files::Hasher;
use muster_project::operations::BatchSummary;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

const BATCH_MARKER_FILE: &str = ".muster-batch";
const TEMP_PREFIX: &str = ".muster-fetch-";
const TEMP_SUFFIX: &str = ".tmp";

pub(super) struct FetchFolder {
    pub(super) path: PathBuf,
    /// The open folder. Its lock stops another fetch from deleting this fetch's temporary files as leftovers.
    handle: File,
}

impl FetchFolder {
    /// Opens the folder, waiting for any other fetch into it, and removes temporary files left by a killed fetch.
    pub(super) fn open(path: &Path, batch: &BatchSummary) -> Result<FetchFolder> {
        let cannot_write = || format!("cannot write in {}", path.display());
        let handle = fs::create_dir_all(path).and_then(|()| File::open(path)).with_context(cannot_write)?;
        // Some network file systems have no locks, and a fetch must work there too.
        if let Err(TryLockError::WouldBlock) = handle.try_lock() {
            output::note(format_args!("Waiting for another fetch into {}", path.display()));
            handle.lock().with_context(cannot_write)?;
        }
        let folder = FetchFolder { path: path.into(), handle };
        folder.claim(batch)?;
        folder.remove_temp_files().with_context(cannot_write)?;
        Ok(folder)
    }

    /// Marks the folder as holding `batch`, and fails if it holds another batch. Two batches would overwrite each
    /// other's outputs, which may be the only copies.
    fn claim(&self, batch: &BatchSummary) -> Result<()> {
        let path = self.path.join(BATCH_MARKER_FILE);
        let expected_marker = format!("batch {} of {}, submitted at {}\n", batch.id, batch.app, batch.create_time);
        let mut temp_file = self.create_temp_file()?;
        temp_file.write_all(expected_marker.as_bytes())?;
        if !path.exists() && temp_file.persist_noclobber(&path).is_ok() {
            return Ok(());
        }
        let folder = self.path.display();
        let marker = fs::read_to_string(&path).with_context(|| format!("cannot write in {folder}"))?;
        let other = output::without_control_chars(marker.split(',').next().unwrap_or_default());
        // The app may have been renamed since the folder was marked.
        let is_same_batch = marker.starts_with(&format!("batch {} of ", batch.id))
            && marker.ends_with(&format!(", submitted at {}\n", batch.create_time));
        ensure!(is_same_batch, "{folder} holds the outputs of another batch ({other}); give --to a new folder");
        Ok(())
    }

    fn remove_temp_files(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let is_temp = |name: &str| name.starts_with(TEMP_PREFIX) && name.ends_with(TEMP_SUFFIX);
            if entry.file_name().to_str().is_some_and(is_temp) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// Creates a temporary file at the top of the folder. The file is removed on drop unless it is persisted.
    pub(super) fn create_temp_file(&self) -> Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(TEMP_PREFIX).suffix(TEMP_SUFFIX).permissions(fs::Permissions::from_mode(0o666));
        builder.tempfile_in(&self.path).with_context(|| format!("cannot write in {}", self.path.display()))
    }

    /// Puts a file that the fetch derives, such as the index, in place. If the user has changed the previous one, that is
    /// renamed first. A hidden file holds the digest of what was last written.
    pub(super) fn replace(&self, name: &str, temp_file: NamedTempFile) -> Result<()> {
        let path = self.path.join(name);
        let digest_file = self.path.join(format!(".muster-{}", name.trim_end_matches(".csv")));
        let old_digest = sha256_of(&path);
        let new_digest = sha256_of(temp_file.path());
        if old_digest != new_digest && old_digest != fs::read_to_string(&digest_file).ok() {
            output::warn(rename_existing(&path)?);
        }
        temp_file.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(fs::write(digest_file, new_digest.unwrap_or_default())?)
    }

    /// Returns once everything written to the folder is on disk.
    pub(super) fn sync(&self) -> Result<()> {
        rustix::fs::syncfs(&self.handle).with_context(|| format!("cannot save the files in {}", self.path.display()))
    }
}

/// Returns the file's SHA-256, or `None` if the file cannot be read.
pub(super) fn sha256_of(path: &Path) -> Option<String> {
    let mut hasher = Hasher::default();
    io::copy(&mut File::open(path).ok()?, &mut hasher).ok()?;
    Some(hasher.into_sha256())
}

/// Renames the file at `path`, if there is one, to the first free `NAME.~N~`. Returns a warning that says so.
pub(super) fn rename_existing(path: &Path) -> Result<Option<String>> {
    if path.is_file() { rename_aside(path) } else { Ok(None) }
}

/// Like [`rename_existing`], for a folder too.
pub(super) fn rename_aside(path: &Path) -> Result<Option<String>> {
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let mut names = (1..u32::MAX).map(|number| path.with_added_extension(format!("~{number}~")));
    let free = names.find(|name| name.symlink_metadata().is_err()).context("there are too many earlier copies")?;
    fs::rename(path, &free).with_context(|| format!("cannot rename {}", path.display()))?;
    Ok(Some(format!("{} differed from the project's copy, and is kept as {}", path.display(), free.display())))
}
